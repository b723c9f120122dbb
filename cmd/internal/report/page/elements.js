// The report's data, and the elements that every part of the page is made of.

/**
 * @typedef {{spans: {t: string, c?: boolean}[], note?: string}} Line
 * @typedef {{title: string, tone?: string, lead?: string[], header?: string[], rows?: string[][], notes?: string[]}} Section
 * @typedef {{channel: string, place?: string, request?: string, mask?: string, groups?: string[], remarks?: string[], absent?: string, line?: number[],
 *   before?: string[], left?: Line[], right?: Line[], after?: string[], pictures?: string[]}} Pair
 * @typedef {{label: string, text: string, note?: string}} Text
 * @typedef {{name: string, inputs?: Text[], outputs: Text[][]}} Step
 * @typedef {{path: string, change?: string}} FileEntry
 * @typedef {{request: string, status: number, seconds: number, text?: string, note?: string}} Call
 * @typedef {{oracle?: Call, candidate?: Call, change?: string}} Exchange
 * @typedef {{id: string, verdict: string, tone: string, mark?: string, position?: string, surface?: string, family?: string,
 *   severity?: string, tags?: string[], rerun?: string, texts?: Section[], inputs?: Text[], differences?: Pair[], failures?: Pair[],
 *   quirks?: Pair[], hidden?: Pair[], files?: FileEntry[], traffic?: Exchange[], steps?: Step[], scores?: string[][],
 *   change?: string}} Case
 * @typedef {{name: string, percent: string, remark?: string, agree: number, ran: number}} Share
 * @typedef {{id: string, title: string, cases: number, clears: number}} Group
 * @typedef {{case: string, channel: string, status: string, text: string}} Mutant
 * @typedef {{kind: string, name: string, state: string, cases: number}} Offer
 * @typedef {{command: string, sides: {role: string, name: string}[], roles: string[], status: string, tone: string, counts: string,
 *   verdicts: string[], channels: string[], headline?: Share, surfaces?: Share[], groups: Group[], banners?: Section[],
 *   tabs: {name: string, sections: Section[]}[], mutants?: Mutant[], offers?: Offer[]}} Run
 * @typedef {Node | string | undefined | false} Child
 */

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {{run: Run, cases: Case[]}} */
const { run, cases } = JSON.parse(byId("data").textContent ?? "");

const mutantsOf = Map.groupBy(run.mutants ?? [], (mutant) => mutant.case);
// The verdict of a selftest's case is about the oracle against itself, and a survivor matters more.
for (const item of cases) {
  if (mutantsOf.get(item.id)?.some((mutant) => mutant.status === "survived")) Object.assign(item, { verdict: "survived", tone: "bad" });
}

/**
 * Makes an element. A string among its children is always text, never markup.
 * @param {string} tag
 * @param {string} className
 * @param {...Child} children
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  for (const child of children) if (child) made.append(child);
  return made;
}

/**
 * @param {string} className
 * @param {() => void} action
 * @param {...Child} children
 */
function button(className, action, ...children) {
  const made = element("button", className, ...children);
  made.addEventListener("click", action);
  return made;
}

/**
 * @param {string} kind a verdict, a tone or a change, which gives the colour
 * @param {string} [text]
 */
const badge = (kind, text = kind) => element("span", `badge ${kind}`, text);

/**
 * Makes an element of one line, with all of its text in a tooltip.
 * @param {string} tag
 * @param {string} text
 */
const clipped = (tag, text) => Object.assign(element(tag, "clipped", text), { title: text });

/** @param {number} n */
const figure = (n) => n.toLocaleString("en");

/**
 * @param {number} n
 * @param {string} noun
 */
const counted = (n, noun) => `${figure(n)} ${noun}${n === 1 ? "" : "s"}`;

/**
 * Draws shares of a whole side by side.
 * @param {[kind: string, size: number][]} parts
 * @param {number} whole
 */
function bar(parts, whole) {
  const made = element("span", "bar");
  for (const [kind, size] of parts) {
    if (size > 0) made.appendChild(element("span", kind)).style.width = `${(100 * size) / whole}%`;
  }
  return made;
}

const pageSize = 100;

/**
 * Adds items to parent a page at a time, so that no list makes the page slow.
 * @template T
 * @param {HTMLElement} parent
 * @param {T[]} items
 * @param {(item: T) => Node} draw
 * @returns {HTMLElement} the button that adds the next page, hidden when there is none
 */
function paged(parent, items, draw) {
  let shown = 0;
  const next = () => {
    parent.append(...items.slice(shown, (shown += pageSize)).map(draw));
    more.hidden = shown >= items.length;
    more.textContent = more.hidden ? "" : `Show more (${items.length - shown} left)`;
  };
  const more = button("more", next);
  next();
  return more;
}

/**
 * @template T
 * @param {string[]} header
 * @param {T[]} items
 * @param {(item: T) => Child[]} cells
 */
function table(header, items, cells) {
  const body = element("tbody", "");
  const more = paged(body, items, (item) => element("tr", "", ...cells(item).map((cell) => element("td", "", cell))));
  const head = element("thead", "", element("tr", "", ...header.map((name) => element("th", "", name))));
  return element("div", "scroll", element("table", "grid", head, body), more);
}

/**
 * Makes a part that is drawn only when the reader opens it.
 * @param {string} summary
 * @param {() => Node} draw
 */
function onDemand(summary, draw) {
  const details = element("details", "demand", element("summary", "", summary));
  details.addEventListener("toggle", () => details.append(draw()), { once: true });
  return details;
}
