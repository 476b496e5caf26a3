// A run's Charts tab: shows the layout for this run, makes the changes that are asked for, and follows the run.

import { editChart } from "./chart-form.js";
import { arrange, redraw } from "./grids.js";
import { changeLayout, currentLayout, layoutEvents } from "./layout-store.js";
import { defaultsOf, entriesOf, panelOf, withColumns, withMove, withValues } from "./layout.js";
import { showMetrics } from "./metric-groups.js";
import { coalesced, get } from "./plots.js";

const NEWS_MS = 6000;
const byId = (id) => document.getElementById(id);
const [charts, search, xAxis, smoothing, news] = ["charts", "metric-search", "x-axis", "smoothing", "layout-news"]
  .map(byId);

/** The run's metrics and its default charts, once they have come. */
let logged = null;
let defaults = null;
/** The layout's entries for this run, and the panels that are shown of them. */
let entries = [];
let shown = [];

function show() {
  const layout = currentLayout();
  if (!layout || !logged) return;
  const describe = (entry) => panelOf(entry, layout, defaults, logged);
  entries = entriesOf(layout, defaults);
  const panels = entries.map(describe);
  shown = withColumns(panels.filter((panel) => panel.lines.length && !panel.removed));
  const searched = search.value.trim();

  byId("charts-loading").hidden = true;
  byId("no-metrics").hidden = logged.size > 0;
  byId("charts-toolbar").hidden = byId("all-metrics").hidden = !logged.size;
  byId("arranged").hidden = Boolean(searched && logged.size);
  byId("no-episodes").hidden = !logged.size || logged.has("return_mean");
  byId("pinned").hidden = !shown.some((panel) => panel.pinned);
  arrange(byId("arranged"), shown, (panel) => byId(`${panel.section}-charts`));
  showLacking(
    logged.size ? panels.filter((panel) => panel.lacking.length && !panel.lines.length && !panel.removed) : [],
  );
  showRemoved(panels.filter((panel) => panel.removed && panel.lines.length));

  const pinned = new Set(shown.filter((panel) => panel.pinned).map((panel) => panel.key));
  showMetrics([...logged], searched, (name) => {
    const panel = panelOf({ key: name, metrics: [name] }, layout, new Map(), logged);
    return { ...panel, pinned: pinned.has(name) };
  });
  xAxis.value = layout.x;
  smoothing.value = layout.smooth;
  smoothing.nextElementSibling.value = layout.smooth.toLocaleString("en-US", { minimumFractionDigits: 2 });
}

function button(text, action, className = "") {
  return Object.assign(document.createElement("button"), { textContent: text, onclick: action, className });
}

/** Fills a holder only if its text would change, so that a button in it keeps the focus. */
function fill(holder, parts) {
  const textOf = (part) => part.textContent ?? part;
  if (holder.textContent !== parts.map(textOf).join("")) holder.replaceChildren(...parts);
  holder.hidden = !parts.length;
}

function showLacking(panels) {
  const parts = panels.flatMap((panel) => [` ${panel.title} (`, button("remove", () => remove(panel), "link"), ")."]);
  fill(byId("lacking"), parts.length ? ["The layout has charts for which this run has no metric:", ...parts] : []);
}

function showRemoved(panels) {
  const restore = (panel) => button(`Put back ${panel.title}`, () => set(panel, { removed: false }));
  fill(byId("removed-charts"), panels.map(restore));
}

let newsTimer;
function announce(text, undo) {
  news.replaceChildren(text, ...(undo ? [button("Undo", undo, "link")] : []));
  clearTimeout(newsTimer);
  newsTimer = setTimeout(() => news.querySelector(":focus-visible") || news.replaceChildren(), NEWS_MS);
}

const set = ({ key }, values) => changeLayout({ panels: withValues(entries, key, values) });
const elementOf = ({ key }) => [...byId("arranged").querySelectorAll(".panel")].find((at) => at.dataset.key === key);

/** A default chart stays in the layout, marked, or it would come back as one that the layout has never seen. */
function remove(panel) {
  const before = entries;
  if (panel.isDefault) set(panel, { removed: true, pinned: false });
  else changeLayout({ panels: entries.filter((entry) => entry.key !== panel.key) });
  announce(`Removed ${panel.title}.`, () => {
    changeLayout({ panels: before });
    announce(`Put back ${panel.title}.`);
  });
  news.querySelector("button").focus({ preventScroll: true });
}

/** Returns what a browsed metric's entry needs for it to be shown. */
function including({ key, lines: [{ metric }] }) {
  const metrics = entries.find((entry) => entry.key === key)?.metrics ?? [];
  return { removed: false, metrics: [...new Set([...metrics, metric])] };
}

function step(panel, by) {
  const section = shown.filter((other) => other.section === panel.section);
  const place = section.findIndex((other) => other.key === panel.key) + by;
  if (!section[place]) return;
  changeLayout({ panels: withMove(entries, panel.key, section[place].key, by > 0) });
  elementOf(panel).scrollIntoView({ block: "nearest" });
  announce(`${panel.title} is number ${place + 1} of ${section.length}.`);
}

const ACTIONS = {
  pin({ panel }, isBrowsed) {
    set(panel, { ...(isBrowsed && including(panel)), pinned: !panel.pinned });
    announce(`${panel.pinned ? "Unpinned" : "Pinned"} ${panel.title}.`);
  },
  add({ panel }) {
    set(panel, including(panel));
    announce(`Added ${panel.title} to the charts.`);
  },
  edit: ({ panel }) => editChart(panel, logged, (values) => set(panel, values)),
  remove: ({ panel }) => remove(panel),
  earlier: ({ panel }) => step(panel, -1),
  later: ({ panel }) => step(panel, 1),
  drop: ({ panel, otherKey, isAfter }) => changeLayout({ panels: withMove(entries, panel.key, otherKey, isAfter) }),
  resize: ({ panel, size }) => set(panel, size),
};
for (const [name, action] of Object.entries(ACTIONS)) {
  charts.addEventListener(`panel-${name}`, ({ detail, target }) => action(detail, !target.closest("#arranged")));
}

function setSearch(text) {
  search.value = text;
  history.replaceState(null, "", text ? `?${new URLSearchParams({ q: text })}` : location.pathname);
  show();
}

byId("add-chart").addEventListener("click", () =>
  editChart(null, logged, (values) => {
    const entry = { key: `chart-${Math.random().toString(36).slice(2, 10)}` };
    changeLayout({ panels: withValues([entry, ...entries], entry.key, { ...values, width: 3 }) });
    setSearch("");
    elementOf(entry).scrollIntoView({ block: "nearest" });
  }));
search.addEventListener("input", () => setSearch(search.value));
xAxis.addEventListener("change", () => changeLayout({ x: xAxis.value }));
smoothing.addEventListener("input", () => changeLayout({ smooth: Number(smoothing.value) }));
layoutEvents.addEventListener("change", () => {
  news.replaceChildren(); // Its Undo would take back this change too.
  show();
});
layoutEvents.addEventListener("saved", () => announce(`Saved for ${charts.dataset.scope}.`));

const refresh = coalesced(async () => {
  const catalog = await get(charts.dataset.panels);
  [logged, defaults] = [new Set(catalog.metrics), defaultsOf(catalog)];
  show();
  await redraw(catalog);
});

document.body.addEventListener("run-changed", refresh);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => redraw());
refresh();
