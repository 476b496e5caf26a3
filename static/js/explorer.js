// The episode explorer's charts. They follow the filters, and a region of the dots sets them.

import { asText, colourAt, CONFIG, css, followFilters, get, layout, lineTrace, marksWithin } from "./plots.js";

const form = document.getElementById("filters");
const explorer = document.getElementById("explorer");
const plotOf = (id) => document.querySelector(`#${id} .plot`);
const setCaption = (id, text) => (document.querySelector(`#${id} figcaption p`).textContent = text);
const colourScale = () => [[0, css("accent-wash")], [1, css("accent")]];
const COLOUR_BAR = {
  ticks: "outside",
  ticklen: 4,
  tickcolor: "transparent",
  thickness: 8,
  tickformat: ".0%",
  outlinewidth: 0,
  xpad: 4,
};
let drawnQuery = null;

/** Returns a chart's layout. A zoom is kept while the run goes on, and dropped when the filters change. */
function layoutFor(hasLegend, pool, steps) {
  return { ...layout(hasLegend, marksWithin(pool, steps)), uirevision: drawnQuery };
}

function drawDots({ dots, stride, modules, pool }) {
  // `group` is the name of a module, or else says whether the episode was played in evaluation.
  const points = dots.map(([id, number, x, y, group]) => ({ id, number, x, y, group }));
  const paletteIndex = (group) => (typeof group === "string" ? modules.indexOf(group) : Number(group));
  const nameOf = (group) => {
    if (typeof group === "string") return asText(group);
    return group ? "evaluation" : "training";
  };
  const groups = [...Map.groupBy(points, (point) => point.group)];
  groups.sort(([a], [b]) => paletteIndex(a) - paletteIndex(b));
  const traces = groups.map(([group, members]) => ({
    name: nameOf(group),
    mode: "markers",
    x: members.map((point) => point.x),
    y: members.map((point) => point.y),
    customdata: members.map((point) => [point.id, point.number]),
    marker: { color: colourAt(paletteIndex(group)), size: 5, opacity: dots.length > 300 ? 0.4 : 0.8 },
    hovertemplate: "episode %{customdata[1]:,}<br>%{y:.4~g}",
  }));
  const sampling = stride > 1 ? `1 episode in ${stride.toLocaleString("en")}. ` : "";
  setCaption("dots", `${sampling}Drag over a region to list its episodes, or click a dot to open one.`);
  const chartLayout = {
    ...layoutFor(traces.length > 1, pool, points.map((point) => point.x)),
    dragmode: "select",
    selectdirection: "d",
  };
  return Plotly.react(plotOf("dots"), traces, chartLayout, {
    ...CONFIG,
    modeBarButtons: [["select2d", ...CONFIG.modeBarButtons[0]]],
  });
}

function drawDensity({ density, subjects, pool }) {
  const scope = subjects.length ? `Of ${subjects.slice(0, 4).join(", ")}. ` : "";
  setCaption("density", `${scope}Each column is a histogram of that period’s episodes. Line: the median.`);
  if (!density) return Plotly.react(plotOf("density"), [], layout(false), CONFIG);
  const { x, y, shares, medians } = density;
  const middles = medians.map((_, index) => Math.round((x[index] + x[index + 1]) / 2));
  const cells = {
    type: "heatmap",
    x,
    y,
    z: shares,
    zmin: 0,
    zmax: Math.max(...shares.flat()),
    colorscale: colourScale(),
    colorbar: COLOUR_BAR,
    hoverongaps: false,
    hovertemplate: "%{z:.1%} near %{y:.4~g}<extra></extra>",
  };
  return Plotly.react(
    plotOf("density"),
    [cells, lineTrace("median", middles, medians, css("text"))],
    layoutFor(false, pool, x),
    CONFIG,
  );
}

