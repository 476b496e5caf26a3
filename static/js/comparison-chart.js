// One metric of compared runs: a line for each run, or a band for each group. It fetches nothing.

import { markChanges } from "./marks.js";
import { asText, colourAt, CONFIG, layout, lineTrace } from "./plots.js";

const AXES = { env_steps: "env steps", iteration: "iteration", wall_time: "seconds" };
const MAX_LEGEND_ENTRIES = 12;
const DASHES = ["solid", "dash", "dot", "dashdot"];

const hover = (name, more = "") => `%{y:.4~g} at %{x:,.6~r}${more}<extra>${asText(name)}</extra>`;

function runTraces(all, runs) {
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

function captionFor(traces, { groups, centre, scale }, isFirst) {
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
  if (scale && values.some((y) => y !== null && y <= 0)) notes.push("A log axis hides values of 0 or less.");
  return notes.join(" ");
}

export function emptyChart(metric) {
  const chart = document.createElement("figure");
  chart.className = "card chart large";
  chart.innerHTML = '<figcaption><h3></h3><div class="actions"></div><p></p></figcaption><div class="plot"></div>';
  chart.dataset.metric = chart.querySelector("h3").textContent = metric;
  return chart;
}

/** Draws the chart's metric from `bands`, which may have other metrics too, or else from each run's `series`. */
export function drawComparison(chart, view, { series, bands }) {
  const { metric } = chart.dataset;
  const traces = bands
    ? bandTraces(bands.filter((band) => band.metric === metric), view.groups)
    : runTraces(series, view.runs);
  const look = layout(traces.filter((trace) => trace.meta).length <= MAX_LEGEND_ENTRIES);
  const range = [view.x_min, view.x_max].map(parseFloat);
  look.xaxis.title = { ...look.xaxis.title, text: AXES[view.x] };
  Object.assign(look.xaxis, range.some(Number.isNaN) ? { autorange: true } : { range });
  look.yaxis.type = view.scale || "linear";
  look.uirevision = view.revision ?? look.uirevision;
  look.legend.tracegroupgap = 0;
  const isMarked = markChanges(look, view.changes, traces.flatMap(({ x, meta }) => (meta ? x : [])), view.x);
  const marked = isMarked ? " Upright dash-dot: a change to a run." : "";
  chart.querySelector("p").textContent = (captionFor(traces, view, metric === view.metric[0]) + marked).trim();
  const config = { ...CONFIG, modeBarButtons: [["zoom2d", "pan2d", "autoScale2d"]] };
  return Plotly.react(chart.querySelector(".plot"), traces, look, config);
}
