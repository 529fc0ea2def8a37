// Displays the frames that report_page.py wrote, one for each snapshot.

const WIDEST_PLAIN_MATRIX = 3; // classes; with more, the column headings stand on end
const WIDEST_SIDE_MATRIX = 5; // with more, the matrix takes the whole width
const MOST_TILES_ABREAST = 7;
const LONGEST_HEADING = 16; // characters; past it, the columns are numbered

const { frames, drifts } = data;
const slider = byId("slider");
const chart = data.history && drawChart(byId("scores"), data.history);
const cursor = chart && frames.length > 1 ? chart.appendChild(element("div", "cursor")) : undefined;
const along = (record) => percent(Math.min(1, record / data.history.x.end), 2);

function showBars(host, entries) {
  const largest = Math.max(...entries.map(([, share]) => share)) || 1;
  const rows = entries.map(([name, share]) => {
    const bar = element("span", "shares", ...(share > 0 ? [stretch("var(--accent)", share / largest)] : []));
    return element("div", "importance", element("span", "name", name), bar, element("span", "records", exactPercent(share)));
  });
  host.replaceChildren(...rows);
}

function showFeatures({ importances, moreFeatures, helpers }) {
  showBars(byId("importances"), importances);
  byId("more-features").textContent = moreFeatures ? `and ${counted(moreFeatures, "lesser feature")}` : "";
  byId("helpers").hidden = !helpers;
  showBars(byId("helper-shares"), helpers?.shares ?? []);
  showBars(byId("helper-features"), helpers?.strongest ?? []);
}

function showRules(rules) {
  byId("rules-card").hidden = !rules.length;
  byId("rules").replaceChildren(...rules.map(([premise, figures]) => element("li", "", element("b", "", figures), element("p", "", `if ${premise}`))));
}

function showCurve(card, panel) {
  card.hidden = !panel;
  if (!panel) return;
  card.querySelector(".about").textContent = panel.note;
  drawChart(card.querySelector(".plot"), panel.chart);
  const [names, ...rows] = panel.table;
  card.querySelector("table").replaceChildren(
    element("thead", "", element("tr", "", ...names.map((name) => heading("col", name)))),
    element("tbody", "", ...rows.map((row) => element("tr", "", ...row.map((cell) => element("td", "", cell))))),
  );
}

function showConfusion(confusion) {
  byId("confusion-card").hidden = !confusion;
  if (!confusion) return;
  const { classes, counts } = confusion;
  const numbered = classes.some((name) => name.length > LONGEST_HEADING);
  const rows = counts.map((row, label) => {
    const total = row.reduce((sum, n) => sum + n) || 1;
    const cells = row.map((n, predicted) => {
      if (!n) return element("td", "zero", element("span", "", "0"));
      const cell = element("td", "", element("span", "", count(n)), element("small", "", exactPercent(n / total)));
      const tone = label === predicted ? "var(--accent)" : "var(--drift)";
      return styled(cell, { background: `color-mix(in srgb, ${tone} ${5 + (40 * n) / total}%, transparent)` });
    });
    const name = numbered ? `#${label + 1} ${classes[label]}` : classes[label];
    return element("tr", "", heading("row", element("span", "", name)), ...cells);
  });
  const names = classes.map((name, place) => (numbered ? `#${place + 1}` : name));
  const top = element("tr", "", element("th"), ...names.map((name) => heading("col", element("span", "", name))));
  byId("confusion").classList.toggle("dense", classes.length > WIDEST_PLAIN_MATRIX);
  byId("confusion").classList.toggle("on-end", classes.length > WIDEST_PLAIN_MATRIX && names.some((name) => name.length > 3));
  byId("confusion").replaceChildren(element("thead", "", top), element("tbody", "", ...rows));
}

// Says which cut a snapshot shows: the one that was asked for, or else the last since the previous.
function driftWords(place, asked) {
  const { records } = frames[place];
  const since = drifts.filter(([record]) => record <= records && record > (frames[place - 1]?.records ?? -1));
  const [record, words] = asked ?? since.at(-1) ?? [];
  if (!words) return "";
  const gap = counted(Math.abs(records - record), "record");
  if (record === records) return `${words} This snapshot was taken at that cut.`;
  return `${words} No snapshot of that cut was kept; this one is ${gap} ${records > record ? "later" : "earlier"}.`;
}

