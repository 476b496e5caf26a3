// Each configuration's last score against what a run of it took.

import { asText, colourAt, CONFIG, css, layout } from "./plots.js";

const figure = document.getElementById("costs");
const choice = figure.querySelector("select");
let drawnState = "";

function traces({ env, labels, scores, amounts, fronts }, place) {
  const x = amounts[choice.value];
  const front = fronts[choice.value];
  const color = colourAt(place);
  return [{
    x: front.map((index) => x[index]),
    y: front.map((index) => scores[index]),
    mode: "lines",
    line: { color, width: 1.5, shape: "hv" },
    hoverinfo: "skip",
    showlegend: false,
  }, {
    name: asText(env),
    x,
    y: scores,
    text: labels.map(asText),
    mode: "markers",
    marker: { color, size: 9, symbol: x.map((_, index) => front.includes(index) ? "circle" : "circle-open") },
    hovertemplate: "%{text}<br>%{y:.4~g} for %{x:,.4~r}<extra></extra>",
  }];
}

function draw() {
  const text = document.getElementById("costs-data").textContent;
  const boards = JSON.parse(text);
  figure.hidden = !boards.length;
  const state = `${text}${choice.value}${css("card")}`;
  if (figure.hidden || state === drawnState) return;
  drawnState = state;
  for (const option of choice.options) {
    option.hidden = !boards.some(({ amounts }) => amounts[option.value].some(Boolean));
  }
  const look = layout(boards.length > 1);
  look.uirevision = choice.value;
  look.xaxis.title.text = `${choice.selectedOptions[0].text} for one run`;
  look.yaxis.title = { text: asText(`last ${boards[0].metric}`), standoff: 6 };
  Plotly.react(figure.querySelector(".plot"), boards.flatMap(traces), look, CONFIG);
}

choice.addEventListener("change", draw);
document.body.addEventListener("htmx:afterSettle", draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
draw();
