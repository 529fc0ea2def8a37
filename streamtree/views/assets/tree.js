// The report's tree: rows that fold, and a panel on the row that has the focus.

const MOST_INDENTS = 32; // deeper rows start again from the left
const DEPTH_STATED_PAST = 12;
const BADGES = { grown: "new split", moved: "split moved", restructured: "restructured", collapsed: "split removed" };

// Rows the reader opened or closed, by position in the tree, so that they stay so along the slider.
const choices = new Map();
const positions = new Map();
let tree, nodes, inspected;

const swatch = (colour) => styled(element("i", "swatch"), { background: colour });
const stretch = (colour, share) => styled(element("i"), { background: colour, width: percent(share, 2) });
const isOpen = (node) => choices.get(node.position) ?? Boolean(node.startsOpen);
const conditionOf = (node) => [element("b", "", node.subject), ` ${node.test}`];

function positionOf(parent) {
  const path = `${parent.position}/${parent.children.length}`;
  if (!positions.has(path)) positions.set(path, positions.size + 1);
  return positions.get(path);
}

function linkRows(rows) {
  const linked = [];
  for (const row of rows) {
    const parent = linked[row.above];
    const node = { ...row, parent, children: [], changesBelow: row.foldedChanges ?? 0 };
    node.depth = parent ? parent.depth + 1 : 0;
    node.position = parent ? positionOf(parent) : 0;
    const rebuiltHere = parent?.change && parent.change[0] !== "moved";
    node.rebuilt = rebuiltHere ? parent.change[0] : parent?.rebuilt;
    parent?.children.push(node);
    linked.push(node);
  }
  for (const node of linked.slice(1).reverse()) {
    node.parent.changesBelow += node.changesBelow + (node.change ? 1 : 0);
  }
  return linked;
}

function conditionCell(node) {
  const words = element("span", "words", element("span", "test", ...conditionOf(node)));
  const tag = (text, className = "") => words.appendChild(element("span", `tag ${className}`, text));
  if (node.find) tag(node.find, "find");
  if (node.depth > DEPTH_STATED_PAST) tag(`depth ${count(node.depth)}`);
  if (node.hidden) tag(`+${counted(node.hidden, "node")} pruned`);
  if (node.change) {
    const [kind, detail] = node.change;
    styled(tag(BADGES[kind], "change"), { "--kind": `var(--${kind})` });
    tag(detail, "was");
  }
  if (node.changesBelow && !(node.children.length && isOpen(node))) {
    tag(`${counted(node.changesBelow, "change")} inside`, "inside");
  }
  return element("span", "condition", element("span", "guides"), element("span", "toggle"), words);
}

function classCells(node) {
  const [name, colour] = tree.classes[node.counts[0][0]];
  const answer = element("span", "answer", swatch(colour), element("span", "name", name), element("span", "share", node.share));
  const parts = node.counts.toSorted(([a], [b]) => a - b);
  return [answer, element("span", "shares", ...parts.map(([place, n]) => stretch(tree.classes[place][1], n / node.weight)))];
}

function meanCells(node) {
  const along = (value) => (value - tree.lowest.mean) / (tree.highest.mean - tree.lowest.mean || 1);
  const bar = stretch("var(--accent)", Math.abs(along(node.mean) - along(0)));
  bar.style.marginLeft = percent(along(Math.min(node.mean, 0)), 2);
  const zero = styled(element("i", "origin"), { left: percent(along(0), 2) });
  return [element("span", "answer", node.answer), element("span", "shares means", bar, zero)];
}

function nodeRow(node) {
  let cells = [element("span", "answer", "nothing learned yet"), element("span")];
  if (node.weight) cells = node.counts ? classCells(node) : meanCells(node);
  const [answer, bar] = cells;
  const amounts = element("span", "amounts", bar, element("span", "records", count(node.weight)));
  const row = element("div", "node", conditionCell(node), answer, amounts);
  row.role = "treeitem";
  row.ariaLevel = node.depth + 1;
  if (node.children.length) row.ariaExpanded = isOpen(node);
  row.style.setProperty("--indents", node.depth % MOST_INDENTS);
  if (node.rebuilt) styled(row, { "--kind": `var(--${node.rebuilt})` }).classList.add("rebuilt");
  row.tabIndex = node.parent ? -1 : 0;
  row.node = node;
  return row;
}

function drawRows() {
  const rows = document.createDocumentFragment();
  let deepest = 1;
  for (const node of nodes) {
    const visible = !node.parent || (node.parent.row && isOpen(node.parent));
    node.row = visible ? rows.appendChild(nodeRow(node)) : null;
    if (visible) deepest = Math.max(deepest, node.depth);
  }
  styled(byId("tree"), { "--levels": Math.min(deepest, MOST_INDENTS) }).replaceChildren(rows);
  inspect(undefined);
}

