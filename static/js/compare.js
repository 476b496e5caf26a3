// The comparison's charts: one for each metric, zoomed together. The URL holds all of the view.

import { offerDownload } from "./figures.js";
import { asText, colourAt, CONFIG, followFilters, get, layout, lineTrace } from "./plots.js";

const AXES = { env_steps: "env steps", iteration: "iteration", wall_time: "seconds" };
const MOST_NAMED = 12;
const POINTS_IN_ALL = 60000;
const form = document.getElementById("filters");
const grid = document.getElementById("compared");
const field = (name) => form.elements[name].value;
const given = () => new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
const OF_RUNS = ["run", "q", "state", "project", "archived", "with_archived"];
const OF_BANDS = [...OF_RUNS, "metric", "x", "smooth", "group", "centre", "better", "x_min", "x_max"];

/** Returns those fields of the form as a query. REST refuses a run that is gone, so it is left out. */
function queryOf(names, { runs }) {
  const isGone = (id) => runs.length && !runs.some((run) => run.id === Number(id));
  return new URLSearchParams(
    [...given()].filter(([name, value]) => names.includes(name) && !(name === "run" && isGone(value))),
  );
}

const hover = (name, more = "") => `%{y:.4~g} at %{x:,.6~r}${more}<extra>${asText(name)}</extra>`;

async function runTraces({ runs, x, smooth }, metric) {
  const points = Math.max(200, Math.min(1000, Math.floor(POINTS_IN_ALL / runs.length)));
  const query = new URLSearchParams([["metric", metric], ["x", x], ["smooth", smooth], ["points", points]]);
  for (const name of ["x_min", "x_max"]) if (field(name)) query.set(name, field(name));
  // In groups, to stay under the server's limit on the length of a URL.
  const groups = Array.from({ length: Math.ceil(runs.length / 200) }, (_, at) => runs.slice(at * 200, at * 200 + 200));
  const replies = await Promise.all(
    groups.map((some) => get(`${grid.dataset.series}?${query}&${some.map((run) => `run=${run.id}`).join("&")}`)),
  );
  const all = replies.flatMap((reply) => reply.series);
  const widest = Math.max(...all.map((series) => series.x.at(-1) - series.x[0] || 0));
  return all.flatMap((series, place) => {
    if (!series.x.length) return [];
    const label = `${runs[place].id} ${runs[place].name}`;
    const line = {
      ...lineTrace(label, series.x, series.smoothed ?? series.y, colourAt(place)),
      hovertemplate: hover(label),
      legendgroup: `${place}`,
    };
    line.meta = { label, columns: { value: series.y, ...(series.smoothed && { smoothed: series.smoothed }) } };
    if (runs.length > MOST_NAMED) line.line.width = 1;
    if (series.x.at(-1) - series.x[0] < widest / 100) {
      // Beside a far longer run, its line would be less than a pixel.
      line.mode = "lines+markers";
      line.marker.size = series.x.map((_, index) => (index === series.x.length - 1 ? 6 : 0));
    }
    const raw = {
      x: series.x,
      y: series.y,
      mode: "lines",
      line: { color: colourAt(place), width: 1 },
      opacity: 0.25,
      hoverinfo: "skip",
      showlegend: false,
      legendgroup: `${place}`,
    };
    return series.smoothed ? [raw, line] : [line];
  });
}

