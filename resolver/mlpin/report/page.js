"use strict";
// Shows the verdicts that report/html.py worked out. Text enters the page only as text nodes.

const data = JSON.parse(document.getElementById("data").textContent);
const STATES = Object.keys(data.states);
const CAVEAT = "a feature breaks, or a third package or the machine decides";
const GPU = "gpu";
const MARGIN = { right: 12, top: 24, bottom: 70 };
const LABEL_GAP = 13;
const SHOWN = 2; // findings of each severity, before the rest fold away

const byId = (id) => document.getElementById(id);
let view; // the chosen pair
let cell; // the chosen [row, column], or null
let scale; // where the map puts a cell

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter(Boolean));
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS(byId("map").namespaceURI, tag), attributes, children);

// The data

function viewOf(rowName, columnName) {
  const stored = data.grids[`${rowName},${columnName}`];
  const grid = stored ?? data.grids[`${columnName},${rowName}`];
  const turn = (pair) => (stored ? pair : pair.reverse());
  const cells = grid.rows.map((row) =>
    data.pool[row].flatMap(([count, state, caveat]) => Array(count).fill({ state: STATES[state], caveat })),
  );
  const [rows, columns] = [rowName, columnName].map((name) => ({ name, ...data.sides[name] }));
  return {
    rows,
    columns,
    cells: stored ? cells : rows.labels.map((_, row) => cells.map((line) => line[row])),
    reasons: grid.reasons.map(([finding, ...masks]) => ({
      ...Object.fromEntries(data.pool[finding].map((value, at) => [data.fields[at], data.pool[value]])),
      masks: turn(masks.map((mask) => BigInt(data.pool[mask]))),
    })),
  };
}

const holds = (mask, at) => Boolean((mask >> BigInt(at)) & 1n);
const partners = (name) =>
  Object.keys(data.sides).filter((other) => data.grids[`${name},${other}`] ?? data.grids[`${other},${name}`]);

/** [first, last, key] for each unbroken stretch of positions that have the same truthy key. */
function stretches(count, keyOf) {
  const found = [];
  for (let at = 0; at < count; at++) {
    const key = keyOf(at);
    const last = found.at(-1);
    if (key && last?.[1] === at - 1 && last[2] === key) last[1] = at;
    else if (key) found.push([at, at, key]);
  }
  return found;
}

// The address: #peft,transformers or #peft==0.14.0,transformers==4.36.2

function follow() {
  const parse = (text) => text.split(",").map((part) => part.replaceAll("%3D", "=").split("=="));
  let [first, second = []] = parse(location.hash.slice(1));
  if (!Object.hasOwn(data.sides, first[0])) [first, second = []] = parse(data.start);
  if (first[0] === "torch" && second[0] === GPU) [first, second] = [second, first]; // names of cards need a row
  const others = partners(first[0]);
  view = viewOf(first[0], others.includes(second[0]) ? second[0] : (data.related[first[0]][0] ?? others[0]));
  cell = [view.rows, view.columns].map((side, axis) => side.labels.map(encodeURI).indexOf([first, second][axis][1]));
  if (cell.includes(-1)) cell = null;
  drawControls();
  drawMap();
  drawPanel();
}

function choose(row, column) {
  const sides = [view.rows, view.columns];
  cell = [row, column].map((at, axis) => Math.max(0, Math.min(at, sides[axis].labels.length - 1)));
  drawCursor();
  drawPanel();
  history.replaceState(null, "", `#${encodeURI(pins().join(","))}`);
}

const pins = () =>
  [view.rows, view.columns].map((side, axis) => (cell ? `${side.name}==${side.labels[cell[axis]]}` : side.name));

// The controls and the legend

function drawControls() {
  const { rows, columns } = view;
  const options = (names) => names.map((name) => new Option(name === GPU ? "GPUs" : name, name));
  const related = data.related[rows.name];
  const groups = { Related: related, Others: partners(rows.name).filter((name) => !related.includes(name)) };
  document.title = `${rows.name} × ${columns.name} · mlpin matrix`;
  byId("setting").textContent = data.setting;
  byId("rows").replaceChildren(...options(Object.keys(data.sides)));
  byId("columns").replaceChildren(
    ...Object.entries(groups).flatMap(([label, names]) => (names.length ? html("optgroup", { label }, options(names)) : [])),
  );
  for (const [id, side] of [["row", rows], ["column", columns]]) {
    byId(`${id}s`).value = side.name;
    byId(`${id}-name`).textContent = side.name;
    byId(id).replaceChildren(...side.labels.map((label, at) => new Option(label, at)).reverse());
  }

  const all = view.cells.flat();
  const entry = (kind, count) =>
    html("li", { title: data.states[kind] ?? CAVEAT }, swatch(kind), kind, html("small", {}, count.toLocaleString("en")));
  byId("legend").replaceChildren(
    ...statesInView().map((state) => entry(state, all.filter((one) => one.state === state).length)),
    entry("caveat", all.filter((one) => one.caveat).length),
  );
  byId("swap").disabled = hasGpu();
  byId("basis").textContent = hasGpu() ? data.gpuEvidence : "";
}