function countsOf(node) {
  if (!node.counts) return [element("li", "", node.weight ? `mean ${node.answer} of ${count(node.weight)}` : "nothing learned yet")];
  const items = node.counts.map(([place, n]) => element("li", "", swatch(tree.classes[place][1]), `${tree.classes[place][0]}: ${count(n)}`));
  if (node.moreClasses) items.push(element("li", "", `and ${counted(node.moreClasses, "other class", "other classes")}`));
  return items;
}

// Shows a row's counts and the path to it, and keeps the row clear of both sticky panels.
function inspect(node) {
  inspected?.row?.classList.remove("inspected");
  inspected = node;
  byId("inspector").hidden = !node;
  if (!node) return;
  node.row.classList.add("inspected");
  const path = [];
  for (let step = node; step; step = step.parent) path.push(element("li", "", ...conditionOf(step)));
  byId("path").replaceChildren(...path.reverse());
  byId("path").scrollTop = byId("path").scrollHeight;
  byId("counts").replaceChildren(...countsOf(node));
  styled(node.row, {
    "scroll-margin-top": `${byId("timeline").offsetHeight + 12}px`,
    "scroll-margin-bottom": `${byId("inspector").offsetHeight + 12}px`,
  }).scrollIntoView({ block: "nearest" });
}

function focusOn(node) {
  node?.row.focus({ preventScroll: true });
  if (node) inspect(node);
}

function showKey() {
  const classifies = tree.legend.length > 0;
  byId("answer-heading").textContent = classifies ? "Commonest class" : "Mean";
  byId("weight-heading").textContent = tree.weighted ? "Weight" : "Records";
  if (classifies || !nodes[0].weight) {
    const items = tree.legend.map((place) => element("li", "", swatch(tree.classes[place][1]), tree.classes[place][0]));
    if (tree.moreClasses) items.push(element("li", "", `and ${count(tree.moreClasses)} rarer`));
    byId("classes").replaceChildren(...items);
    byId("shares-heading").replaceChildren("Class shares");
    return;
  }
  const zero = { mean: 0, answer: "0" };
  tree.lowest = nodes.reduce((low, node) => (node.mean < low.mean ? node : low), zero);
  tree.highest = nodes.reduce((high, node) => (node.mean > high.mean ? node : high), zero);
  const ends = [tree.lowest.answer, tree.highest.answer];
  byId("classes").replaceChildren(element("li", "", `Bars start at the line for 0, on a scale from ${ends.join(" to ")}.`));
  byId("shares-heading").replaceChildren(...ends.map((end) => element("span", "", end)));
}

function showTree(shown) {
  tree = shown;
  nodes = linkRows(tree.rows);
  byId("tree-title").textContent = tree.title;
  byId("tree-notes").replaceChildren(...tree.notes.map((note) => element("p", "note", note)));
  byId("show-changes").disabled = !nodes[0].changesBelow && !nodes[0].change;
  showKey();
  drawRows();
}

function setOpen(node, open) {
  choices.set(node.position, open);
  drawRows();
  focusOn(node);
}

function openWhere(wanted) {
  for (const node of nodes) choices.set(node.position, Boolean(wanted(node)));
  drawRows();
}

byId("tree").onclick = (event) => {
  const node = event.target.closest(".node")?.node;
  if (!node || !getSelection().isCollapsed) return;
  // A finger cannot hover, so its first touch on an open row only shows the details.
  const onlyAsks = event.pointerType === "touch" && node !== inspected && isOpen(node) && !event.target.closest(".toggle");
  if (node.children.length && !onlyAsks) setOpen(node, !isOpen(node));
  else focusOn(node);
};
byId("tree").onkeyup = (event) => event.key === "Tab" && inspect(event.target.node);
byId("tree").onkeydown = (event) => {
  const row = event.target;
  const open = row.node.children.length > 0 && isOpen(row.node);
  const action = {
    ArrowDown: () => focusOn(row.nextSibling?.node),
    ArrowUp: () => focusOn(row.previousSibling?.node),
    ArrowRight: () => (open ? focusOn(row.nextSibling.node) : setOpen(row.node, true)),
    ArrowLeft: () => (open ? setOpen(row.node, false) : focusOn(row.node.parent)),
    Home: () => focusOn(nodes[0]),
    End: () => focusOn(byId("tree").lastChild.node),
    Enter: () => setOpen(row.node, !open),
    Escape: () => inspect(undefined),
  }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
};
byId("close-inspector").onclick = () => inspect(undefined);
byId("expand").onclick = () => openWhere(() => true);
byId("collapse").onclick = () => openWhere((node) => !node.parent);
byId("show-changes").onclick = () => openWhere((node) => node.changesBelow || node.change);
