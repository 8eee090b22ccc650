// Draws the plots that report/chart.py describes. Users' text reaches the page only as text nodes.
"use strict";

const COLOURS = 8;
const DASHES = ["", "7 4", "2 4"];

function add(parent, name, attributes = {}, text = "") {
  const node = name === "svg" || parent instanceof SVGElement
    ? document.createElementNS("http://www.w3.org/2000/svg", name)
    : document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.textContent = text;
  return parent.appendChild(node);
}

const dataOf = (node) => JSON.parse(node.querySelector("script").textContent);
const colourOf = (series) => `c${(series.colour ?? 0) % COLOURS}`;

function format(value, axis, digits = 4) {
  if (axis?.labels) return axis.labels[value] ?? "";
  if (axis?.kind === "percent") return `${+(value * 100).toPrecision(digits)}%`;
  const size = Math.abs(value);
  const text = size >= 1e9 || (size && size < 1e-4)
    ? (+value.toPrecision(digits)).toExponential()
    : (size >= 10 ** digits ? Math.round(value) : +value.toPrecision(digits))
      .toLocaleString("en", { maximumFractionDigits: 12 });
  return text.replace("-", "−");
}

function extent(values) {
  return values.reduce(([low, high], v) => [Math.min(low, v), Math.max(high, v)], [Infinity, -Infinity]);
}

// The range of an axis and about `count` round ticks in it, and each value's place from 0 to 1.
function scale(axis, values, count, padding) {
  const log = axis.kind === "log", warp = log ? Math.log10 : (v) => v;
  let [low, high] = extent(axis.from_zero ? [0, ...values] : values).map(warp);
  const room = (high - low) * padding || (high > low ? 0 : Math.abs(high) / 10 || 1);
  if (!(axis.from_zero && low === 0)) low -= room;
  high += room;
  const rough = (high - low) / count, unit = 10 ** Math.floor(Math.log10(rough));
  let step = unit * [1, 2, 5, 10].find((factor) => unit * factor * 1.3 >= rough);
  if (log || axis.kind === "whole") step = Math.max(1, step);
  const first = Math.ceil(low / step - 1e-9), last = Math.floor(high / step + 1e-9);
  const ticks = Array.from({ length: last - first + 1 }, (_, i) => (first + i) * step + 0);
  return { ticks: log ? ticks.map((t) => 10 ** t) : ticks, place: (v) => (warp(v) - low) / (high - low) };
}

const barWidth = ({ x }) => (x.length > 1 ? x[1] - x[0] : 1);

function drawChart(host, chart) {
  host.chart = chart;
  host.replaceChildren();
  const { series } = chart, measured = series.filter((s) => s.style !== "density");
  if (!measured.length || !host.clientWidth) return;
  const legend = add(host, "div", { class: "legend" });
  for (const s of series.filter((s) => s.name)) {
    const key = add(legend, "span");
    add(key, "i", { class: colourOf(s) + (s.colour >= COLOURS ? " dashed" : "") });
    key.append(s.name);
  }
  const width = host.clientWidth, height = +getComputedStyle(host).getPropertyValue("--height");
  const reach = (s) => (s.style === "bars" ? s.x.flatMap((x) => [x - barWidth(s) / 2, x + barWidth(s) / 2]) : s.x);
  const hasDots = series.some((s) => s.style === "dots");
  const xs = scale(chart.x, series.flatMap(reach), width / 100, hasDots ? 0.03 : 0);
  const ys = scale(chart.y, measured.flatMap((s) => s.y), 5, 0.06);
  const labels = ys.ticks.map((tick) => format(tick, chart.y, 9));
  const left = 32 + 7.5 * Math.max(...labels.map((label) => label.length));
  const box = { left, right: width - 16, top: 14, bottom: height - 40 };
  const X = (v) => +(box.left + xs.place(v) * (box.right - box.left)).toFixed(1);
  const Y = (v) => +(box.bottom - ys.place(v) * (box.bottom - box.top)).toFixed(1);

  const svg = add(host, "svg", { width, height, role: "img", "aria-label": `${chart.y.label} by ${chart.x.label}` });
  ys.ticks.forEach((tick, i) => {
    add(svg, "path", { class: tick ? "grid" : "axis", d: `M${box.left} ${Y(tick)}H${box.right}` });
    add(svg, "text", { class: "end", x: box.left - 7, y: Y(tick) + 4 }, labels[i]);
  });
  for (const tick of xs.ticks) {
    add(svg, "path", { class: "axis", d: `M${X(tick)} ${box.bottom}v4` });
    add(svg, "text", { x: X(tick), y: box.bottom + 18 }, format(tick, chart.x, 9));
  }
  add(svg, "path", { class: "grid", d: `M${box.left} ${box.bottom}H${box.right}` });
  add(svg, "text", { x: (box.left + box.right) / 2, y: height - 4 }, chart.x.label);
  add(svg, "text", { transform: `translate(11 ${(box.top + box.bottom) / 2}) rotate(-90)` }, chart.y.label);
  if (chart.mark) {
    add(svg, "path", { class: "guide", d: `M${X(chart.mark[0])} ${box.top}V${box.bottom}` });
    add(svg, "text", { x: X(chart.mark[0]), y: box.top - 4 }, chart.mark[1]);
  }
  for (const s of series) drawSeries(svg, s, X, Y, box);
  followPointer(host, svg, X, Y);
}