const hasGpu = () => view.rows.name === GPU;
const statesInView = () => STATES.filter((state) => (hasGpu() ? state !== "links-clean" : !state.endsWith("-build")));

function swatch(kind) {
  const shapes =
    kind === "caveat"
      ? [svg("path", { class: kind, d: "M7 0h9v9z" })]
      : [svg("rect", { class: kind, width: 16, height: 16 })];
  if (kind === "ran-good") shapes.push(svg("circle", { class: "pip", cx: 8, cy: 8, r: 2.5 }));
  return svg("svg", { class: "swatch", "aria-hidden": true }, shapes);
}

// The map

function scaleOf({ rows, columns }) {
  const clamp = (low, value, high) => Math.max(low, Math.min(value, high));
  const left = 20 + Math.max(...rows.labels.map((_, at) => textWidth(caption(rows, at))));
  const room = innerHeight - byId("frame").offsetTop - MARGIN.top - MARGIN.bottom - 48;
  const width = clamp(4, (byId("frame").clientWidth - left - MARGIN.right) / columns.labels.length, 44);
  const height = clamp(rows.name === GPU ? LABEL_GAP : 5, room / rows.labels.length, 28);
  const place = (row) => (rows.name === GPU ? row : rows.labels.length - 1 - row); // newest release on top
  const x = (column) => Math.round(left + column * width);
  const y = (line) => Math.round(MARGIN.top + line * height);
  return {
    width,
    height,
    left,
    right: x(columns.labels.length),
    bottom: y(rows.labels.length),
    place,
    box(firstRow, lastRow, firstColumn, lastColumn) {
      const [top, low] = [place(firstRow), place(lastRow)].sort((a, b) => a - b);
      return { x: x(firstColumn), y: y(top), width: x(lastColumn + 1) - x(firstColumn), height: y(low + 1) - y(top) };
    },
    cellAt(event) {
      const origin = byId("map").getBoundingClientRect();
      const row = place(Math.floor((event.clientY - origin.top - MARGIN.top) / height));
      const column = Math.floor((event.clientX - origin.left - left) / width);
      return view.cells[row]?.[column] && [row, column];
    },
  };
}

const caption = (side, at) => (side.name === GPU ? `${side.details[at].split(";")[0]} · ` : "") + side.labels[at];
const textWidth = (text) => text.length * (text.length > 12 ? 5.9 : 6.4);
const boxOf = (row, column) => scale.box(row, row, column, column);
const middle = (box) => [box.x + box.width / 2, box.y + box.height / 2];

/** The positions to label: majors first, then minors, then patches, as far as there is room. */
function ticks(labels, step) {
  const chosen = [];
  for (const depth of [1, 2, 9]) {
    const series = (at) => labels[at]?.split(".").slice(0, depth).join();
    labels.forEach((_, at) => {
      const roomy = chosen.every((other) => Math.abs(other - at) * step >= LABEL_GAP);
      if (series(at) !== series(at - 1) && roomy) chosen.push(at);
    });
  }
  return chosen;
}

function label(axis, at, tagged) {
  const text = caption([view.rows, view.columns][axis], at);
  const [x, y] = middle(axis ? boxOf(0, at) : boxOf(at, 0));
  const transform = axis ? `translate(${x} ${scale.bottom + 7}) rotate(-90)` : `translate(${scale.left - 7} ${y})`;
  const width = textWidth(text) + 8;
  const tag = tagged && svg("rect", { x: 4 - width, y: -8, width, height: 16, rx: 4 });
  return svg("g", { class: tagged ? "tag" : "tick", transform }, tag, svg("text", { "text-anchor": "end" }, text));
}

