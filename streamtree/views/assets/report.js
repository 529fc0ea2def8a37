"use strict";
// Displays the frames that report_page.py wrote. Users' text enters the page only as text nodes.

const ROWS_AT_FIRST = 22; // about one screen
const DEEPEST_INDENT = 12; // deeper rows state their depth instead
const WIDEST_PLAIN_MATRIX = 3; // classes; with more, the column headings stand on end
const WIDEST_SIDE_MATRIX = 7; // with more, the matrix moves below the tree
const BADGES = { grown: "new split", moved: "split moved", restructured: "restructured", collapsed: "split removed" };

const byId = (id) => document.getElementById(id);
const count = (n) => n.toLocaleString("en-US");
const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const percent = (share, digits = 0) => `${(share * 100).toFixed(digits)}%`;

const frames = JSON.parse(byId("frames").textContent);
const slider = byId("slider");
// Rows the reader opened or closed, by position in the tree, so that they stay so along the slider.
const choices = new Map();
let tree, nodes;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function painted(className, colour, share) {
  const made = element("i", className);
  made.style.background = colour;
  if (share !== undefined) made.style.width = percent(share, 2);
  return made;
}

const positions = new Map();
function positionOf(parent) {
  const path = `${parent.position}/${parent.children.length}`;
  if (!positions.has(path)) positions.set(path, positions.size + 1);
  return positions.get(path);
}

function linkRows(rows) {
  const linked = [];
  for (const [above, feature, comparison, weight, stats, hidden, change] of rows) {
    const parent = linked[above];
    const node = { parent, feature, comparison, weight, stats, hidden, change, children: [] };
    node.depth = parent ? parent.depth + 1 : 0;
    node.position = parent ? positionOf(parent) : 0;
    node.changesBelow = 0;
    const rebuiltHere = parent?.change && parent.change[0] !== "moved";
    node.rebuilt = rebuiltHere ? parent.change[0] : parent?.rebuilt;
    parent?.children.push(node);
    linked.push(node);
  }
  for (const node of linked.slice(1).reverse()) {
    node.parent.changesBelow += node.changesBelow + (node.change ? 1 : 0);
  }
  // The heaviest nodes start open. None outweighs its parent, and the sort keeps their order.
  let shown = 1;
  for (const node of [...linked].sort((a, b) => b.weight - a.weight)) {
    if (shown >= ROWS_AT_FIRST) break;
    node.startsOpen = true;
    shown += node.children.length;
  }
  return linked;
}

const isOpen = (node) => choices.get(node.position) ?? Boolean(node.startsOpen);

function conditionCell(node) {
  const words = element("span", "words", element("b", "", node.feature), ` ${node.comparison}`);
  const tag = (text, className = "") => words.appendChild(element("span", `tag ${className}`, text));
  if (node.depth > DEEPEST_INDENT) tag(`depth ${count(node.depth)}`);
  if (node.hidden) tag(`+${counted(node.hidden, "node")} pruned`);
  if (node.change) {
    const [kind, detail] = node.change;
    const badge = tag(BADGES[kind], "change");
    badge.title = detail;
    badge.style.setProperty("--kind", `var(--${kind})`);
  }
  if (node.changesBelow && !isOpen(node)) tag(`${counted(node.changesBelow, "change")} inside`);
  return element("span", "condition", element("span", "guides"), element("span", "toggle"), words);
}

function classCells(node) {
  const [best, most] = node.stats.reduce((a, b) => (b[1] > a[1] ? b : a));
  const [name, colour] = tree.classes[best];
  const share = element("span", "share", percent(most / node.weight));
  const answer = element("span", "answer", painted("swatch", colour), element("span", "name", name), share);
  const shares = element("span", "shares");
  const lines = [];
  node.stats.forEach(([place, n]) => {
    shares.append(painted("", tree.classes[place][1], n / node.weight));
    lines.push(`${tree.classes[place][0]}: ${count(n)}`);
  });
  shares.title = answer.title = lines.join("\n");
  return [answer, shares];
}

