// The run page: whenever the status says that the run has changed, bring what is in view up to date.

import { Chart } from "./chart.js";
import { coalesced, get } from "./plots.js";

const MAX_FOUND = 60;
const source = document.getElementById("charts").dataset;
const searchBox = document.getElementById("metric-search");
const search = searchBox.querySelector("input");

const chosen = { grid: document.getElementById("chosen-charts"), charts: new Map() };
const pipeline = { grid: document.getElementById("pipeline-charts"), charts: new Map() };
const found = { grid: document.getElementById("found-charts"), charts: new Map() };
const allCharts = () => [chosen, pipeline, found].flatMap((group) => [...group.charts.values()]);
let catalog = { panels: [], metrics: [], modules: [] };

const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      const chart = allCharts().find((candidate) => candidate.element === target);
      if (chart) chart.inView = isIntersecting;
    }
    drawStale();
  },
  { rootMargin: "150px" },
);

/** Charts that are already there stay as they are, with their zoom. */
function arrange({ grid, charts }, panels) {
  for (const [title, chart] of charts) {
    if (panels.some((panel) => panel.title === title)) continue;
    watcher.unobserve(chart.element);
    chart.remove();
    charts.delete(title);
  }
  panels.forEach((panel, index) => {
    if (!charts.has(panel.title)) {
      const chart = new Chart(panel);
      charts.set(panel.title, chart);
      grid.insertBefore(chart.element, grid.children[index] ?? null);
      watcher.observe(chart.element);
    }
    charts.get(panel.title).panel = panel;
  });
}

function showSearch() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const matches = catalog.metrics.filter((name) => words.every((word) => name.toLowerCase().includes(word)));
  const shown = words.length ? matches.slice(0, MAX_FOUND) : [];
  let count = `${matches.length} of ${catalog.metrics.length} match`;
  if (!words.length) count = `${catalog.metrics.length} metrics`;
  else if (!matches.length) count = "No metric matches";
  else if (matches.length > MAX_FOUND) count += `; showing ${MAX_FOUND}`;
  document.getElementById("metric-count").textContent = count;
  arrange(found, shown.map((name) => ({ title: name, note: "", lines: [{ metric: name, label: "" }] })));
}

const drawStale = coalesced(async () => {
  const due = allCharts().filter((chart) => chart.inView && chart.stale);
  if (!due.length) return;
  const panels = due.map((chart) => chart.panel);
  const names = [...new Set(panels.flatMap((panel) => panel.lines.map((line) => line.metric)))];
  const requests = [];
  // In groups, to stay under the server's limit on the length of a URL.
  for (let start = 0; start < names.length; start += 16) {
    const query = new URLSearchParams(names.slice(start, start + 16).map((name) => ["metric", name]));
    requests.push(get(`${source.series}?run=${source.run}&superseded=true&${query}`));
  }
  due.forEach((chart) => (chart.stale = false));
  try {
    const wantsDots = panels.some((panel) => panel.dots);
    const [dots, ...replies] = await Promise.all([wantsDots ? get(source.dots) : null, ...requests]);
    const series = new Map(replies.flatMap((reply) => reply.series).map((series) => [series.metric, series]));
    for (const [index, chart] of due.entries()) {
      if (chart.element.isConnected) await chart.draw(panels[index], series, dots, catalog);
    }
  } catch (error) {
    due.forEach((chart) => (chart.stale = true));
    throw error;
  }
});

function redraw() {
  allCharts().forEach((chart) => (chart.stale = true));
  return drawStale();
}

const refreshCharts = coalesced(async () => {
  catalog = await get(source.panels);
  const hasMetrics = catalog.metrics.length > 0;
  searchBox.hidden = !hasMetrics;
  document.getElementById("no-episodes").hidden = !hasMetrics || catalog.metrics.includes("return_mean");
  arrange(chosen, catalog.panels);
  arrange(pipeline, catalog.pipeline);
  showSearch();
  await redraw();
});

document.body.addEventListener("run-changed", refreshCharts);

search.addEventListener("input", () => {
  const url = new URL(location);
  if (search.value) url.searchParams.set("q", search.value);
  else url.searchParams.delete("q");
  history.replaceState(null, "", url);
  showSearch();
});

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
refreshCharts();
