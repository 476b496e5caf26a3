// A panel for each name that has media: of one run, or of several side by side.

import { Panel } from "./media-panel.js";

const grid = document.getElementById("media");
const filter = document.querySelector("#media-filter input");
const panels = new Map();

function applyFilter() {
  const wanted = filter.value.trim().toLowerCase();
  for (const panel of panels.values()) panel.figure.hidden = !panel.name.toLowerCase().includes(wanted);
  const isShown = [...panels.values()].some((panel) => !panel.figure.hidden);
  document.getElementById("no-match").hidden = isShown || !panels.size;
}

function update() {
  const listing = JSON.parse(document.getElementById("listing").textContent);
  const runIds = listing.runs.map((run) => run.id);
  const listed = new Map(listing.panels.map((panel) => [JSON.stringify([panel.kind, panel.name, runIds]), panel]));
  for (const [key, panel] of panels) {
    if (listed.has(key)) continue;
    panel.figure.remove();
    panels.delete(key);
  }
  [...listed].forEach(([key, described], place) => {
    if (!panels.has(key)) {
      panels.set(key, new Panel(described, listing.runs, grid.dataset));
      grid.insertBefore(panels.get(key).figure, grid.children[place] ?? null);
    }
    panels.get(key).update(described);
  });
  filter.parentElement.hidden = !panels.size;
  applyFilter();
}

filter.addEventListener("input", () => {
  const url = new URL(location);
  if (filter.value) url.searchParams.set("name", filter.value);
  else url.searchParams.delete("name");
  history.replaceState(null, "", url);
  applyFilter();
});
document.body.addEventListener("htmx:afterSettle", ({ target }) => target.id === "listed" && update());
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  for (const panel of panels.values()) panel.redraw();
});
update();
