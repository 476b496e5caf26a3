// The comparison's charts: one for each metric, zoomed together. The URL holds all of the view.

import { reportLink } from "./add-to-report.js";
import { drawComparison, emptyChart } from "./comparison-chart.js";
import { offerDownload } from "./figures.js";
import { followFilters, get } from "./plots.js";

const MAX_TOTAL_POINTS = 60000;
const RUNS_PER_REQUEST = 200;
const form = document.getElementById("filters");
const grid = document.getElementById("compared");
const field = (name) => form.elements[name].value;
const filledFields = () => new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
const RUN_PARAMETERS = ["run", "q", "state", "project", "archived", "with_archived"];
const BAND_PARAMETERS = [...RUN_PARAMETERS, "metric", "x", "smooth", "group", "centre", "better", "x_min", "x_max"];

/** Returns the named fields of the form as a query, without deleted runs, which the API would refuse. */
function queryOf(names, { runs }) {
  const isGone = (id) => runs.length && !runs.some((run) => run.id === Number(id));
  return new URLSearchParams(
    [...filledFields()].filter(([name, value]) => names.includes(name) && !(name === "run" && isGone(value))),
  );
}

/** Fetches in batches, to stay under the server's limit on the length of a URL. */
async function fetchSeries(query, runs) {
  const requests = [];
  for (let start = 0; start < runs.length; start += RUNS_PER_REQUEST) {
    const ids = runs.slice(start, start + RUNS_PER_REQUEST).map((run) => ["run", run.id]);
    requests.push(get(`${grid.dataset.series}?${query}&${new URLSearchParams(ids)}`));
  }
  return (await Promise.all(requests)).flatMap((reply) => reply.series);
}

function seriesOf({ runs, x, smooth }, metric) {
  const points = Math.max(200, Math.min(1000, Math.floor(MAX_TOTAL_POINTS / runs.length)));
  const query = new URLSearchParams([["metric", metric], ["x", x], ["smooth", smooth], ["points", points]]);
  for (const name of ["x_min", "x_max"]) if (field(name)) query.set(name, field(name));
  return fetchSeries(query, runs);
}

function chartFor(metric) {
  const chart = emptyChart(metric);
  const download = Object.assign(document.createElement("button"), { className: "link", textContent: "Download" });
  download.onclick = () => offerDownload(chart.querySelector(".plot"), metric);
  chart.querySelector(".actions").append(
    reportLink("comparison", () => [...filledFields(), ["only", metric]]),
    download,
  );
  return chart;
}

function onZoom(change) {
  if (!("xaxis.range[0]" in change || "xaxis.autorange" in change)) return;
  form.elements.x_min.value = change["xaxis.range[0]"] ?? "";
  form.elements.x_max.value = change["xaxis.range[1]"] ?? "";
  form.requestSubmit();
}

async function draw() {
  const view = JSON.parse(document.getElementById("comparison").textContent);
  const metrics = view.runs.length ? view.metric : [];
  for (const link of document.querySelectorAll("[data-of]")) {
    link.href = link.dataset.of + queryOf(RUN_PARAMETERS, view);
  }
  const bands = view.groups.length
    ? (await get(`${grid.dataset.bands}?${queryOf(BAND_PARAMETERS, view)}`)).bands
    : null;
  const dataOf = async (metric) => (bands ? { bands } : { series: await seriesOf(view, metric) });
  const dataByMetric = await Promise.all(metrics.map(dataOf));
  if (JSON.stringify([...grid.children].map((chart) => chart.dataset.metric)) !== JSON.stringify(metrics)) {
    grid.querySelectorAll(".plot").forEach((plot) => Plotly.purge(plot));
    grid.replaceChildren(...metrics.map(chartFor));
  }
  const look = { scale: field("scale"), x_min: field("x_min"), x_max: field("x_max"), revision: `${filledFields()}` };
  for (const [index, data] of dataByMetric.entries()) {
    const chart = grid.children[index];
    const plot = chart.querySelector(".plot");
    const isNew = !plot.data;
    await drawComparison(chart, { ...view, ...look }, data);
    if (isNew) plot.on("plotly_relayout", onZoom);
  }
}

for (const name of ["x", "q"]) {
  form.elements[name]?.addEventListener("change", () => {
    const resets = name === "x" ? ["x_min", "x_max", "at"] : ["x_min", "x_max"];
    for (const reset of resets) if (form.elements[reset]) form.elements[reset].value = "";
  });
}
document.addEventListener("change", ({ target }) => target.closest("#verdict") && form.requestSubmit());
setInterval(() => {
  const isBusy = document.hidden || document.activeElement.matches("input, select") ||
    document.querySelector("dialog[open]");
  if ("live" in document.getElementById("found").dataset && !isBusy) form.requestSubmit();
}, 5000);
followFilters(draw);
