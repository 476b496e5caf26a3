// Parallel coordinates over a sweep's leaderboard. Plotly's own kind needs WebGL, so these are lines.

import { asText, CONFIG, css, layout } from "./plots.js";

const figure = document.getElementById("coordinates");
const plot = figure.querySelector(".plot");
const brushes = new Map();
let drawnState = "";

async function draw() {
  const text = document.getElementById("coordinates-data").textContent;
  const { ids, labels, axes } = JSON.parse(text);
  const isKept = (line) =>
    [...brushes].every(([axis, [low, high]]) => low <= axes[axis].places[line] && axes[axis].places[line] <= high);
  for (const row of document.querySelectorAll("#leaderboard tbody tr")) {
    row.hidden = !isKept(ids.indexOf(Number(row.dataset.number)));
  }
  figure.hidden = !ids.length || axes.length < 2;
  const state = `${text}${[...brushes]}${css("card")}`;
  if (figure.hidden || state === drawnState) return;
  const isNew = !drawnState;
  drawnState = state;
  const lines = ids.map((_, line) => ({
    x: axes.map((_, index) => index),
    y: axes.map((axis) => axis.places[line]),
    mode: "lines+markers",
    line: { color: css(line ? "c0" : "c1"), width: line ? 1.5 : 3 },
    opacity: isKept(line) ? 1 - (0.6 * line) / ids.length : 0.08,
    hovertemplate: `${asText(labels[line])}<extra></extra>`,
  }));
  const chartLayout = layout(false);
  const brush = ([axis, [y0, y1]]) => ({
    type: "rect",
    x0: axis - 0.02,
    x1: axis + 0.02,
    y0,
    y1,
    fillcolor: css("accent"),
    opacity: 0.3,
    line: { width: 0 },
  });
  await Plotly.react(plot, lines.reverse(), {
    ...chartLayout,
    uirevision: state,
    dragmode: "select",
    selectdirection: "d",
    selections: [],
    xaxis: {
      ...chartLayout.xaxis,
      title: null,
      zeroline: false,
      gridcolor: css("input-line"),
      range: [-0.3, axes.length - 0.7],
      tickvals: axes.map((_, index) => index),
      ticktext: axes.map((axis) => asText(axis.name)),
    },
    yaxis: { visible: false, range: [-0.06, 1.06] },
    shapes: [...brushes].map(brush),
    annotations: axes.flatMap(({ ticks }, x) =>
      ticks.map(([y, label]) => ({
        x,
        y,
        text: asText(label),
        showarrow: false,
        xanchor: x ? "left" : "right",
        xshift: x ? 9 : -9,
        bgcolor: css("card"),
      }))
    ),
  }, { ...CONFIG, displayModeBar: false });
  if (!isNew) return;
  plot.on("plotly_selected", ({ range } = {}) => {
    if (!range) return;
    for (let axis = Math.max(0, Math.ceil(range.x[0])); axis <= Math.min(range.x[1], axes.length - 1); axis++) {
      brushes.set(axis, range.y);
    }
    draw();
  });
  plot.on("plotly_doubleclick", () => {
    brushes.clear();
    draw();
  });
}

document.body.addEventListener("htmx:afterSettle", draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
draw();