function drawMap() {
  const { rows, columns, cells } = view;
  scale = scaleOf(view);
  const [areas, pips, corners, lines] = [[], [], [], []];
  const corner = Math.min(scale.width, scale.height, 14) * 0.6;
  cells.forEach((line, row) => {
    for (const [first, last, state] of stretches(line.length, (column) => line[column].state)) {
      areas.push(svg("rect", { class: state, ...scale.box(row, row, first, last) }));
    }
    line.forEach(({ state, caveat }, column) => {
      const box = boxOf(row, column);
      const [cx, cy] = middle(box);
      if (state === "ran-good") pips.push(svg("circle", { class: "pip", cx, cy, r: corner / 3.4 }));
      if (caveat) corners.push(`M${box.x + box.width} ${box.y}v${corner}l${-corner} ${-corner}z`);
    });
    lines.push(`M${scale.left} ${boxOf(row, 0).y - 0.5}H${scale.right}`);
  });
  columns.labels.forEach((_, column) => lines.push(`M${boxOf(0, column).x - 0.5} ${MARGIN.top}V${scale.bottom}`));
  const [width, height] = [scale.right + MARGIN.right, scale.bottom + MARGIN.bottom];
  fill(byId("map"), { width, height }, []).replaceChildren(
    svg("g", { id: "cells" }, areas),
    svg("path", { class: "caveat", d: corners.join("") }),
    svg("path", { class: "lines", d: Math.min(scale.width, scale.height) < 9 ? "" : lines.join("") }),
    svg("g", {}, pips),
    svg("text", { class: "title", x: 0, y: 10 }, rows.name),
    svg("text", { class: "title", x: scale.right, y: height - 10, "text-anchor": "end" }, columns.name),
    svg("g", { id: "reach" }),
    svg("g", { id: "cursor" }),
  );
  drawCursor();
}

function drawCursor() {
  const labels = [scale.height, scale.width].flatMap((step, axis) =>
    ticks([view.rows, view.columns][axis].labels, step)
      .filter((at) => !cell || Math.abs(at - cell[axis]) * step >= LABEL_GAP)
      .map((at) => label(axis, at)),
  );
  byId("cursor").replaceChildren(...labels);
  if (!cell) return;
  const box = boxOf(...cell);
  const [x, y] = middle(box);
  const ring = { x: box.x - 3, y: box.y - 3, width: box.width + 6, height: box.height + 6, rx: 2 };
  byId("cursor").append(
    svg("path", { class: "guide", d: `M${scale.left - 4} ${y}H${box.x}M${x} ${box.y + box.height}V${scale.bottom + 4}` }),
    svg("rect", { class: "halo", ...ring }),
    svg("rect", { class: "cursor", ...ring }),
    label(0, cell[0], true),
    label(1, cell[1], true),
  );
}

function drawReach(masks) {
  const [rows, columns] = [view.rows, view.columns].map((side, axis) =>
    stretches(side.labels.length, (at) => holds(masks[axis], at)),
  );
  byId("reach").replaceChildren(
    ...rows.flatMap(([top, low]) => columns.map(([first, last]) => svg("rect", scale.box(top, low, first, last)))),
  );
}

// The panel

function drawPanel() {
  [["row", view.rows], ["column", view.columns]].forEach(([id, side], axis) => {
    byId(id).value = cell?.[axis] ?? "";
    byId(`${id}-detail`).textContent = cell ? side.details[cell[axis]] : "";
  });
  drawReach([0n, 0n]);
  if (!cell) {
    const meaning = (kind) => html("p", {}, html("strong", {}, `${kind}: `), `${data.states[kind] ?? CAVEAT}.`);
    const hint = html("p", {}, "Click a cell, or use the arrow keys, for the reason, the evidence and the fix.");
    byId("verdict").replaceChildren(hint, ...[...statesInView(), "caveat"].map(meaning));
    return byId("reasons").replaceChildren();
  }
  const { state, caveat } = view.cells[cell[0]][cell[1]];
  const meaning = data.states[state];
  const verdict = [
    html("h2", {}, swatch(state), state + (caveat ? ", with a caveat" : "")),
    html("p", {}, `${meaning[0].toUpperCase()}${meaning.slice(1)}.`),
  ];
  const steps = state === "bad" ? [0, 1].flatMap((axis) => [nearest(axis, -1), nearest(axis, 1)]).filter(Boolean) : [];
  if (steps.length) verdict.push(html("div", {}, html("small", {}, "Nearest that is not bad"), html("div", {}, steps)));
  byId("verdict").replaceChildren(...verdict);

  const here = view.reasons.filter(({ masks }) => holds(masks[0], cell[0]) && holds(masks[1], cell[1]));
  const kinds = state === "bad" ? { error: "errors" } : { note: "runs", warning: "caveats" }; // bad hides the rest
  byId("reasons").replaceChildren(
    ...Object.entries(kinds).flatMap(([severity, plural]) => {
      const cards = here.filter((reason) => reason.severity === severity).map(card);
      const rest = cards.length > SHOWN + 1 ? cards.splice(SHOWN) : [];
      return rest.length ? [...cards, html("details", {}, html("summary", {}, `${rest.length} more ${plural}`), rest)] : cards;
    }),
  );
}

