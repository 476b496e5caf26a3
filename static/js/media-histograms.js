// Draws histograms: all of a name's over time, and one iteration's as bars.

import { colourAt, CONFIG, css, get, layout } from "./plots.js";

let plotlyLoaded;

/** Plotly is large, so a page with only images never loads it. */
function loadPlotly(src) {
  return plotlyLoaded ??= new Promise((resolve, reject) => {
    const onerror = () => {
      plotlyLoaded = undefined;
      reject(new Error(`${src} could not be loaded`));
    };
    document.head.append(Object.assign(document.createElement("script"), { src, onload: resolve, onerror }));
  });
}

const figure = (number) => String(Number(number.toPrecision(4)));
const rankName = (rank) => ({ 0: "min", 50: "median", 100: "max" })[rank] ?? `p${rank}`;
const centres = (edges) => edges.slice(1).map((edge, bin) => (edge + edges[bin]) / 2);

function percentileLine(iterations, { rank, values }, colour, width) {
  return {
    name: rankName(rank),
    x: iterations,
    y: values,
    mode: iterations.length > 1 ? "lines" : "markers",
    line: { color: colour, width },
    hovertemplate: `%{y:.4~g} at iteration %{x:,}<extra>${rankName(rank)}</extra>`,
  };
}

function heatmap({ iterations, edges, shares }) {
  return {
    type: "heatmap",
    x: iterations,
    y: edges,
    z: shares,
    transpose: true,
    zmin: 0,
    showscale: false,
    colorscale: [[0, css("card")], [0.02, css("accent-wash")], [1, colourAt(0)]],
    hovertemplate: "%{z:.1%} near %{y:.4~g} at iteration %{x:,}<extra></extra>",
  };
}

/** A column for each iteration, darker where more of its values lie. Percentiles alone are lines. */
export async function drawHistory(plot, track, plotly, onPick) {
  const [history] = await Promise.all([get(`/media-tracks/${track}/history`), loadPlotly(plotly)]);
  const { iterations, percentiles, shares } = history;
  const medians = percentiles.filter(({ rank }) => rank === 50);
  const traces = shares.length
    ? [heatmap(history), ...medians.map((median) => percentileLine(iterations, median, colourAt(1), 1.5))]
    : percentiles.map((one, place) => percentileLine(iterations, one, colourAt(place), one.rank === 50 ? 2.5 : 1.5));
  const look = layout(true);
  look.xaxis.title.text = "iteration";
  if (iterations.at(-1) - iterations[0] < 8) look.xaxis.dtick = 1;
  plot.hidden = !iterations.length;
  const isNew = !plot.on;
  await Plotly.react(plot, traces, look, CONFIG);
  if (isNew) plot.on("plotly_click", ({ points }) => onPick(Math.round(points[0].x)));
}

function summaryOf({ counts, percentiles, mean, values, not_finite: notFinite }) {
  if (!counts.length) return percentiles.map(([rank, value]) => `${rankName(rank)} ${figure(value)}`);
  const total = counts.reduce((sum, count) => sum + count, 0);
  const ends = percentiles.filter(([rank]) => rank === 0 || rank === 100);
  return [
    Number.isInteger(total) && `${total.toLocaleString("en")} value${total === 1 ? "" : "s"}`,
    mean !== null && `mean ${figure(mean)}`,
    ...ends.map(([rank, value]) => `${rankName(rank)} ${figure(value)}`),
    notFinite && `${notFinite.toLocaleString("en")} not finite`,
    mean !== null && !values.length && "kept as bins",
  ].filter(Boolean);
}

export async function drawBars(view, { histogram, url }) {
  const { edges, counts } = histogram;
  if (!view.children.length) {
    const link = Object.assign(document.createElement("a"), { href: url, textContent: "JSON" });
    const summary = document.createElement("p");
    summary.append([...summaryOf(histogram), ""].join(" · "), link);
    if (counts.length) view.append(Object.assign(document.createElement("div"), { className: "media-bars" }));
    view.append(summary);
  }
  if (!counts.length) return;
  const bars = {
    type: "bar",
    x: centres(edges),
    y: counts,
    width: edges[0] < edges.at(-1) ? edges.slice(1).map((edge, bin) => 0.94 * (edge - edges[bin])) : undefined,
    marker: { color: colourAt(0) },
    hovertemplate: "%{y:,.4~g} near %{x:.4~g}<extra></extra>",
  };
  const look = layout(false);
  look.xaxis.title.text = "";
  look.margin = { ...look.margin, t: 4, b: 22 };
  await Plotly.react(view.firstChild, [bars], look, { ...CONFIG, displayModeBar: false });
}

/** Frees what Plotly holds for a view that is no longer shown. */
export function dropBars(view) {
  const plot = view.querySelector(".media-bars");
  if (plot) Plotly.purge(plot);
}
