// The page around the cases: the summary, the causes, the tabs and the keys.

const tabNames = ["Cases", ...run.tabs.map((tab) => tab.name)];
const caseIds = new Set(cases.map((item) => item.id));

/** @type {Map<string, number>} */
const tally = new Map();
for (const item of cases) tally.set(item.verdict, (tally.get(item.verdict) ?? 0) + 1);
const verdicts = run.verdicts.filter((verdict) => tally.has(verdict));

/**
 * Makes a button that turns one filter on and off.
 * @param {keyof typeof filter} key
 * @param {string} value
 * @param {string} className
 * @param {...Child} children
 */
function toggle(key, value, className, ...children) {
  const made = button(className, () => {
    showTab("Cases");
    applyFilter({ [key]: filter[key] === value ? "" : value });
  }, ...children);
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

/** @param {string} id */
function showCase(id) {
  showTab("Cases");
  if (!matches.some((item) => item.id === id)) clearFilters();
  visit(matches.findIndex((item) => item.id === id));
}

/** @param {string} text a cell that may be the id of a case */
const caseLink = (text) => (caseIds.has(text) ? button("link", () => showCase(text), text) : text);

/** @param {Section} section */
function drawSection({ title, tone = "", lead = [], header = [], rows, notes = [] }) {
  /** @type {Map<string, string>} */
  const outcomes = new Map([["pass", "good"], ["hold", "bad"], ["blocked", "bad"]]);
  /** @type {(text: string, column: number) => Child} */
  const cell = (text, column) => {
    if (header[column] === "outcome") return badge(outcomes.get(text) ?? "", text);
    return header[column] === "case" ? caseLink(text) : text;
  };
  return element("section", "card", element("h2", tone, title), ...lead.map((text) => element("p", "", text)),
    rows && table(header, rows, (row) => row.map(cell)), ...notes.map((text) => element("p", "muted", text)));
}

/**
 * Draws cases against channels, with those that let a mutant through on top.
 * @param {Mutant[]} mutants
 */
function drawMatrix(mutants) {
  const worstFirst = ["survived", "blind_spot", "caught", "inconclusive"];
  /** @param {Mutant[]} list */
  const worst = (list) => worstFirst.findIndex((status) => list.some((mutant) => mutant.status === status));
  const channels = run.channels.filter((channel) => mutants.some((mutant) => mutant.channel === channel));
  const rows = [...Map.groupBy(mutants, (mutant) => mutant.case)].sort((a, b) => worst(a[1]) - worst(b[1]));
  /** @param {Mutant[]} list */
  const cell = (list) => list.length > 0 && Object.assign(
    badge(worstFirst[worst(list)], `${list.filter((mutant) => mutant.status === "caught").length}/${list.length}`),
    { title: list.map((mutant) => `${mutant.status}  ${mutant.text}`).join("\n") });
  const card = element("section", "card", element("h2", "", "Mutants caught, by case and channel"),
    table(["case", ...channels], rows, ([id, list]) =>
      [caseLink(id), ...channels.map((channel) => cell(list.filter((mutant) => mutant.channel === channel)))]));
  card.id = "matrix";
  return card;
}

/**
 * Draws all that the oracle offers, coloured by whether the cases test it.
 * @param {Offer[]} offers
 */
function drawSurface(offers) {
  /** @type {Record<string, string>} */
  const marks = { reached: "✓", no_effect: "~", unreached: "✗" };
  /** @param {Offer} offer */
  const chip = (offer) => Object.assign(badge(offer.state, `${marks[offer.state]} ${offer.name}`), { title: counted(offer.cases, "case") });
  const card = element("section", "card", element("h2", "", "Map of the oracle's surface"),
    element("p", "chips", ...Object.entries(marks).map(([state, mark]) => badge(state, `${mark} ${state.replace("_", " ")}`))));
  for (const [kind, list] of Map.groupBy(offers, (offer) => offer.kind)) {
    card.append(element("h3", "", `${kind}s`), element("div", "chips", ...list.map(chip)));
  }
  card.id = "surface";
  return card;
}

/** @param {string} name */
function showTab(name) {
  for (const tab of byId("tabs").children) tab.ariaSelected = String(tab.textContent === name);
  const sections = run.tabs.find((tab) => tab.name === name)?.sections;
  byId("cases").hidden = Boolean(sections);
  byId("panel").hidden = !sections;
  byId("panel").ariaLabel = name;
  byId("panel").replaceChildren(...(sections ?? []).map(drawSection));
  if (name === "Selftest" && run.mutants) byId("panel").prepend(drawMatrix(run.mutants));
  if (name === "Audit" && run.offers) byId("panel").append(drawSurface(run.offers));
  if (!sections) drawRows();
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
}

/** @param {number} step */
function stepCause(step) {
  const ids = ["", ...run.groups.map((group) => group.id)];
  showTab("Cases");
  applyFilter({ group: ids.at((ids.indexOf(filter.group) + step) % ids.length) });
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
    showTab("Cases");
    byId("search").focus();
  },
  Escape: clearFilters,
  ...Object.fromEntries(tabNames.map((name, i) => [i + 1, () => showTab(name)])),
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
  if (event.ctrlKey || event.metaKey || event.altKey || keysDialog.open || target instanceof HTMLSelectElement) return;
  const action = target === byId("search") ? searchKeys[key] : (target === byId("list") && listKeys[key]) || pageKeys[key];
  if (!action) return;
  event.preventDefault();
  action();
}

function followAddress() {
  const id = new URLSearchParams(location.hash.slice(1)).get("case");
  if (id !== null && caseIds.has(id) && (matches[chosen]?.id !== id || byId("cases").hidden)) showCase(id);
}

drawHeader();
drawSummary();
drawCauses();
byId("tabs").append(...tabNames.map((name) => Object.assign(button("", () => showTab(name), name), { role: "tab" })));
setUpList(verdicts);
showTab(tabNames.find((name) => ["Audit", "Gate", "Selftest"].includes(name)) ?? "Cases");
followAddress();
byId("theme").addEventListener("click", switchTheme);
byId("show-keys").addEventListener("click", pageKeys["?"]);
addEventListener("keydown", onKey);
addEventListener("hashchange", followAddress);