/** A button to the closest cell in one direction that is not bad. A user's GPU is not theirs to change. */
function nearest(axis, direction) {
  const side = [view.rows, view.columns][axis];
  const moved = (at) => (axis ? [cell[0], at] : [at, cell[1]]);
  const stateAt = (at) => view.cells[moved(at)[0]][moved(at)[1]].state;
  const [best] = [...side.labels.keys()]
    .filter((at) => (at - cell[axis]) * direction > 0 && stateAt(at) !== "bad" && !side.details[at].includes("yanked"))
    .sort((a, b) => Math.abs(a - cell[axis]) - Math.abs(b - cell[axis]));
  if (best === undefined || side.name === GPU) return null;
  const button = html("button", { type: "button" }, `${side.name} ${side.labels[best]} `, html("small", {}, stateAt(best)));
  button.onclick = () => {
    choose(...moved(best));
    byId("map").focus({ preventScroll: true });
  };
  return button;
}

function card(reason) {
  const { id, severity, message, why, error, evidence, source, fix, remedy } = reason;
  const ways = fix.flatMap((way, at) => [at ? " or " : "", html("code", {}, way)]);
  const cited = source.split(/(https?:\/\/\S+)/).map((part, at) => (at % 2 ? html("a", { href: part, rel: "noreferrer" }, part) : part));
  const article = html(
    "article",
    { class: severity },
    html("h3", {}, severity !== "note" && html("b", {}, severity === "error" ? "error " : "caveat "), message),
    why && html("p", {}, why),
    error && html("pre", { title: "What you would see" }, error),
    ways.length && html("p", {}, html("strong", {}, "Fix: "), ways),
    remedy && html(severity === "note" ? "pre" : "p", {}, ways.length ? `Or: ${remedy}` : remedy),
    html("p", { class: "source" }, `[${id}] ${data.evidence[evidence]}`, source && ": ", cited),
  );
  article.onmouseenter = () => drawReach(reason.masks);
  article.onmouseleave = () => drawReach([0n, 0n]);
  return article;
}

// Events

const newest = () => [view.rows.labels.length - 1, view.columns.labels.length - 1];

byId("rows").onchange = byId("columns").onchange = () => {
  location.hash = `${byId("rows").value},${byId("columns").value}`;
};
byId("swap").onclick = () => {
  location.hash = pins().reverse().join(",");
};
byId("row").onchange = (event) => choose(Number(event.target.value), (cell ?? newest())[1]);
byId("column").onchange = (event) => choose((cell ?? newest())[0], Number(event.target.value));
byId("map").onclick = (event) => {
  const clicked = scale.cellAt(event);
  if (clicked) choose(...clicked);
};
byId("map").onkeydown = (event) => {
  const up = scale.place(0) ? 1 : -1;
  const moves = {
    ArrowUp: [up, 0], ArrowDown: [-up, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1],
    PageUp: [10 * up, 0], PageDown: [-10 * up, 0], Home: [0, -Infinity], End: [0, Infinity],
  };
  const move = moves[event.key];
  if (!move || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  choose(...(cell ? cell.map((at, axis) => at + move[axis]) : newest()));
};
byId("map").onmousemove = byId("map").onmouseleave = (event) => {
  const [tip, over] = [byId("tip"), event.type === "mousemove" && scale.cellAt(event)];
  tip.hidden = !over;
  if (!over) return;
  const names = [view.rows, view.columns].map((side, axis) => `${side.name} ${side.labels[over[axis]]}`);
  const { state, caveat } = view.cells[over[0]][over[1]];
  tip.textContent = `${names.join(" × ")}\n${state}${caveat ? ", with a caveat" : ""}`;
  tip.style.left = `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20)}px`;
  tip.style.top = `${event.clientY + 16}px`;
};
addEventListener("hashchange", follow);
addEventListener("resize", drawMap);
follow();
if (byId("frame").scrollWidth > byId("frame").clientWidth) drawMap(); // a scroll bar may have taken some room
