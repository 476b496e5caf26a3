// Grids of a run's panels. A panel is drawn when it is in view and out of date.

import { Panel } from "./panel.js";
import { coalesced, get } from "./plots.js";

const MAX_QUERY = 2500; // Characters of metrics' names in a request. The server limits the length of a URL.
const MAX_METRICS = 50;
const source = document.getElementById("charts").dataset;

/** Every panel on the page, by its element. */
const panels = new Map();
let catalog = null;

const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (panels.has(target)) panels.get(target).inView = isIntersecting;
    }
    drawStale();
  },
  { rootMargin: "150px" },
);

// Plotly follows only the window's size.
const sizes = new ResizeObserver((entries) => {
  for (const { target } of entries) if (target.data && target.offsetWidth) Plotly.Plots.resize(target);
});

/**
 * Makes the panels within `area` those that are described. `gridOf` gives the element that each belongs in.
 * One that is there already stays as it is, with its zoom and its focus.
 */
export function arrange(area, described, gridOf = () => area) {
  const focused = document.activeElement;
  const present = new Map([...area.querySelectorAll(".panel")].map((at) => [at.dataset.key, panels.get(at)]));
  const keys = new Set(described.map(({ key }) => key));
  for (const [key, panel] of present) {
    if (keys.has(key)) continue;
    watcher.unobserve(panel.element);
    sizes.unobserve(panel.plot);
    panels.delete(panel.element);
    panel.remove();
  }
  for (const [grid, inGrid] of Map.groupBy(described, gridOf)) {
    inGrid.forEach((description, index) => {
      const panel = present.get(description.key) ?? add(new Panel(description, area.id === "arranged"));
      panel.describe(description);
      if (grid.children[index] !== panel.element) grid.insertBefore(panel.element, grid.children[index] ?? null);
    });
  }
  if (focused !== document.activeElement && focused.isConnected) focused.focus({ preventScroll: true });
  drawStale();
}

function add(panel) {
  panels.set(panel.element, panel);
  watcher.observe(panel.element);
  sizes.observe(panel.plot);
  return panel;
}

async function fetchSeries(names, { x, smooth }) {
  const queries = [];
  for (const name of names) {
    const last = queries.at(-1);
    if (!last || last.size >= MAX_METRICS || `${last}`.length + encodeURIComponent(name).length > MAX_QUERY) {
      queries.push(new URLSearchParams({ run: source.run, superseded: true, x, smooth }));
    }
    queries.at(-1).append("metric", name);
  }
  const replies = await Promise.all(queries.map((query) => get(`${source.series}?${query}`)));
  return new Map(replies.flatMap((reply) => reply.series).map((series) => [series.metric, series]));
}

const drawStale = coalesced(async () => {
  await null; // Every grid is arranged first, so that all panels have the same axis.
  const due = [...panels.values()].filter((panel) => panel.inView && panel.stale);
  if (!due.length) return;
  const described = due.map(({ panel }) => panel);
  const names = new Set(described.flatMap(({ lines }) => lines.map((line) => line.metric)));
  if (described[0].x !== "env_steps") names.add("env_steps");
  due.forEach((panel) => (panel.stale = false));
  try {
    const wantsDots = described.some(({ dots }) => dots);
    const [series, dots] = await Promise.all([fetchSeries(names, described[0]), wantsDots ? get(source.dots) : null]);
    for (const [index, panel] of due.entries()) {
      if (panel.element.isConnected) await panel.draw(described[index], series, dots, catalog);
    }
  } catch (error) {
    due.forEach((panel) => (panel.stale = true));
    throw error;
  }
});

/** Takes the run's latest catalog, and draws every panel afresh. */
export function redraw(latest = catalog) {
  catalog = latest;
  panels.forEach((panel) => (panel.stale = true));
  return drawStale();
}
