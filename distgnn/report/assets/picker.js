
// The searchable list of features, and the curves of the one that is picked.
const LISTED = 200, CURVES_AT_ONCE = 7;

function startPicker(root) {
  const { names, importance, curves, classes, values } = dataOf(root);
  const bytes = atob(values), lowered = names.map((name) => name.toLowerCase());
  const [search, list, heading, choice, select, plot] =
    ["input", ".features", "h4", "[aria-label=Curve]", "[aria-label=Class]", ".chart"]
      .map((query) => root.querySelector(query));
  let picked = 0;

  // A curve has a row for its density and then one for each class, of 16-bit fractions.
  const row = ([start, points], index) => Array.from({ length: points }, (_, point) => {
    const at = 2 * (start + index * points + point);
    return (((bytes.charCodeAt(at) | (bytes.charCodeAt(at + 1) << 8)) << 16) >> 16) / 32767;
  });

  function seriesOf(curve) {
    const density = row(curve, 0), size = curve[2];
    const mean = (values) => values.reduce((sum, value, point) => sum + value * density[point], 0);
    return classes.map((name, colour) => {
      const y = row(curve, colour + 1).map((value) => value * size), centre = mean(y);
      return { name, colour, y, varies: mean(y.map((value) => Math.abs(value - centre))) };
    });
  }

  // A feature opens at the curve that varies most.
  function pick(index) {
    picked = index;
    const sizes = curves[picked].map((curve) => seriesOf(curve).reduce((sum, s) => sum + s.varies, 0));
    choice.replaceChildren();
    for (const curve of curves[picked]) add(choice, "option", {}, curve[3]);
    choice.selectedIndex = sizes.indexOf(extent(sizes)[1]);
    choice.hidden = sizes.length === 1;
    show();
  }

  function show() {
    const curve = curves[picked][choice.selectedIndex], [, points, , label, marks, dots] = curve;
    // Categories, dates and quantiles are spaced evenly, and the axis names their values.
    const named = dots || marks.length > 2, [low, high] = marks, density = row(curve, 0);
    const x = density.map((_, point) => (named ? point : low + ((high - low) * point) / (points - 1)));
    const labels = marks.map((mark) => (typeof mark === "string" ? mark : format(mark, null, 3)));
    let series = seriesOf(curve).map((one) => ({ ...one, x, style: dots ? "dots" : "line" }));
    if (select.selectedIndex > 0) series = [series[select.selectedIndex - 1]];
    if (classes.length > COLOURS) {
      series = series.sort((a, b) => b.varies - a.varies).slice(0, CURVES_AT_ONCE)
        .map((curve, colour) => ({ ...curve, colour }));
    }
    heading.textContent = names[picked];
    for (const button of list.children) button.setAttribute("aria-pressed", +button.value === picked);
    drawChart(plot, {
      x: named ? { label, kind: "whole", labels } : { label },
      y: { label: classes.length > 1 ? "added to the logit" : "added to the prediction" },
      series: [{ style: "density", x, y: density }, ...series],
    });
  }

  function filter() {
    const query = search.value.trim().toLowerCase();
    const found = [...names.keys()].filter((index) => lowered[index].includes(query));
    found.sort((a, b) => (lowered[b] === query) - (lowered[a] === query));
    list.replaceChildren();
    for (const index of found.slice(0, LISTED)) {
      const style = `--share:${importance[index] / (importance[0] || 1)}`;
      const button = add(list, "button", { value: index, title: names[index], style });
      add(button, "span", {}, names[index]);
      add(button, "small", {}, format(importance[index], null, 2));
      button.onclick = () => pick(index);
    }
    if (!found.length) add(list, "p", { class: "note" }, "No feature has that in its name.");
    if (found.length > LISTED) add(list, "p", { class: "note" }, `Search for the other ${format(found.length - LISTED)}.`);
    list.scrollTop = 0;
    pick(found[0] ?? picked);
  }

  add(select, "option", {}, classes.length > COLOURS ? "Classes that it moves most" : "All classes");
  for (const name of classes) add(select, "option", {}, name);
  select.hidden = classes.length === 1;
  select.onchange = choice.onchange = show;
  search.oninput = filter;
  filter();
}