function meanCells(node) {
  const [mean, text] = node.stats;
  const bar = painted("", "var(--accent)", (mean - tree.lowest) / (tree.highest - tree.lowest || 1));
  return [element("span", "answer", text), element("span", "shares", bar)];
}

function nodeRow(node) {
  let cells = [element("span", "answer", "nothing learned yet"), element("span")];
  if (node.weight) cells = tree.classes.length ? classCells(node) : meanCells(node);
  const row = element("div", "node", conditionCell(node), ...cells, element("span", "records", count(node.weight)));
  row.setAttribute("role", "treeitem");
  row.setAttribute("aria-level", node.depth + 1);
  if (node.children.length) row.setAttribute("aria-expanded", isOpen(node));
  row.style.setProperty("--depth", Math.min(node.depth, DEEPEST_INDENT));
  if (node.rebuilt) {
    row.classList.add("rebuilt");
    row.style.setProperty("--kind", `var(--${node.rebuilt})`);
  }
  row.tabIndex = node.parent ? -1 : 0;
  row.node = node;
  return row;
}

function drawRows() {
  const rows = document.createDocumentFragment();
  for (const node of nodes) {
    const visible = !node.parent || (node.parent.row && isOpen(node.parent));
    node.row = visible ? rows.appendChild(nodeRow(node)) : null;
  }
  byId("tree").replaceChildren(rows);
}

function showTree(frame) {
  const member = byId("member");
  const chosen = Math.min(Math.max(member.selectedIndex, 0), frame.trees.length - 1);
  member.replaceChildren(...frame.trees.map((_, place) => new Option(`Tree ${place + 1}`)));
  member.selectedIndex = chosen;
  member.hidden = frame.trees.length === 1;
  tree = frame.trees[chosen];
  nodes = linkRows(tree.rows);
  const classifies = tree.classes.length > 0;
  if (!classifies) {
    tree.lowest = nodes.reduce((low, node) => Math.min(low, node.stats[0]), 0);
    tree.highest = nodes.reduce((high, node) => Math.max(high, node.stats[0]), -Infinity);
  }
  const changed = tree.changes ? `${counted(tree.changes, "test")} changed since the previous snapshot.` : "";
  byId("tree-title").textContent = tree.title;
  byId("tree-note").textContent = `${tree.note} ${changed}`;
  byId("answer-heading").textContent = classifies ? "Commonest class" : "Mean";
  byId("shares-heading").textContent = classifies ? "Class shares" : "";
  byId("show-changes").hidden = frames.length === 1;
  byId("show-changes").disabled = !nodes[0].changesBelow && !nodes[0].change;
  byId("classes").replaceChildren(
    ...tree.classes.map(([name, colour]) => element("li", "", painted("swatch", colour), name)),
  );
  drawRows();
}

function showImportances({ importances, moreFeatures }) {
  const largest = importances[0]?.[1] || 1;
  const rows = importances.map(([name, share]) => {
    const bar = element("span", "shares", painted("", "var(--accent)", share / largest));
    const row = element("div", "importance", element("span", "name", name), bar);
    row.append(element("span", "records", percent(share, 1)));
    row.title = name;
    return row;
  });
  byId("importances").replaceChildren(...rows);
  byId("more-features").textContent = moreFeatures ? `and ${counted(moreFeatures, "lesser feature")}` : "";
}