function drawSeries(svg, s, X, Y, box) {
  const style = s.x.length === 1 && s.style !== "bars" ? "dots" : s.style ?? "line";
  const bar = (x, from, to) => {
    const [low, high] = [x - barWidth(s) * 0.42, x + barWidth(s) * 0.42].map(X);
    return `M${Math.max(low, box.left)} ${from}V${to}H${Math.min(high, box.right)}V${from}z`;
  };
  const tallest = extent(s.y)[1] || 1, band = (box.bottom - box.top) * 0.3;
  const step = {
    dots: (x, y) => `M${X(x)} ${Y(y)}h0`,
    bars: (x, y) => bar(x, Y(0), Y(y)),
    density: (x, y) => bar(x, box.bottom, box.bottom - (y && Math.max(1.5, (band * y) / tallest))),
  }[style] ?? ((x, y, i) => `${i ? "L" : "M"}${X(x)} ${Y(y)}`);
  const d = s.x.map((x, i) => step(x, s.y[i], i)).join("");
  const path = add(svg, "path", { class: `series ${style} ${colourOf(s)}`, d });
  if (s.colour >= COLOURS) path.style.strokeDasharray = DASHES[Math.floor(s.colour / COLOURS) % DASHES.length];
}

// Shows the values nearest to the pointer or finger.
function followPointer(host, svg, X, Y) {
  const { chart } = host, layer = add(svg, "g"), tip = add(host, "div", { class: "tip" });
  const followed = chart.series.filter((s) => !["faint", "guide", "density"].includes(s.style));
  const clear = () => [layer, tip].forEach((node) => node.replaceChildren());
  svg.onpointerleave = (event) => event.pointerType === "touch" || clear();
  svg.onpointermove = svg.onpointerdown = (event) => {
    const frame = svg.getBoundingClientRect(), x = event.clientX - frame.left, y = event.clientY - frame.top;
    const nearest = followed.map((s) => {
      const distances = s.x.map((v, i) => Math.hypot(X(v) - x, s.style === "dots" ? Y(s.y[i]) - y : 0));
      const distance = extent(distances)[0];
      return { s, distance, i: distances.indexOf(distance) };
    });
    const closest = nearest.reduce((a, b) => (b.distance < a.distance ? b : a));
    clear();
    add(tip, "b", {}, `${chart.x.label} ${format(closest.s.x[closest.i], chart.x)}`);
    for (const { s, i } of nearest.filter((n) => n.distance <= closest.distance + 12)) {
      add(layer, "circle", { class: colourOf(s), cx: X(s.x[i]), cy: Y(s.y[i]), r: 4 });
      const row = add(tip, "div");
      add(row, "i", { class: colourOf(s) });
      row.append(`${s.name || chart.y.label}  ${format(s.y[i], chart.y)}`);
    }
    const left = x > frame.width / 2 ? x - tip.offsetWidth - 14 : x + 14;
    tip.style.left = `${Math.max(0, Math.min(left, frame.width - tip.offsetWidth))}px`;
  };
}