function showMoment(frame, place, drift) {
  const details = [frame.records === null ? "" : counted(frame.records, "record"), frame.time && `written ${frame.time}`];
  const name = element("b", "", `Snapshot ${place + 1} of ${frames.length}`);
  byId("moment").replaceChildren(name, ...details.filter(Boolean).map((detail) => ` · ${detail}`));
  byId("cut").textContent = driftWords(place, drift);
  byId("earlier").disabled = place === 0;
  byId("later").disabled = place === frames.length - 1;
  if (cursor) cursor.style.left = along(frame.records);
}

function showMember(frame) {
  const member = byId("member");
  const chosen = Math.min(Math.max(member.selectedIndex, 0), frame.trees.length - 1);
  member.replaceChildren(...frame.trees.map(({ name }) => new Option(name)));
  member.selectedIndex = chosen;
  member.hidden = frame.trees.length === 1;
  showTree(frame.trees[chosen]);
  showRules(frame.trees[chosen].rules);
  for (const scope of document.querySelectorAll(".scope")) {
    scope.hidden = !frame.forest;
    scope.textContent = scope.matches(".member") ? `${frame.trees[chosen].name.toLowerCase()} only` : "whole forest";
  }
}

function show(place, drift) {
  slider.value = place;
  const frame = frames[slider.valueAsNumber];
  const tiles = frame.figures.map(([name, value, remark]) =>
    element("div", "card", element("dt", "", name), element("dd", "value", value), element("dd", "note", remark)),
  );
  const abreast = Math.ceil(tiles.length / Math.ceil(tiles.length / MOST_TILES_ABREAST));
  styled(byId("figures"), { "--abreast": abreast }).replaceChildren(...tiles);
  byId("figures-note").textContent = [
    frame.records === null ? "" : "Each record was predicted, then learned. Scores run from the first record to this snapshot.",
    frame.forest ? `These figures are of the whole forest of ${counted(frame.forest, "tree")}.` : "",
  ].join(" ").trim();
  showMoment(frame, slider.valueAsNumber, drift);
  showMember(frame);
  showFeatures(frame);
  showCurve(byId("precision-recall"), frame.precisionRecall);
  showCurve(byId("calibration"), frame.calibration);
  showConfusion(frame.confusion);
}

function listDrifts() {
  for (const drift of drifts) {
    const [record, words] = drift;
    const entry = element("button", "", element("i", "drift-key"), words);
    // The list is the way to a cut by keyboard, and where markers crowd.
    const marker = Object.assign(element("button", "drift"), { tabIndex: -1, ariaLabel: words });
    entry.onclick = marker.onclick = (event) => {
      event.stopPropagation();
      const after = frames.findIndex((frame) => frame.records >= record);
      show(after < 0 ? frames.length - 1 : after, drift);
    };
    byId("drifts").append(element("li", "", entry));
    chart.append(styled(marker, { left: along(record) }));
  }
}

byId("earlier").onclick = () => show(slider.valueAsNumber - 1);
byId("later").onclick = () => show(slider.valueAsNumber + 1);
slider.oninput = byId("member").onchange = () => show(slider.valueAsNumber);
byId("history").hidden = !data.history;
if (chart) {
  byId("history-title").textContent = data.history.y.unit === "error" ? "Rolling mean absolute error" : "Rolling accuracy";
  listDrifts();
  chart.onclick = (event) => {
    const { left, width } = chart.getBoundingClientRect();
    const record = ((event.clientX - left) / width) * data.history.x.end;
    const distances = frames.map((frame) => Math.abs(frame.records - record));
    show(distances.indexOf(Math.min(...distances)));
  };
}

byId("confusion-card").classList.toggle("wide", frames.some((frame) => frame.confusion?.classes.length > WIDEST_SIDE_MATRIX));
byId("timeline").hidden = byId("show-changes").hidden = frames.length === 1;
// Whatever takes the focus scrolls to below the sticky slider.
new ResizeObserver(() => styled(document.body, { "--timeline": `${byId("timeline").offsetHeight}px` })).observe(byId("timeline"));
slider.max = frames.length - 1;
show(frames.length - 1);
