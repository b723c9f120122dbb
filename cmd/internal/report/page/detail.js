// One case: its steps, its differences side by side, its files and its traffic.

/**
 * @param {Case} shown
 * @param {(id: string) => void} showGroup
 * @returns {HTMLElement}
 */
function drawCase(shown, showGroup) {
  const facts = [shown.surface, shown.family, shown.severity, ...(shown.tags ?? [])].filter(Boolean).join(" · ");
  const view = element("div", "", element("div", "heading",
    badge(shown.verdict), element("h2", "", shown.id), element("code", "muted", shown.position), element("span", "muted", facts)));
  if (shown.rerun) view.append(drawRerun(shown.rerun));
  const mutants = mutantsOf.get(shown.id);
  if (mutants) view.append(element("h3", "", "Mutants"), drawMutants(mutants));
  if (shown.scores) view.append(element("h3", "", "Scores"), table(["side", "outcome", "score"], shown.scores, (row) => row));
  const { steps = [], inputs = [] } = shown;
  if (steps.length + inputs.length > 0) {
    // Where nothing differs, the replies are all that explains a score.
    const open = Boolean(shown.scores) && !shown.differences;
    view.append(element("h3", "", "Inputs"), ...steps.map((step) => drawStep(step, steps.length > 1, open)), ...inputs.map(drawText));
  }

  /** @type {(title: string, sides: string[], list?: Pair[]) => void} */
  const pairs = (title, sides, list) => {
    if (!list) return;
    const holder = element("div", "");
    view.append(element("h3", "", title), element("div", "sides", ...sides.map((side) => element("span", "", side))),
      holder, paged(holder, list, (pair) => drawPair(pair, showGroup)));
  };
  pairs("Differences", run.roles, shown.differences);
  pairs("Broken expectations", ["expected", run.roles[1]], shown.failures);
  pairs(`Quirks of the ${run.roles[0]}`, ["expected", run.roles[0]], shown.quirks);
  if (shown.traffic) view.append(element("h3", "", "Traffic"), drawTraffic(shown.traffic));
  if (shown.files) view.append(element("h3", "", "Files"), drawFiles(shown.files));
  for (const text of shown.texts ?? []) view.append(element("h3", "", text.title), element("pre", "", text.lead?.join("\n")));
  pairs("Hidden by masks", run.roles, shown.hidden);
  if (view.childElementCount === 1) {
    view.append(element("h3", "", "Outcome"), shown.verdict === "same" ? `Every channel agrees${shown.mark ? `, but ${shown.mark}` : ""}.` : "Nothing to report.");
  }
  return view;
}

/** @param {Text} part */
const drawText = ({ label, text, note }) =>
  element("div", "text", element("p", "", element("b", "", label), note && element("span", "muted", note)), text && element("pre", "", text));

/** @param {Text[][]} sides what each side gave */
const drawBoth = (sides) => element("div", "both", ...sides.map((texts, side) =>
  element("div", "", element("p", "muted", run.roles[side]), ...(texts.length > 0 ? texts.map(drawText) : [element("i", "muted", "nothing")]))));

/**
 * @param {Step} step
 * @param {boolean} named
 * @param {boolean} open
 */
function drawStep({ name, inputs = [], outputs }, named, open) {
  const whole = onDemand("All that the sides gave back", () => drawBoth(outputs));
  whole.toggleAttribute("open", open);
  return element("div", named ? "step" : "", named && element("b", "", `step ${name}`), ...inputs.map(drawText), outputs.flat().length > 0 && whole);
}

const worstFirst = ["survived", "blind_spot", "caught", "inconclusive"];

/** @param {Mutant[]} mutants */
const drawMutants = (mutants) =>
  table(["status", "channel", "mutant"], mutants.toSorted((a, b) => worstFirst.indexOf(a.status) - worstFirst.indexOf(b.status)),
    (mutant) => [badge(mutant.status, mutant.status.replace("_", " ")), mutant.channel, mutant.text]);

/** @param {string} command */
function drawRerun(command) {
  const text = element("pre", "", command);
  const copy = button("", async () => {
    // Where the clipboard is closed to the page, the reader can copy the selection.
    getSelection()?.selectAllChildren(text);
    try {
      await navigator.clipboard.writeText(command);
      copy.textContent = "Copied";
    } catch {
      copy.textContent = "Selected";
    }
  }, "Copy");
  copy.id = "copy";
  return element("div", "rerun", text, copy);
}

/**
 * @param {Pair} pair
 * @param {(id: string) => void} showGroup
 */
