
// The searchable list of features, and the curves of the one that is picked.
const LISTED = 200, CURVES_AT_ONCE = 7;

function startPicker(root) {
  const { names, importance, spans, classes, points, curves } = dataOf(root);
  const bytes = atob(curves), lowered = names.map((name) => name.toLowerCase());
  const [search, list, heading, select, plot] =
    ["input", ".features", "h4", "select", ".chart"].map((query) => root.querySelector(query));
  let picked = 0;

  // A feature has a row for its density and then one for each class, of 16-bit fractions.
  const row = (index) => Array.from({ length: points }, (_, point) => {
    const at = 2 * ((picked * (classes.length + 1) + index) * points + point);
    return (((bytes.charCodeAt(at) | (bytes.charCodeAt(at + 1) << 8)) << 16) >> 16) / 32767;
  });

  function show() {
    const [low, high, size] = spans[picked], density = row(0);
    const x = density.map((_, point) => low + ((high - low) * point) / (points - 1));
    const mean = (values) => values.reduce((sum, value, point) => sum + value * density[point], 0);
    let series = classes.map((name, colour) => {
      const y = row(colour + 1).map((value) => value * size), centre = mean(y);
      return { name, colour, x, y, varies: mean(y.map((value) => Math.abs(value - centre))) };
    });
    if (select.selectedIndex > 0) series = [series[select.selectedIndex - 1]];
    if (classes.length > COLOURS) {
      series = series.sort((a, b) => b.varies - a.varies).slice(0, CURVES_AT_ONCE)
        .map((curve, colour) => ({ ...curve, colour }));
    }
    heading.textContent = names[picked];
    for (const button of list.children) button.setAttribute("aria-pressed", +button.value === picked);
    drawChart(plot, {
      x: { label: "filtered value" },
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
      button.onclick = () => { picked = index; show(); };
    }
    if (!found.length) add(list, "p", { class: "note" }, "No feature has that in its name.");
    if (found.length > LISTED) add(list, "p", { class: "note" }, `Search for the other ${format(found.length - LISTED)}.`);
    picked = found[0] ?? picked;
    list.scrollTop = 0;
    show();
  }

  add(select, "option", {}, classes.length > COLOURS ? "Classes that it moves most" : "All classes");
  for (const name of classes) add(select, "option", {}, name);
  select.hidden = classes.length === 1;
  select.onchange = show;
  search.oninput = filter;
  filter();
}