function drawPairings({ x: ends, begins, pairings, pairings_left_out: leftOut, pool }) {
  const plot = plotOf("pairings");
  const x = [begins, ...ends];
  plot.style.height = `${Math.max(290, 70 + 14 * pairings.length)}px`;
  const cells = {
    type: "heatmap",
    x,
    y: pairings.map(({ agent, module }) => asText(`${agent} → ${module}`)),
    z: pairings.map((pairing) => pairing.shares),
    customdata: pairings.map((pairing) => pairing.episodes),
    zmin: 0,
    zmax: 1,
    ygap: 2,
    colorscale: colourScale(),
    colorbar: COLOUR_BAR,
    hoverongaps: false,
    hovertemplate: "%{y}<br>%{customdata:,} episodes, %{z:.0%}<extra></extra>",
  };
  const omission = leftOut ? ` The ${leftOut} rarest pairings are left out.` : "";
  setCaption("pairings", `The share of episodes in which a module controlled an agent.${omission}`);
  const chartLayout = layoutFor(false, pool, x);
  return Plotly.react(plot, [cells], {
    ...chartLayout,
    yaxis: { ...chartLayout.yaxis, type: "category", autorange: "reversed", dtick: 1, showgrid: false },
  }, CONFIG);
}

function drawLines({ x, lines, modules, pool }) {
  const kind = form.elements.lines.value;
  const paletteIndex = (name, index) => (kind === "agent" ? index : modules.indexOf(name));
  const traces = (lines[kind] ?? []).map(([name, y], index) =>
    lineTrace(name, x, y, colourAt(paletteIndex(name, index)))
  );
  setCaption("lines", "Averaged over the episodes in which the module or agent played.");
  return Plotly.react(plotOf("lines"), traces, layoutFor(true, pool, x), CONFIG);
}

function filterByRegion({ range } = {}) {
  if (!range) return;
  const [, figure, info] = form.elements.y.value.match(/^([a-z_]+)\/?(.*)$/s);
  const precise = (value) => Number(value.toPrecision(6));
  const [low, high] = range.y;
  const set = (name, value) => (form.elements[name].value = value);
  set("env_steps_min", Math.max(0, Math.ceil(range.x[0])));
  set("env_steps_max", Math.max(0, Math.ceil(range.x[1])));
  if (info) form.querySelector("select[name=info]").value = info;
  set(`${figure}_min`, figure === "length" ? Math.max(0, Math.ceil(low)) : precise(low));
  set(`${figure}_max`, figure === "length" ? Math.max(0, Math.ceil(low), Math.floor(high)) : precise(high));
  Plotly.relayout(plotOf("dots"), { selections: [] });
  form.requestSubmit();
}

/** The server reads only the episodes that are newer than the last count's cursor. */
let lastCount = {};
followFilters(async () => {
  const element = document.getElementById("count");
  const url = element?.dataset.url;
  if (!url) return;
  element.textContent = lastCount.url === url ? lastCount.count.toLocaleString("en") : "counting…";
  lastCount = { url, ...(await get(`${url}&cursor=${lastCount.cursor ?? ""}`)) };
  element.textContent = lastCount.count.toLocaleString("en");
});

followFilters(async () => {
  if (!("any" in document.getElementById("found").dataset)) return;
  if (explorer.hidden) return location.reload(); // The filters' choices come with the first episodes.
  const query = new URLSearchParams(location.search);
  query.delete("after");
  query.set("y", form.elements.y.value);
  const found = await get(`${explorer.dataset.url}?${query}`);
  const isFirst = drawnQuery === null;
  drawnQuery = `${query}`;
  await drawDots(found);
  await drawDensity(found);
  if (found.pairings) await Promise.all([drawPairings(found), drawLines(found)]);
  if (isFirst) {
    plotOf("dots").on("plotly_selected", filterByRegion);
    plotOf("dots").on("plotly_click", ({ points }) => location.assign(`/episodes/${points[0].customdata[0]}`));
  }
});

for (const choice of document.querySelectorAll("select[form=filters]")) {
  choice.addEventListener("change", () => form.requestSubmit());
}

document.addEventListener("click", (event) => {
  const { sort } = event.target.dataset;
  if (!sort) return;
  event.preventDefault();
  form.elements.sort.value = sort;
  form.requestSubmit();
});