function drawPair(pair, showGroup) {
  const { before = [], left = [], right = [], after = [], line: starts = [0, 0], groups = [] } = pair;
  const lines = element("div", "lines");
  /** @type {(side: number, offset: number) => string} */
  const number = (side, offset) => (starts[side] ? String(starts[side] + offset) : "");
  /** @type {(texts: string[], offsets: number[]) => void} */
  const context = (texts, offsets) => texts.forEach((text, i) => offsets.forEach((offset, side) =>
    lines.append(element("span", "", number(side, offset + i)), element("span", "muted", text))));

  context(before, [-before.length, -before.length]);
  for (let i = 0; i < Math.max(left.length, right.length, 1); i++) {
    [left, right].forEach((list, side) => {
      const kind = list[i] ? ["left", "right"][side] : "";
      const nothing = pair.absent === ["oracle", "candidate"][side] ? "none" : starts[0] ? "" : "empty";
      lines.append(element("span", kind, list[i] && (number(side, i) || "−+"[side])),
        element("span", kind, ...(list[i] ? drawLine(list[i]) : [i === 0 && element("i", "", nothing)])));
    });
  }
  context(after, [left.length, right.length]);

  return element("div", "pair", element("p", "",
    element("b", "", pair.channel), pair.place && element("code", "", pair.place), pair.request && element("code", "muted", pair.request),
    ...(pair.remarks ?? []).map((remark) => element("span", "muted", remark)),
    ...groups.map((group) => button("muted", () => showGroup(group), `cause ${group}`))), lines, pair.pictures && drawPictures(pair.pictures));
}

/** @param {string[]} pictures PNG files in base64 */
function drawPictures(pictures) {
  return element("div", "pictures", ...pictures.map((picture, i) => {
    const title = [...run.roles, "pixels that differ"][i];
    const image = element("img", "");
    image.setAttribute("alt", title);
    image.setAttribute("src", `data:image/png;base64,${picture}`);
    return element("figure", "", image, element("figcaption", "muted", title));
  }));
}

/**
 * @param {Line} line
 * @returns {Child[]}
 */
function drawLine(line) {
  return [...line.spans.map((span) => (span.c ? element("mark", "", span.t) : span.t)), line.note && element("i", "", `  (${line.note})`)];
}

/** @typedef {{change?: string, touched?: boolean, children: Map<string, Folder>}} Folder */

/** @param {FileEntry[]} files */
function drawFiles(files) {
  /** @type {Folder} */
  const root = { children: new Map() };
  for (const file of files) {
    let node = root;
    for (const name of file.path.split("/")) {
      /** @type {Folder} */
      const child = node.children.get(name) ?? { children: new Map() };
      node.children.set(name, child);
      child.touched ||= Boolean(file.change);
      node = child;
    }
    node.change = file.change;
  }
  return drawFolder(root);
}

/**
 * @param {Folder} folder
 * @returns {HTMLElement}
 */
function drawFolder(folder) {
  const list = element("ul", "tree");
  for (const [name, node] of folder.children) {
    const mark = node.change && badge(node.change);
    if (node.children.size === 0) {
      list.append(element("li", node.change ? "" : "muted", name, mark));
      continue;
    }
    const details = element("details", "", element("summary", "", `${name}/`, mark), drawFolder(node));
    details.toggleAttribute("open", Boolean(node.touched));
    list.append(element("li", "", details));
  }
  return list;
}

/** @param {number} seconds */
const milliseconds = (seconds) => `${(seconds * 1000).toFixed(0)} ms`;

/** @param {Exchange[]} exchanges */
function drawTraffic(exchanges) {
  const end = exchanges.reduce((last, x) => Math.max(last, x.oracle?.seconds ?? 0, x.candidate?.seconds ?? 0), 0.001);
  /** @param {"oracle" | "candidate"} role */
  const lane = (role) => {
    const track = element("div", "track");
    for (const exchange of exchanges) {
      const call = exchange[role];
      if (!call) continue;
      const dot = track.appendChild(element("span", exchange.change ?? ""));
      dot.style.left = `${(100 * call.seconds) / end}%`;
      dot.title = `${call.request} at ${milliseconds(call.seconds)}`;
    }
    return element("div", "lane", element("span", "", run.roles[role === "oracle" ? 0 : 1]), track);
  };
  /** @param {Call} [call] */
  const cell = (call) => call && element("code", "", call.request, call.status > 0 && element("span", "muted", `  ${call.status}`));
  const axis = element("div", "axis", element("span", "", "0"), element("span", "", milliseconds(end)));
  /** @param {Call} [call] */
  const whole = (call) => (call ? [{ label: call.request, text: call.text ?? "", note: call.note }] : []);
  const opened = element("div", "");
  /** @param {Exchange} x */
  const opener = (x) => button("link", () => opened.replaceChildren(drawBoth([whole(x.oracle), whole(x.candidate)])), "show");
  return element("div", "", lane("oracle"), lane("candidate"), element("div", "lane", element("span", ""), axis),
    table([...run.roles, "", "headers and body"], exchanges, (x) => [cell(x.oracle), cell(x.candidate), x.change && badge(x.change), opener(x)]), opened);
}
