// The tabs beside the cases.

/** @param {string} id */
function showCase(id) {
  navigate({ tab: "Cases", case: id });
  revealCase();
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
  /** @param {Mutant[]} list */
  const worst = (list) => worstFirst.findIndex((status) => list.some((mutant) => mutant.status === status));
  const channels = [...run.channels, "custom"].filter((channel) => mutants.some((mutant) => mutant.channel === channel));
  const rows = [...mutantsOf].sort((a, b) => worst(a[1]) - worst(b[1]));
  const opened = element("div", "");
  /** @param {Mutant[]} list */
  const cell = (list) => {
    if (list.length === 0) return undefined;
    // As in the headline, an inconclusive mutant counts for nothing.
    const counting = list.filter((mutant) => mutant.status !== "inconclusive");
    const caught = counting.filter((mutant) => mutant.status === "caught");
    return button(`badge ${worstFirst[worst(list)]}`, () => {
      opened.replaceChildren(element("h3", "", `Mutants of ${list[0].case || "the suite"}`), drawMutants(list));
      opened.scrollIntoView({ block: "nearest" });
    }, counting.length > 0 ? `${caught.length}/${counting.length}` : "?");
  };
  const legend = ["a mutant survived", "only a declared blind spot hid one", "all were caught", "? inconclusive, which counts for nothing"];
  const card = element("section", "card", element("h2", "", "Mutants caught, by case and channel"),
    element("p", "chips", ...worstFirst.map((status, i) => badge(status, legend[i]))),
    table(["case", ...channels], rows, ([id, list]) =>
      [id ? caseLink(id) : "(no case)", ...channels.map((channel) => cell(list.filter((mutant) => mutant.channel === channel)))]), opened);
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

/** Draws every mask that hid something, with its cases. */
function drawMasks() {
  const uses = cases.flatMap((item) => [...new Set(item.hidden?.map((pair) => pair.mask ?? ""))].map((mask) => ({ mask, id: item.id })));
  const masks = [...Map.groupBy(uses, (use) => use.mask)].sort((a, b) => b[1].length - a[1].length);
  const card = element("section", "card", element("h2", "", "Masks that hid a difference"),
    masks.length === 0 ? element("p", "", "No mask hid a difference in this run.") : table(["cases", "mask", "such as"], masks, ([mask, list]) => [
      button("link", () => navigate({ ...noFilter, facet: `mask: ${mask}`, tab: "Cases", case: "" }), counted(list.length, "case")),
      mask, caseLink(list[0].id)]));
  card.id = "masks";
  return card;
}

/** @param {string} name */
function drawTab(name) {
  for (const tab of byId("tabs").children) tab.ariaSelected = String(tab.textContent === name);
  const sections = run.tabs.find((tab) => tab.name === name)?.sections;
  byId("cases").hidden = Boolean(sections);
  byId("panel").hidden = !sections;
  byId("panel").ariaLabel = name;
  byId("panel").replaceChildren(...(sections ?? []).map(drawSection));
  if (name === "Selftest" && run.mutants) byId("panel").prepend(drawMatrix(run.mutants));
  if (name === "Audit" && run.offers) byId("panel").append(drawSurface(run.offers));
  if (name === "Masks") byId("panel").prepend(drawMasks());
}
