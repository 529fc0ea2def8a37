// The page of `streamtree compare`: its chart, and a table that sorts by any score.

drawChart(byId("curves"), data.chart);

const sorters = document.querySelectorAll("thead button");
for (const button of sorters) {
  button.onclick = () => {
    const column = button.parentElement;
    const rank = (row) => Number(row.cells[column.cellIndex].dataset.rank);
    const body = document.querySelector("tbody");
    body.append(...[...body.rows].sort((a, b) => rank(a) - rank(b)));
    for (const other of sorters) other.parentElement.ariaSort = null;
    column.ariaSort = column.dataset.order;
  };
}
