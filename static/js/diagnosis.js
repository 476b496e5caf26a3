// The Diagnosis tab: draws each finding's evidence, with its sound range shaded.

import { markChanges } from "./marks.js";
import { coalesced, colourAt, CONFIG, css, get, layout, lineTrace } from "./plots.js";

const FAR = 20;
const DEPTH = 10_000;
const findings = document.getElementById("findings");
const { run, series: seriesUrl } = findings.dataset;
let opened = [];
let isPressed = false;

const changes = () => JSON.parse(document.getElementById("marks").textContent);
const boundOf = (text) => (text ? Number(text) : null);

/** A trace, and not a shape, so that an open end can stop where the points do. */
function band(x, low, high) {
  return {
    uid: "sound",
    x: [x[0], x.at(-1), x.at(-1), x[0]],
    y: [low, low, high, high],
    mode: "none",
    fill: "toself",
    fillcolor: css("good"),
    opacity: 0.18,
    hoverinfo: "skip",
  };
}

/** A logarithmic axis keeps the sound range in sight when the values lie far from it. */
function floorOfLogarithmicAxis(values, min, max) {
  const highest = Math.max(...values);
  if (max > 0 && min >= 0 && highest > FAR * max) return (min || max) / DEPTH;
  return max === null && min > 0 && highest >= 0 && highest < min / 2 ? min / DEPTH : null;
}

function drawEvidence(figure, { x, y }) {
  const [min, max] = [figure.dataset.min, figure.dataset.max].map(boundOf);
  const values = y.filter((value) => value !== null);
  const floor = floorOfLogarithmicAxis(values, min, max);
  const isLogarithmic = floor !== null;
  const drawn = isLogarithmic ? y.map((value) => (value === null ? null : Math.max(value, floor))) : y;
  const traces = [{
    ...lineTrace("", x, drawn, css("c0")),
    uid: "line",
    mode: "lines+markers",
    marker: { size: 4 },
    customdata: y,
    hovertemplate: "%{customdata:.4~g} at %{x:,} steps<extra></extra>",
  }];
  if (x.length && min !== null) {
    const [lowest, highest] = [Math.min(...values, min), Math.max(...values, min)];
    const top = isLogarithmic ? 100 * min : highest + (highest - lowest || Math.abs(highest)) / 4;
    traces.unshift(band(x, isLogarithmic ? Math.max(min, floor) : min, max ?? top));
  }
  const look = layout(false);
  markChanges(look, changes(), x);
  look.yaxis.type = isLogarithmic ? "log" : "linear";
  return Plotly.react(figure.querySelector(".plot"), traces, look, CONFIG);
}

function drawAgainstParent(figure, [own, parent]) {
  const traces = [
    lineTrace(`parent, run ${parent.run}`, parent.x, parent.y, css("muted")),
    lineTrace("this run", own.x, own.y, colourAt(0)),
  ];
  const look = layout(true);
  markChanges(look, changes(), own.x);
  return Plotly.react(figure.querySelector(".plot"), traces, look, CONFIG);
}

const draw = coalesced(async () => {
  for (const figure of findings.querySelectorAll("figure:not(details:not([open]) *)")) {
    const { metric, parent } = figure.dataset;
    const query = new URLSearchParams([["metric", metric], ["run", run], ...(parent ? [["run", parent]] : [])]);
    const { series } = await get(`${seriesUrl}?${query}`);
    if (figure.isConnected) await (parent ? drawAgainstParent(figure, series) : drawEvidence(figure, series[0]));
  }
});

// A button that is replaced between press and release would lose the click.
findings.addEventListener("pointerdown", () => (isPressed = true));
for (const name of ["pointerup", "pointercancel"]) addEventListener(name, () => (isPressed = false));

findings.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (isPressed) detail.shouldSwap = false;
  opened = [...findings.querySelectorAll("details[open]")].map((details) => details.id);
});
findings.addEventListener("htmx:afterSwap", () => {
  for (const id of opened) document.getElementById(id)?.setAttribute("open", "");
  draw();
});
findings.addEventListener("toggle", draw, true);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
draw();
