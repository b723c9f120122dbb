// The list of cases: its filters, and a window onto however many rows they leave.

const rowHeight = 30;
const failing = "failing";

/** What the list shows. An empty filter lets every case through. */
const filter = { search: "", verdict: "", facet: "", group: "" };

/** @type {Case[]} */
let matches = [];
let chosen = 0;

/** @param {string} id */
const control = (id) => /** @type {HTMLInputElement | HTMLSelectElement} */ (byId(id));

/**
 * Returns what a case can be filtered by, each as "kind: name".
 * @param {Case} item
 */
function facetsOf(item) {
  const channels = [...(item.differences ?? []), ...(item.failures ?? [])].map((pair) => `channel: ${pair.channel}`);
  const facets = [...channels, ...(item.tags ?? []).map((tag) => `tag: ${tag}`)];
  if (run.surfaces || item.surface) facets.push(`surface: ${item.surface ?? "(none)"}`);
  if (item.family) facets.push(`family: ${item.family}`);
  if (item.severity) facets.push(`severity: ${item.severity}`);
  if (item.hidden) facets.push("masks: hid a difference");
  return facets;
}

/** @type {Map<Case, string>} */
const searchTexts = new Map();

/** @param {Case} item */
function searchText(item) {
  let text = searchTexts.get(item);
  if (text === undefined) {
    const pairs = [...(item.differences ?? []), ...(item.failures ?? []), ...(item.hidden ?? [])];
    const lines = pairs.flatMap((pair) => [...(pair.left ?? []), ...(pair.right ?? [])]);
    text = [
      item.id, item.position, item.surface, item.tags, item.texts?.map((part) => part.lead),
      pairs.map((pair) => [pair.channel, pair.place, pair.groups, pair.remarks]),
      lines.map((line) => line.spans.map((span) => span.t).join("")),
    ].flat(3).join("\n").toLowerCase();
    searchTexts.set(item, text);
  }
  return text;
}

/**
 * Changes some filters, and shows the first case that they leave.
 * @param {Partial<typeof filter>} change
 */
function applyFilter(change) {
  const { search, verdict, facet, group } = Object.assign(filter, change);
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  matches = cases.filter((item) =>
    (!verdict || item.verdict === verdict || (verdict === failing && item.tone === "bad")) &&
    (!group || item.differences?.some((pair) => pair.groups?.includes(group))) &&
    (!facet || facetsOf(item).includes(facet)) &&
    words.every((word) => searchText(item).includes(word)));
  // Failing cases come first, each part in the suite's order.
  matches.sort((a, b) => Number(b.tone === "bad") - Number(a.tone === "bad"));

  if (control("search").value !== search) control("search").value = search;
  control("verdict").value = verdict;
  control("facet").value = facet;
  byId("count").textContent = `${figure(matches.length)} of ${counted(cases.length, "case")}${group && `, cause ${group}`}`;
  byId("reset").hidden = !Object.values(filter).some(Boolean);
  for (const toggle of document.querySelectorAll("[data-filter]")) {
    const key = /** @type {keyof typeof filter} */ (toggle.getAttribute("data-filter"));
    toggle.ariaPressed = String(filter[key] === toggle.getAttribute("data-value"));
  }
  byId("rows").style.height = `${matches.length * rowHeight}px`;
  choose(0);
}

const clearFilters = () => applyFilter({ search: "", verdict: "", facet: "", group: "" });

/** @param {number} index */
function choose(index) {
  chosen = Math.max(0, Math.min(index, matches.length - 1));
  const list = byId("list");
  const top = chosen * rowHeight;
  list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + rowHeight - list.clientHeight));
  drawRows();
  const item = matches[chosen];
  // The cause that the reader is looking into comes first.
  const sought = (/** @type {Pair} */ pair) => Number(pair.groups?.includes(filter.group) ?? false);
  const differences = item?.differences?.toSorted((a, b) => sought(b) - sought(a));
  byId("detail").replaceChildren(item ? drawCase({ ...item, differences }, (group) => applyFilter({ group })) : element("p", "muted", "No case matches."));
}

/**
 * Chooses a case as the reader asked, and keeps it in the page's address.
 * @param {number} index
 */
function visit(index) {
  choose(index);
  if (matches[chosen]) history.replaceState(null, "", `#case=${encodeURIComponent(matches[chosen].id)}`);
}

/** Draws only the rows in view, so that the number of cases costs nothing. */
function drawRows() {
  const list = byId("list");
  const first = Math.max(0, Math.floor(list.scrollTop / rowHeight) - 10);
  const last = first + Math.ceil(innerHeight / rowHeight) + 20;
  byId("rows").replaceChildren(...matches.slice(first, last).map((item, offset) => {
    const index = first + offset;
    const row = element("div", "row", badge(item.verdict), clipped("code", item.id), item.mark && element("span", "muted", item.mark));
    Object.assign(row, { id: `row-${index}`, role: "option", ariaSelected: index === chosen, ariaPosInSet: index + 1, ariaSetSize: matches.length });
    Object.assign(row.style, { top: `${index * rowHeight}px`, height: `${rowHeight}px` });
    row.addEventListener("click", () => visit(index));
    return row;
  }));
  list.setAttribute("aria-activedescendant", `row-${chosen}`);
}

/** @param {string[]} verdicts those that some case has */
function setUpList(verdicts) {
  control("verdict").append(new Option("All verdicts", ""), new Option("Failing", failing), ...verdicts.map((name) => new Option(name)));
  control("facet").append(new Option("Any surface, tag…", ""));
  for (const facet of [...new Set(cases.flatMap(facetsOf))].sort()) control("facet").append(new Option(facet, facet));
  for (const key of ["search", "verdict", "facet"]) {
    control(key).addEventListener("input", () => applyFilter({ [key]: control(key).value }));
  }
  byId("reset").addEventListener("click", clearFilters);
  byId("list").addEventListener("scroll", drawRows);
  addEventListener("resize", drawRows);
  clearFilters();
}
