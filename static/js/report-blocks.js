// Draws a report's blocks with the code of the pages that they come from: on its page, in its preview and in its file.

import { Chart } from "./chart.js";
import { drawComparison, emptyChart } from "./comparison-chart.js";
import { defaultsOf, panelOf } from "./layout.js";
import { Player } from "./player.js";
import { drawRatings } from "./ratings-chart.js";

/** What each block's element shows. Charts are kept from one drawing to the next, with their zoom. */
const states = new WeakMap();

const DRAWERS = {
  chart(element, { data: { entry, layout, panels, logged, series, dots, catalog } }, state) {
    const panel = panelOf(entry, layout, defaultsOf({ panels, pipeline: [] }), new Set(logged));
    state.chart ??= new Chart(panel);
    element.querySelector(".drawn").replaceChildren(state.chart.element);
    return state.chart.draw(panel, new Map(series.map((line) => [line.metric, line])), dots, catalog);
  },
  comparison(element, { data: { view, metrics, series, bands } }, state) {
    if (`${state.charts?.map((chart) => chart.dataset.metric)}` !== `${metrics}`) {
      state.charts = metrics.map(emptyChart);
    }
    element.querySelector(".drawn").replaceChildren(...state.charts);
    return Promise.all(state.charts.map((chart) => {
      const own = series?.filter((line) => line.metric === chart.dataset.metric);
      return drawComparison(chart, view, { series: own, bands });
    }));
  },
  media(element, { files }) {
    for (const item of element.querySelectorAll("[data-file]")) {
      item.onload = () => item.classList.toggle("coarse", item.naturalWidth < 200);
      if (item.getAttribute("src") !== files[item.dataset.file]) item.src = files[item.dataset.file];
    }
  },
  ratings: (element, { data }) => drawRatings(element.querySelector("figure"), data),
  replay(element, { files }, state) {
    const player = element.querySelector(".player");
    Object.assign(player.dataset, files);
    return state.player ??= Player.load(player);
  },
};

export function showFault(element, textContent) {
  states.delete(element);
  element.replaceChildren(Object.assign(document.createElement("p"), { className: "notice warning", textContent }));
}

/** Shows a figure as the server gives it. One with no `html` has that in its element already. */
export async function show(element, figure) {
  const state = states.get(element) ?? {};
  if (figure.html !== undefined && figure.html !== state.figure?.html) {
    element.innerHTML = figure.html;
    state.player = null;
  }
  states.set(element, Object.assign(state, { figure }));
  try {
    if (!figure.error) await DRAWERS[element.dataset.kind]?.(element, figure, state);
  } catch (error) {
    showFault(element, `This block cannot be drawn. ${error.message}`);
  }
  element.dataset.ready = "";
}

/** Frees what a block holds, before it leaves the page. */
export function release(element) {
  element.querySelectorAll(".plot").forEach((plot) => Plotly.purge(plot));
  states.get(element)?.player?.then((player) => player.seek(0));
}

function redraw() {
  for (const element of document.querySelectorAll(".block")) {
    if (states.has(element)) show(element, states.get(element).figure);
  }
}

const darkRules = [...document.styleSheets].flatMap((sheet) => [...sheet.cssRules])
  .filter((rule) => rule.media?.mediaText.includes("prefers-color-scheme: dark"))
  .map((rule) => [rule, rule.media.mediaText]);

/** A chart has its size and colours in it, so it is drawn again: as wide as a sheet of paper, and light. */
function drawForPaper(isPrinting) {
  document.documentElement.classList.toggle("printing", isPrinting);
  for (const [rule, media] of darkRules) rule.media.mediaText = isPrinting ? "not all" : media;
  redraw();
  for (const plot of document.querySelectorAll(".js-plotly-plot")) {
    Plotly.relayout(plot, { autosize: true, width: null, height: null });
  }
}

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
addEventListener("beforeprint", () => drawForPaper(true));
addEventListener("afterprint", () => drawForPaper(false));
