// The comparison's charts: one for each metric, onZoom together. The URL holds all of the view.

import { offerDownload } from "./figures.js";
import { markChanges } from "./marks.js";
import { asText, colourAt, CONFIG, followFilters, get, layout, lineTrace } from "./plots.js";

const AXES = { env_steps: "env steps", iteration: "iteration", wall_time: "seconds" };
const MAX_LEGEND_ENTRIES = 12;
const MAX_TOTAL_POINTS = 60000;
const RUNS_PER_REQUEST = 200;
const DASHES = ["solid", "dash", "dot", "dashdot"];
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

const hover = (name, more = "") => `%{y:.4~g} at %{x:,.6~r}${more}<extra>${asText(name)}</extra>`;

/** Fetches in batches, to stay under the server's limit on the length of a URL. */
async function fetchSeries(query, runs) {
  const requests = [];
  for (let start = 0; start < runs.length; start += RUNS_PER_REQUEST) {
    const ids = runs.slice(start, start + RUNS_PER_REQUEST).map((run) => ["run", run.id]);
    requests.push(get(`${grid.dataset.series}?${query}&${new URLSearchParams(ids)}`));
  }
  return (await Promise.all(requests)).flatMap((reply) => reply.series);
}

async function runTraces({ runs, x, smooth }, metric) {
  const points = Math.max(200, Math.min(1000, Math.floor(MAX_TOTAL_POINTS / runs.length)));
  const query = new URLSearchParams([["metric", metric], ["x", x], ["smooth", smooth], ["points", points]]);
  for (const name of ["x_min", "x_max"]) if (field(name)) query.set(name, field(name));
  const all = await fetchSeries(query, runs);
  const widest = Math.max(...all.map((series) => series.x.at(-1) - series.x[0] || 0));
  return all.flatMap((series, index) => {
    if (!series.x.length) return [];
    const label = `${runs[index].id} ${runs[index].name}`;
    const line = {
      ...lineTrace(label, series.x, series.smoothed ?? series.y, colourAt(index)),
      hovertemplate: hover(label),
      legendgroup: `${index}`,
    };
    line.meta = { label, columns: { value: series.y, ...(series.smoothed && { smoothed: series.smoothed }) } };
    if (runs.length > MAX_LEGEND_ENTRIES) line.line.width = 1;
    if (series.x.at(-1) - series.x[0] < widest / 100) {
      // Beside a far longer run, its line would be less than a pixel.
      line.mode = "lines+markers";
      line.marker.size = series.x.map((_, index) => (index === series.x.length - 1 ? 6 : 0));
    }
    const raw = {
      x: series.x,
      y: series.y,
      mode: "lines",
      line: { color: colourAt(index), width: 1 },
      opacity: 0.25,
      hoverinfo: "skip",
      showlegend: false,
      legendgroup: `${index}`,
    };
    return series.smoothed ? [raw, line] : [line];
  });
}

/** Returns a legend entry such as "lr=0.01 on CartPole-v1, 3 to 5 seeds, 1 failed". */
function bandLabel({ group, env, seeds, failed }, hasSeveralEnvs) {
  const fewest = Math.min(...seeds.filter(Boolean));
  const most = Math.max(...seeds);
  const name = hasSeveralEnvs ? `${group} on ${env}` : group;
  const count = fewest < most ? `${fewest} to ${most}` : most;
  const label = `${name}, ${count} ${most > 1 ? "seeds" : "seed"}`;
  return failed ? `${label}, ${failed} failed` : label;
}

/** Returns one closed shape for each stretch that has an interval, which takes at least two seeds. */
function intervalOutline({ x, low, high }) {
  const outline = { x: [], y: [] };
  let start = 0;
  while (start < x.length) {
    let end = start;
    while (end < x.length && low[end] !== null) end++;
    if (end > start) {
      outline.x.push(...x.slice(start, end), ...x.slice(start, end).reverse(), null);
      outline.y.push(...high.slice(start, end), ...low.slice(start, end).reverse(), null);
    }
    start = end + 1;
  }
  return outline;
}

