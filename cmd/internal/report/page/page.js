// The page around the cases: the summary, the causes and the keys.

/** @type {Map<string, number>} */
const tally = new Map();
for (const item of cases) tally.set(item.verdict, (tally.get(item.verdict) ?? 0) + 1);
const verdicts = [...run.verdicts, "survived"].filter((verdict) => tally.has(verdict));

/**
 * Makes a button that turns one filter on and off.
 * @param {keyof typeof noFilter} key
 * @param {string} value
 * @param {string} className
 * @param {...Child} children
 */
function toggle(key, value, className, ...children) {
  const made = button(className, () => navigate({ tab: "Cases", [key]: view[key] === value ? "" : value, case: "" }), ...children);
  Object.assign(made.dataset, { filter: key, value });
  return made;
}

function drawHeader() {
  byId("command").textContent = run.command;
  byId("status").append(badge(run.tone, run.status));
  for (const side of run.sides) byId("sides").append(element("dt", "", side.role), clipped("dd", side.name));
  for (const banner of run.banners ?? []) {
    byId("banners").append(element("section", `card banner ${banner.tone}`,
      element("h2", "", banner.title), element("p", "", banner.lead?.join("\n"))));
  }
}

function drawSummary() {
  const { headline, surfaces } = run;
  // The bar draws what the figure above it measures, which for a selftest is mutants.
  const ofMutants = run.mutants && headline;
  const chart = ofMutants
    ? bar([["good", headline.agree], ["bad", headline.ran - headline.agree]], headline.ran)
    : bar(verdicts.map((verdict) => [verdict, tally.get(verdict) ?? 0]), cases.length);
  Object.assign(chart, { role: "img", ariaLabel: ofMutants ? `${headline.percent} ${headline.name}` : run.counts });
  byId("summary").append(
    element("p", "", element("span", "figure", headline?.percent ?? counted(cases.length, "case")),
      headline && element("span", "muted", `${headline.name}, ${figure(headline.agree)} of ${figure(headline.ran)}${headline.remark ?? ""}`)),
    chart,
    element("div", "legend", ...verdicts.map((verdict) => toggle("verdict", verdict, verdict, `${figure(tally.get(verdict) ?? 0)} ${verdict}`))),
    element("div", "ranking", ...(surfaces ?? []).map((surface) => toggle("facet", `surface: ${surface.name}`, "",
      clipped("span", surface.name), bar([["good", surface.agree]], surface.ran), element("span", "", surface.percent)))));
}

function drawCauses() {
  const most = run.groups.reduce((n, group) => Math.max(n, group.cases), 0);
  const list = element("div", "ranking");
  const more = paged(list, run.groups, (group) => toggle("group", group.id, "",
    element("code", "muted", group.id), clipped("code", group.title),
    bar([["bad", group.clears], ["doubtful", group.cases - group.clears]], most),
    element("span", "muted", `${counted(group.cases, "case")}, a fix clears ${figure(group.clears)}`)));
  byId("causes").append(element("h2", "", counted(run.groups.length, "cause")), list, more);
  byId("causes").hidden = run.groups.length === 0;
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
}

/** @param {number} step */
function stepCause(step) {
  const ids = ["", ...run.groups.map((group) => group.id)];
  navigate({ tab: "Cases", group: ids.at((ids.indexOf(view.group) + step) % ids.length), case: "" });
  byId("causes").querySelector("[aria-pressed=true]")?.scrollIntoView({ block: "nearest" });
}

const keysDialog = /** @type {HTMLDialogElement} */ (byId("keys"));

/** @type {Record<string, () => void>} */
const pageKeys = {
  j: () => visit(chosen + 1),
  k: () => visit(chosen - 1),
  n: () => stepCause(1),
  p: () => stepCause(-1),
  c: () => document.getElementById("copy")?.click(),
  t: switchTheme,
  "?": () => keysDialog.showModal(),
  "/": () => {
    navigate({ tab: "Cases" });
    byId("search").focus();
  },
  Escape: clearFilters,
  ...Object.fromEntries(tabNames.map((name, i) => [i + 1, () => navigate({ tab: name })])),
};

/** @type {Record<string, () => void>} */
const listKeys = {
  ArrowDown: pageKeys.j,
  ArrowUp: pageKeys.k,
  PageDown: () => visit(chosen + 10),
  PageUp: () => visit(chosen - 10),
  Home: () => visit(0),
  End: () => visit(matches.length),
};

/** @type {Record<string, () => void>} */
const searchKeys = {
  ArrowDown: pageKeys.j,
  ArrowUp: pageKeys.k,
  Enter: () => byId("list").focus(),
  Escape: () => {
    clearFilters();
    byId("list").focus();
  },
};

/** @param {KeyboardEvent} event */
function onKey(event) {
  const { target, key } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || keysDialog.open) return;
  const action = target === byId("search") ? searchKeys[key] : (target === byId("list") && listKeys[key]) || pageKeys[key];
  if (!action) return;
  event.preventDefault();
  action();
}

drawHeader();
drawSummary();
drawCauses();
byId("tabs").append(...tabNames.map((name) => Object.assign(button("", () => navigate({ tab: name }), name), { role: "tab" })));
setUpList(verdicts);
followAddress();
if (location.hash.includes("case=") && view.tab === "Cases") revealCase();
byId("theme").addEventListener("click", switchTheme);
byId("show-keys").addEventListener("click", pageKeys["?"]);
addEventListener("keydown", onKey);
addEventListener("popstate", followAddress);
