// A chart for each setting that a Tune scheduler changes as the trials train.

import { asText, colourAt, CONFIG, css, layout } from "./plots.js";

const charts = document.getElementById("history-charts");
const plots = new Map();
let drawnState = "";

function plotFor(name) {
  if (!plots.has(name)) {
    const figure = document.getElementById("history-chart").content.firstElementChild.cloneNode(true);
    figure.querySelector("h3").textContent = name;
    charts.append(figure);
    plots.set(name, figure.querySelector(".plot"));
  }
  return plots.get(name);
}

function trace({ name, x, y, copied }, place) {
  return {
    name,
    x,
    y: y.map((value) => typeof value === "string" ? asText(value) : value),
    text: copied,
    mode: "lines+markers",
    line: { color: colourAt(place), width: 2, shape: "hv" },
    marker: { size: copied.map((source) => source ? 9 : 0), symbol: "diamond", opacity: 1, line: { width: 0 } },
    hovertemplate: `%{y} from %{x:,} steps<br>%{text}<extra>${name}</extra>`,
  };
}

function draw() {
  const text = document.getElementById("history-data").textContent;
  const state = `${text}${css("card")}`;
  if (state === drawnState) return;
  drawnState = state;
  const settings = JSON.parse(text);
  for (const { name } of settings) plotFor(name);
  for (const { name, scale, lines } of settings) {
    const chartLayout = layout(lines.length <= 8);
    const yaxis = { ...chartLayout.yaxis, type: scale, dtick: scale === "log" ? "D2" : null };
    Plotly.react(plotFor(name), lines.map(trace), { ...chartLayout, yaxis }, CONFIG);
  }
}

document.body.addEventListener("htmx:afterSettle", draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
draw();
