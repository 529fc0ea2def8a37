// Line charts. The lines are an SVG that stretches and the labels are HTML, so that text keeps its
// size on a phone.

const SPIKE = 2; // times the usual height of the highest curve
const RUNAWAY = 10; // times the usual height of the middle curve

const compact = (n) =>
  n.toLocaleString("en-US", {
    notation: n >= 1e15 || (n && n < 1e-4) ? "scientific" : "compact",
    maximumSignificantDigits: 4,
  });
const AXIS_WORDS = { count: compact, error: (n) => (n >= 1 && n < 1e4 ? count(n) : compact(n)), share: (n) => `${Number((n * 100).toPrecision(4))}%` };

const sorted = (numbers) => numbers.toSorted((a, b) => a - b);
const quantile = (numbers, share) => sorted(numbers)[Math.floor((numbers.length - 1) * share)];
const heights = (curve) => curve.points.map(([, y]) => y);

// About five round values that enclose a range of values that are not negative.
function ticks(low, high) {
  if (high - low <= 1e-12 * high) [low, high] = [0, high || 1];
  const power = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = power * [1, 2, 5, 10].find((size) => size * power * 5.01 >= high - low);
  // The margins keep 1.0 / 0.1 from adding a level above 100%.
  const [first, last] = [Math.floor(low / step + 1e-6), Math.ceil(high / step - 1e-6)];
  return Array.from({ length: last - first + 1 }, (_, place) => (first + place) * step);
}

// Errors have no upper bound, and one spike or one model that diverges would flatten the rest.
function ceilingOf(curves) {
  const usual = curves.map((curve) => quantile(heights(curve), 0.75));
  const middle = quantile(usual, 0.5) || Infinity;
  return SPIKE * Math.max(...usual.filter((height) => height <= RUNAWAY * middle)) || Infinity;
}

function svgElement(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

function plotLines(curves, across, up, label) {
  const lines = svgElement("svg", { viewBox: "0 0 1000 1000", preserveAspectRatio: "none", role: "img", "aria-label": label });
  for (const curve of curves.toReversed()) {
    const points = curve.points.map(([x, y]) => `${1000 * across(x)},${1000 - 1000 * Math.min(up(y), 1000)}`);
    const kind = points.length === 1 ? "dot" : curve.is_baseline ? "baseline" : "model";
    // The last point is given twice, so that a curve of one point shows.
    lines.append(svgElement("polyline", { class: kind, stroke: curve.colour, points: [...points, points.at(-1)].join(" ") }));
  }
  return lines;
}

// Draws the axes and lines in `layer`, and returns a sentence on what they leave out.
function plot(layer, curves, { x, y }) {
  const ceiling = y.unit === "error" ? ceilingOf(curves) : Infinity;
  const values = curves.flatMap(heights).filter((value) => value <= ceiling);
  const levels = ticks(y.start ?? Math.min(...values), Math.max(...values));
  const stops = ticks(0, Math.max(x.end ? Math.max(x.end, 5) : 0, ...curves.flatMap((curve) => curve.points.map(([at]) => at))));
  const end = x.end || stops.at(-1);
  const up = (value) => (value - levels[0]) / (levels.at(-1) - levels[0]);
  const [wordX, wordY] = [AXIS_WORDS[x.unit], AXIS_WORDS[y.unit]];
  const label = curves.map((curve) => `${curve.name} ends at ${wordY(curve.points.at(-1)[1])}`).join("; ");
  layer.replaceChildren(
    ...levels.map((level) => styled(element("div", "level", element("span", "", wordY(level))), { bottom: percent(up(level), 2) })),
    ...stops.filter((stop) => stop <= end).map((stop) => styled(element("div", "tick", wordX(stop)), { left: percent(stop / end, 2) })),
    plotLines(curves, (at) => at / end, up, label),
  );
  const peaks = curves.map((curve) => [curve.name, Math.max(...heights(curve))]).filter(([, peak]) => up(peak) > 1.001);
  return peaks.length ? `Above the chart: ${peaks.map(([name, peak]) => `${name} reaches ${wordY(peak)}`).join("; ")}.` : "";
}

function legendButton(curve) {
  const kind = curve.points.length === 1 ? "dot" : curve.is_baseline ? "baseline" : "model";
  const button = element("button", "", styled(element("i", kind), { color: curve.colour }), curve.name);
  if (curve.figure) button.append(" ", element("b", "", curve.figure));
  button.ariaPressed = false;
  return button;
}

// Fills `host` with a chart whose legend picks the curves to show. Returns the plotting area.
function drawChart(host, chart) {
  const curves = chart.curves.filter((curve) => curve.points.length);
  if (!curves.length) {
    host.replaceChildren(element("p", "note", "No prediction has been scored yet."));
    return undefined;
  }
  const buttons = curves.map(legendButton);
  const legend = element("ul", "legend curves", ...buttons.map((button) => element("li", "", button)));
  const [layer, cut] = [element("div", "layer"), element("p", "note cut")];
  const area = element("div", "chart", layer);
  const axes = chart.y.name ? `${chart.y.name} against ${chart.x.name}` : chart.x.name;
  host.replaceChildren(legend, area, element("p", "axis", axes), cut);
  const redraw = () => {
    const picked = curves.filter((_, place) => buttons[place].ariaPressed === "true");
    cut.textContent = plot(layer, picked.length ? picked : curves, chart);
  };
  for (const button of buttons) {
    button.onclick = () => {
      button.ariaPressed = button.ariaPressed !== "true";
      redraw();
    };
  }
  redraw();
  return area;
}