function bandTraces(bands, groups) {
  const envs = [...new Set(bands.map((band) => band.env))];
  return bands.flatMap(({ group, env, x, centre, low, high, seeds, failed }, index) => {
    if (!x.length) return [];
    const colour = colourAt(groups.indexOf(group));
    const [fewest, most] = [Math.min(...seeds.filter(Boolean)), Math.max(...seeds)];
    const label = `${group}${envs.length > 1 ? ` on ${env}` : ""}, ${fewest < most ? `${fewest} to ` : ""}${most} seed${
      most > 1 ? "s" : ""
    }${failed ? `, ${failed} failed` : ""}`;
    const line = {
      ...lineTrace(label, x, centre, colour),
      customdata: seeds,
      hovertemplate: hover(group, "<br>%{customdata} seeds"),
      legendgroup: `${index}`,
    };
    line.line.dash = [
      "solid",
      "dash",
      "dot",
      "dashdot",
    ][(envs.length > 1 ? envs.indexOf(env) : Math.floor(groups.indexOf(group) / 8)) % 4];
    line.meta = { label: `${group} on ${env}`, legend: label, columns: { centre, low, high, seeds } };
    // One shape for each stretch that has an interval, which takes two seeds.
    const outline = { x: [], y: [] };
    for (let start = 0, end; start < x.length; start = end + 1) {
      for (end = start; end < x.length && low[end] !== null;) end++;
      if (end === start) continue;
      outline.x.push(...x.slice(start, end), ...x.slice(start, end).reverse(), null);
      outline.y.push(...high.slice(start, end), ...low.slice(start, end).reverse(), null);
    }
    return [{
      ...outline,
      mode: "none",
      fill: "toself",
      fillcolor: colour,
      opacity: 0.18,
      hoverinfo: "skip",
      showlegend: false,
      legendgroup: `${index}`,
    }, line];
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

function zoomed(change) {
  if (!("xaxis.range[0]" in change || "xaxis.autorange" in change)) return;
  form.elements.x_min.value = change["xaxis.range[0]"] ?? "";
  form.elements.x_max.value = change["xaxis.range[1]"] ?? "";
  form.requestSubmit();
}

function noteOn(traces, { groups, centre }, isFirst) {
  const lines = traces.filter((trace) => trace.meta);
  if (!lines.length) return "None of these runs has this metric.";
  const hidden = field("scale") && lines.some((trace) => trace.y.some((y) => y !== null && y <= 0));
  const across = `The ${
    centre === "iqm" ? "interquartile " : ""
  }mean of the seeds that reach each step, with a 95% interval.`;
  const carried = groups.length && isFirst &&
    "A seed that fails goes on at the worst value seen, and one that stops at its goal at its last.";
  const gaps = !groups.length && lines.some((trace) => trace.y.includes(null));
  return [
    groups.length && across,
    carried,
    gaps && "Gaps: NaN or infinity.",
    hidden && "A log axis hides values of 0 or less.",
  ].filter(Boolean).join(" ");
}

async function draw() {
  const view = JSON.parse(document.getElementById("comparison").textContent);
  const metrics = view.runs.length ? view.metric : [];
  for (const link of document.querySelectorAll("[data-of]")) link.href = link.dataset.of + queryOf(OF_RUNS, view);
  const bands = view.groups.length ? (await get(`${grid.dataset.bands}?${queryOf(OF_BANDS, view)}`)).bands : null;
  const all = await Promise.all(
    metrics.map((
      metric,
    ) => (bands ? bandTraces(bands.filter((band) => band.metric === metric), view.groups) : runTraces(view, metric))),
  );
  if (JSON.stringify([...grid.children].map((chart) => chart.dataset.metric)) !== JSON.stringify(metrics)) {
    grid.querySelectorAll(".plot").forEach((plot) => Plotly.purge(plot));
    grid.replaceChildren(...metrics.map(chartFor));
  }
  for (const [index, traces] of all.entries()) {
    const [chart, frame] = [grid.children[index], layout(traces.filter((trace) => trace.meta).length <= MOST_NAMED)];
    const plot = chart.querySelector(".plot");
    const range = field("x_min") && field("x_max") ? [field("x_min"), field("x_max")].map(Number) : null;
    Object.assign(frame.xaxis, { title: { text: AXES[view.x], standoff: 6 } }, range ? { range } : { autorange: true });
    frame.yaxis.type = field("scale") || "linear";
    frame.uirevision = `${given()}`;
    frame.legend.tracegroupgap = 0;
    chart.querySelector("p").textContent = noteOn(traces, view, index === 0);
    const isNew = !plot.data;
    await Plotly.react(plot, traces, frame, { ...CONFIG, modeBarButtons: [["zoom2d", "pan2d", "autoScale2d"]] });
    if (isNew) plot.on("plotly_relayout", zoomed);
  }
}

for (const name of ["x", "q"]) {
  form.elements[name]?.addEventListener("change", () => {
    const places = name === "x" ? ["x_min", "x_max", "at"] : ["x_min", "x_max"];
    for (const place of places) if (form.elements[place]) form.elements[place].value = "";
  });
}
document.addEventListener("change", ({ target }) => target.closest("#verdict") && form.requestSubmit());
setInterval(() => {
  const isBusy = document.hidden || document.activeElement.matches("input, select") ||
    document.querySelector("dialog[open]");
  if ("live" in document.getElementById("found").dataset && !isBusy) form.requestSubmit();
}, 5000);
followFilters(draw);