function showConfusion(confusion) {
  byId("confusion-card").hidden = !confusion;
  if (!confusion) return;
  const { classes, counts } = confusion;
  const heading = (name, scope) => Object.assign(element("th", "", element("span", "", name)), { scope, title: name });
  const rows = counts.map((row, label) => {
    const total = row.reduce((sum, n) => sum + n) || 1;
    const cells = row.map((n, predicted) => {
      const cell = element("td", n ? "" : "zero", count(n));
      const tone = label === predicted ? "var(--accent)" : "var(--drift)";
      cell.style.background = `color-mix(in srgb, ${tone} ${n ? 5 + (40 * n) / total : 0}%, transparent)`;
      cell.title = `${percent(n / total, 1)} of ${classes[label]} predicted as ${classes[predicted]}`;
      return cell;
    });
    return element("tr", "", heading(classes[label], "row"), ...cells);
  });
  const top = element("tr", "", element("th"), ...classes.map((name) => heading(name, "col")));
  byId("confusion").replaceChildren(top, ...rows);
}

const chart = document.querySelector("#history .chart");
const cursor = frames.length > 1 ? chart?.appendChild(element("div", "cursor")) : undefined;

function showMoment(frame, place) {
  const details = [];
  if (frame.records !== null) details.push(counted(frame.records, "record"));
  if (frame.time) details.push(new Date(frame.time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium", hour12: false }));
  const name = element("b", "", `Snapshot ${place + 1} of ${frames.length}`);
  byId("moment").replaceChildren(name, ...details.map((detail) => ` · ${detail}`));
  byId("earlier").disabled = place === 0;
  byId("later").disabled = place === frames.length - 1;
  if (cursor) cursor.style.left = percent(Math.min(1, frame.records / chart.dataset.records), 2);
}

function show(place) {
  slider.value = place;
  const frame = frames[slider.valueAsNumber];
  const tiles = frame.figures.map(([name, value, remark]) =>
    element("div", "card", element("dt", "", name), element("dd", "value", value), element("dd", "note", remark)),
  );
  byId("figures").replaceChildren(...tiles);
  showMoment(frame, slider.valueAsNumber);
  showTree(frame);
  showImportances(frame);
  showConfusion(frame.confusion);
}

function setOpen(node, open) {
  choices.set(node.position, open);
  drawRows();
  node.row.focus({ preventScroll: true });
}

function openWhere(wanted) {
  for (const node of nodes) choices.set(node.position, Boolean(wanted(node)));
  drawRows();
}

byId("tree").onclick = (event) => {
  const node = event.target.closest(".node")?.node;
  if (node?.children.length && getSelection().isCollapsed) setOpen(node, !isOpen(node));
};
byId("tree").onkeydown = (event) => {
  const row = event.target;
  const open = row.node.children.length > 0 && isOpen(row.node);
  const action = {
    ArrowDown: () => row.nextSibling?.focus(),
    ArrowUp: () => row.previousSibling?.focus(),
    ArrowRight: () => (open ? row.nextSibling.focus() : setOpen(row.node, true)),
    ArrowLeft: () => (open ? setOpen(row.node, false) : row.node.parent?.row.focus()),
    Enter: () => setOpen(row.node, !open),
  }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
};
byId("expand").onclick = () => openWhere(() => true);
byId("collapse").onclick = () => openWhere((node) => !node.parent);
byId("show-changes").onclick = () => openWhere((node) => node.changesBelow || node.change);
byId("earlier").onclick = () => show(slider.valueAsNumber - 1);
byId("later").onclick = () => show(slider.valueAsNumber + 1);
slider.oninput = byId("member").onchange = () => show(slider.valueAsNumber);
if (cursor) {
  chart.onclick = (event) => {
    const { left, width } = chart.getBoundingClientRect();
    const record = ((event.clientX - left) / width) * chart.dataset.records;
    const distances = frames.map((frame) => Math.abs(frame.records - record));
    show(distances.indexOf(Math.min(...distances)));
  };
}

const matrixWidth = Math.max(...frames.map((frame) => frame.confusion?.classes.length ?? 0));
byId("confusion").classList.toggle("dense", matrixWidth > WIDEST_PLAIN_MATRIX);
if (matrixWidth > WIDEST_SIDE_MATRIX) document.querySelector("main").append(byId("confusion-card"));
byId("timeline").hidden = frames.length === 1;
slider.max = frames.length - 1;
show(frames.length - 1);
