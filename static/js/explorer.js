// The episode explorer's charts. They follow the filters, and a region of the dots sets them.

import { asText, colourAt, CONFIG, css, followFilters, get, layout, lineTrace, marksWithin } from "./plots.js";

const form = document.getElementById("filters");
const explorer = document.getElementById("explorer");
const plotOf = (id) => document.querySelector(`#${id} .plot`);
const say = (id, text) => (document.querySelector(`#${id} figcaption p`).textContent = text);
const shades = () => [[0, css("accent-wash")], [1, css("accent")]];
const BAR = { thickness: 8, tickformat: ".0%", outlinewidth: 0, xpad: 4 };
let drawnFor = null;

/** A zoom is kept while the run goes on, and dropped when the filters change. */
const framed = (hasLegend, pool, steps) => ({ ...layout(hasLegend, marksWithin(pool, steps)), uirevision: drawnFor });

function drawDots({ dots, stride, modules, pool }) {
  const groups = Map.groupBy(dots, (dot) => dot[4]);
  const place = (key) => (typeof key === "string" ? modules.indexOf(key) : Number(key));
  const traces = [...groups].sort(([a], [b]) => place(a) - place(b)).map(([key, some]) => ({
    name: typeof key === "string" ? asText(key) : key ? "evaluation" : "training",
    mode: "markers",
    x: some.map((dot) => dot[2]),
    y: some.map((dot) => dot[3]),
    customdata: some.map((dot) => dot.slice(0, 2)),
    marker: { color: colourAt(place(key)), size: 5, opacity: dots.length > 300 ? 0.4 : 0.8 },
    hovertemplate: "episode %{customdata[1]:,}<br>%{y:.4~g}",
  }));
  say(
    "dots",
    `${
      stride > 1 ? `1 episode in ${stride.toLocaleString("en")}. ` : ""
    }Drag over a region to list its episodes, or click a dot to open one.`,
  );
  const frame = {
    ...framed(traces.length > 1, pool, dots.map((dot) => dot[2])),
    dragmode: "select",
    selectdirection: "d",
  };
  return Plotly.react(plotOf("dots"), traces, frame, {
    ...CONFIG,
    modeBarButtons: [["select2d", ...CONFIG.modeBarButtons[0]]],
  });
}

function drawDensity({ density, subjects, pool }) {
  say(
    "density",
    `${
      subjects.length ? `Of ${subjects.slice(0, 4).join(", ")}. ` : ""
    }The share of each column’s dots at each level. Line: their median.`,
  );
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
    colorscale: shades(),
    colorbar: BAR,
    hoverongaps: false,
    hovertemplate: "%{z:.1%} near %{y:.4~g}<extra></extra>",
  };
  return Plotly.react(
    plotOf("density"),
    [cells, lineTrace("median", middles, medians, css("text"))],
    framed(false, pool, x),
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
    z: pairings.map((each) => each.shares),
    customdata: pairings.map((each) => each.episodes),
    zmin: 0,
    zmax: 1,
    ygap: 2,
    colorscale: shades(),
    colorbar: BAR,
    hoverongaps: false,
    hovertemplate: "%{y}<br>%{customdata:,} episodes, %{z:.0%}<extra></extra>",
  };
  say(
    "pairings",
    `The share of episodes in which a module played an agent.${
      leftOut ? ` The ${leftOut} rarest pairings are left out.` : ""
    }`,
  );
  const frame = framed(false, pool, x);
  return Plotly.react(plot, [cells], {
    ...frame,
    yaxis: { ...frame.yaxis, type: "category", autorange: "reversed", dtick: 1, showgrid: false },
  }, CONFIG);
}

function drawLines({ x, lines, modules, pool }) {
  const kind = form.elements.lines.value;
  const place = (name, index) => (kind === "agent" ? index : modules.indexOf(name));
  const traces = (lines[kind] ?? []).map(([name, y], index) => lineTrace(name, x, y, colourAt(place(name, index))));
  say("lines", "Then the mean over the episodes in which it played.");
  return Plotly.react(plotOf("lines"), traces, framed(true, pool, x), CONFIG);
}

function select({ range } = {}) {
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
let counted = {};
followFilters(async () => {
  const element = document.getElementById("count");
  const url = element?.dataset.url;
  if (!url) return;
  element.textContent = counted.url === url ? counted.count.toLocaleString("en") : "counting…";
  counted = { url, ...(await get(`${url}&cursor=${counted.cursor ?? ""}`)) };
  element.textContent = counted.count.toLocaleString("en");
});

followFilters(async () => {
  if (!("any" in document.getElementById("found").dataset)) return;
  if (explorer.hidden) return location.reload(); // The filters' choices come with the first episodes.
  const query = new URLSearchParams(location.search);
  query.delete("after");
  query.set("y", form.elements.y.value);
  const found = await get(`${explorer.dataset.url}?${query}`);
  const isFirst = drawnFor === null;
  drawnFor = `${query}`;
  await drawDots(found);
  await drawDensity(found);
  if (found.pairings) await Promise.all([drawPairings(found), drawLines(found)]);
  if (isFirst) {
    plotOf("dots").on("plotly_selected", select);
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
