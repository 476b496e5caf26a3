// Parallel coordinates over a sweep's leaderboard. Plotly's own kind needs WebGL, so these are lines.

import { asText, CONFIG, css, layout } from "./plots.js";

const figure = document.getElementById("coordinates");
const plot = figure.querySelector(".plot");
const brushes = new Map();
let drawn = "";

async function draw() {
  const text = document.getElementById("places").textContent;
  const { ids, labels, axes } = JSON.parse(text);
  const isKept = (at) =>
    [...brushes].every(([axis, [low, high]]) => low <= axes[axis].places[at] && axes[axis].places[at] <= high);
  for (const row of document.querySelectorAll("#leaderboard tbody tr")) {
    row.hidden = !isKept(ids.indexOf(Number(row.dataset.number)));
  }
  figure.hidden = !ids.length || axes.length < 2;
  const state = `${text}${[...brushes]}${css("card")}`;
  if (figure.hidden || state === drawn) return;
  const isNew = !drawn;
  drawn = state;
  const lines = ids.map((_, at) => ({
    x: axes.map((_, place) => place),
    y: axes.map((axis) => axis.places[at]),
    mode: "lines+markers",
    line: { color: css(at ? "c0" : "c1"), width: at ? 1.5 : 3 },
    opacity: isKept(at) ? 1 - (0.6 * at) / ids.length : 0.08,
    hovertemplate: `${asText(labels[at])}<extra></extra>`,
  }));
  const frame = layout(false);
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
    ...frame,
    uirevision: state,
    dragmode: "select",
    selectdirection: "d",
    selections: [],
    xaxis: {
      ...frame.xaxis,
      title: null,
      zeroline: false,
      gridcolor: css("input-line"),
      range: [-0.3, axes.length - 0.7],
      tickvals: axes.map((_, place) => place),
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
        xshift: x ? 6 : -6,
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
  plot.on("plotly_doubleclick", () => (brushes.clear(), draw()));
}

document.body.addEventListener("htmx:afterSettle", draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
draw();