function bandTraces(bands, groups) {
  const envs = [...new Set(bands.map((band) => band.env))];
  return bands.flatMap((band, index) => {
    const { group, env, x, centre, low, high, seeds } = band;
    if (!x.length) return [];
    const colour = colourAt(groups.indexOf(group));
    const label = bandLabel(band, envs.length > 1);
    const line = {
      ...lineTrace(label, x, centre, colour),
      customdata: seeds,
      hovertemplate: hover(group, "<br>%{customdata} seeds"),
      legendgroup: `${index}`,
      meta: { label: `${group} on ${env}`, legend: label, columns: { centre, low, high, seeds } },
    };
    // Dashes tell the environments apart, or else the groups that share one of the eight colours.
    const style = envs.length > 1 ? envs.indexOf(env) : Math.floor(groups.indexOf(group) / 8);
    line.line.dash = DASHES[style % DASHES.length];
    const interval = {
      ...intervalOutline(band),
      mode: "none",
      fill: "toself",
      fillcolor: colour,
      opacity: 0.18,
      hoverinfo: "skip",
      showlegend: false,
      legendgroup: `${index}`,
    };
    return [interval, line];
  });
}

function chartFor(metric) {
  const chart = document.createElement("figure");
  chart.className = "card chart large";
  chart.innerHTML =
    '<figcaption><h3></h3><button class="link">Download</button><p></p></figcaption><div class="plot"></div>';
  chart.dataset.metric = chart.querySelector("h3").textContent = metric;
  chart.querySelector("button").onclick = () => offerDownload(chart.querySelector(".plot"), metric);
  return chart;
}

function onZoom(change) {
  if (!("xaxis.range[0]" in change || "xaxis.autorange" in change)) return;
  form.elements.x_min.value = change["xaxis.range[0]"] ?? "";
  form.elements.x_max.value = change["xaxis.range[1]"] ?? "";
  form.requestSubmit();
}

function captionFor(traces, { groups, centre }, isFirst) {
  const lines = traces.filter((trace) => trace.meta);
  if (!lines.length) return "None of these runs has this metric.";
  const values = lines.flatMap((trace) => trace.y);
  const notes = [];
  if (groups.length) {
    const average = centre === "iqm" ? "interquartile mean" : "mean";
    notes.push(`The ${average} of the seeds that reach each step, with a 95% interval.`);
    if (isFirst) {
      notes.push("A failed seed continues at the worst value seen. One that reached its goal keeps its last value.");
    }
  } else if (values.includes(null)) {
    notes.push("Gaps: NaN or infinity.");
  }
  if (field("scale") && values.some((y) => y !== null && y <= 0)) notes.push("A log axis hides values of 0 or less.");
  return notes.join(" ");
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
  const tracesOf = (metric) => {
    if (!bands) return runTraces(view, metric);
    return bandTraces(bands.filter((band) => band.metric === metric), view.groups);
  };
  const tracesByMetric = await Promise.all(metrics.map(tracesOf));
  if (JSON.stringify([...grid.children].map((chart) => chart.dataset.metric)) !== JSON.stringify(metrics)) {
    grid.querySelectorAll(".plot").forEach((plot) => Plotly.purge(plot));
    grid.replaceChildren(...metrics.map(chartFor));
  }
  for (const [index, traces] of tracesByMetric.entries()) {
    const chart = grid.children[index];
    const chartLayout = layout(traces.filter((trace) => trace.meta).length <= MAX_LEGEND_ENTRIES);
    const plot = chart.querySelector(".plot");
    const range = field("x_min") && field("x_max") ? [field("x_min"), field("x_max")].map(Number) : null;
    Object.assign(
      chartLayout.xaxis,
      { title: { text: AXES[view.x], standoff: 6 } },
      range ? { range } : { autorange: true },
    );
    chartLayout.yaxis.type = field("scale") || "linear";
    chartLayout.uirevision = `${filledFields()}`;
    chartLayout.legend.tracegroupgap = 0;
    const isMarked = markChanges(chartLayout, view.changes, traces.flatMap(({ x, meta }) => (meta ? x : [])), view.x);
    const marked = isMarked ? " Upright dash-dot: a change to a run." : "";
    chart.querySelector("p").textContent = (captionFor(traces, view, index === 0) + marked).trim();
    const isNew = !plot.data;
    await Plotly.react(plot, traces, chartLayout, { ...CONFIG, modeBarButtons: [["zoom2d", "pan2d", "autoScale2d"]] });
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
