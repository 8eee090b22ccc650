
function makeSortable(table) {
  const heads = [...table.tHead.rows[0].cells], body = table.tBodies[0];
  heads.forEach((head, column) => head.onclick = () => {
    const numeric = head.classList.contains("number"), order = head.getAttribute("aria-sort");
    const descending = order ? order === "ascending" : numeric;
    for (const other of heads) other.removeAttribute("aria-sort");
    head.setAttribute("aria-sort", descending ? "descending" : "ascending");
    const compare = (a, b) => numeric
      ? a.dataset.value - b.dataset.value
      : a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
    body.append(...[...body.rows].sort((a, b) => compare(a.cells[column], b.cells[column]) * (descending ? -1 : 1)));
  });
}

function drawAll() {
  for (const host of document.querySelectorAll(".chart")) drawChart(host, host.chart ?? dataOf(host));
}

document.querySelectorAll("table.sortable").forEach(makeSortable);
document.querySelectorAll(".picker").forEach(startPicker);
drawAll();
let drawnWidth = document.body.clientWidth;
new ResizeObserver(() => requestAnimationFrame(() => {
  if (drawnWidth !== document.body.clientWidth) drawAll();
  drawnWidth = document.body.clientWidth;
})).observe(document.body);
