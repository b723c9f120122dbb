// The view: all that decides what is on screen. The page's address always holds it, so a
// link gives the same view, and Back the one before.

const tabNames = ["Cases", ...run.tabs.map((tab) => tab.name)];
const firstTab = tabNames.find((name) => ["Since", "Audit", "Gate", "Selftest"].includes(name)) ?? "Cases";
const caseIds = new Set(cases.map((item) => item.id));

const view = { case: "", ...noFilter, tab: firstTab };

/** Set while the reader types a search, all of which is one entry of the history. */
let typing = false;

/**
 * Draws a view. Without a case, it shows the first that the filters leave.
 * @param {Partial<typeof view>} change
 */
function show(change) {
  Object.assign(view, change);
  matches = casesUnder(view);
  if (caseIds.has(view.case) && !matches.some((item) => item.id === view.case)) matches = casesUnder(Object.assign(view, noFilter));
  view.case ||= matches[0]?.id ?? "";
  chosen = matches.findIndex((item) => item.id === view.case);
  drawTab(view.tab);
  drawCases();
}

function address() {
  const { tab, ...rest } = view;
  const named = Object.entries(rest).filter(([, value]) => value);
  // An address without a tab means the cases if it has anything else, and otherwise the first tab.
  if (tab !== "Cases" || named.length === 0) named.push(["tab", tab]);
  return `#${new URLSearchParams(named)}`;
}

/**
 * Changes the view as the reader asked.
 * @param {Partial<typeof view>} change
 */
function navigate(change) {
  const before = address();
  const searching = Boolean(change.search);
  show(change);
  if (searching && typing) history.replaceState(null, "", address());
  else if (address() !== before) history.pushState(null, "", address());
  typing = searching;
}

const clearFilters = () => navigate(noFilter);

function followAddress() {
  const named = new URLSearchParams(location.hash.slice(1));
  const values = Object.fromEntries(Object.keys(view).map((key) => [key, named.get(key) ?? ""]));
  typing = false;
  show({ ...values, tab: tabNames.includes(values.tab) ? values.tab : Object.values(values).some(Boolean) ? "Cases" : firstTab });
}
