// The list of cases: its filters, and a window onto however many rows they leave.

const rowHeight = 30;
const failing = "failing";

/** The filters of the list. An empty one lets every case through. */
const noFilter = { search: "", verdict: "", facet: "", group: "" };

const groupTitles = new Map(run.groups.map((group) => [group.id, group.title]));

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
  if (item.change) facets.push(`since: ${item.change}`);
  if (item.hidden) facets.push("masks: hid a difference", ...item.hidden.map((pair) => `mask: ${pair.mask}`));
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
      [...(item.inputs ?? []), ...(item.steps ?? []).flatMap((step) => step.inputs ?? [])].map((part) => [part.label, part.text]),
      pairs.map((pair) => [pair.channel, pair.place, pair.groups, pair.groups?.map((id) => groupTitles.get(id)), pair.remarks, pair.before, pair.after]),
      lines.map((line) => line.spans.map((span) => span.t).join("")),
    ].flat(3).join("\n").toLowerCase();
    searchTexts.set(item, text);
  }
  return text;
}

/** @param {typeof noFilter} filter */
function casesUnder({ search, verdict, facet, group }) {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const found = cases.filter((item) =>
    (!verdict || item.verdict === verdict || (verdict === failing && item.tone === "bad")) &&
    (!group || item.differences?.some((pair) => pair.groups?.includes(group))) &&
    (!facet || facetsOf(item).includes(facet)) &&
    words.every((word) => searchText(item).includes(word)));
  // Failing cases come first, each part in the suite's order.
  return found.sort((a, b) => Number(b.tone === "bad") - Number(a.tone === "bad"));
}

/** Draws the filters, the list and the case that the view names. */
function drawCases() {
  for (const key of /** @type {const} */ (["search", "verdict", "facet"])) {
    if (control(key).value !== view[key]) control(key).value = view[key];
  }
  byId("count").textContent = `${figure(matches.length)} of ${counted(cases.length, "case")}${view.group && `, cause ${view.group}`}`;
  byId("reset").hidden = !(view.search || view.verdict || view.facet || view.group);
  for (const toggle of document.querySelectorAll("[data-filter]")) {
    const key = /** @type {keyof typeof noFilter} */ (toggle.getAttribute("data-filter"));
    toggle.ariaPressed = String(view[key] === toggle.getAttribute("data-value"));
  }
  const list = byId("list");
  const top = Math.max(chosen, 0) * rowHeight;
  byId("rows").style.height = `${matches.length * rowHeight}px`;
  list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + rowHeight - list.clientHeight));
  drawRows();

  const item = matches[chosen];
  // The cause that the reader is looking into comes first.
  const sought = (/** @type {Pair} */ pair) => Number(pair.groups?.includes(view.group) ?? false);
  const differences = item?.differences?.toSorted((a, b) => sought(b) - sought(a));
  const title = groupTitles.get(view.group);
  byId("detail").replaceChildren(element("div", "",
    title && element("p", "cause", element("b", "", "cause "), element("code", "", title)),
    item ? drawCase({ ...item, differences }, (group) => navigate({ ...noFilter, group, case: item.id }))
      : element("p", "muted", view.case ? `This report has no case "${view.case}".` : "No case matches.")));
}

/**
 * Opens a case of the list as the reader asked.
 * @param {number} index
 */
function visit(index) {
  const item = matches[Math.max(0, Math.min(index, matches.length - 1))];
  if (item) navigate({ tab: "Cases", case: item.id });
  revealCase();
}

/** Scrolls to the case if the overview, or in a narrow window the list, has pushed it out of sight. */
function revealCase() {
  const { top } = byId("detail").getBoundingClientRect();
  if (top < 0 || top > innerHeight - 160) byId("cases").scrollIntoView();
}

/** Draws only the rows in view, so that the number of cases costs nothing. */
function drawRows() {
  const list = byId("list");
  const first = Math.max(0, Math.floor(list.scrollTop / rowHeight) - 10);
  const last = first + Math.ceil(innerHeight / rowHeight) + 20;
  byId("rows").replaceChildren(...matches.slice(first, last).map((item, offset) => {
    const index = first + offset;
    const row = element("div", "row", badge(item.verdict), clipped("code", item.id), (item.change || item.mark) && element("span", "muted", item.change ?? item.mark));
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
    control(key).addEventListener("input", () => navigate({ [key]: control(key).value, case: "" }));
  }
  byId("reset").addEventListener("click", clearFilters);
  byId("list").addEventListener("scroll", drawRows);
  addEventListener("resize", drawRows);
}
