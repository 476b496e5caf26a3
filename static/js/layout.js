// What a layout means for one run. A layout is `{x, smooth, panels}`, as in `GET layout`. None is changed in place.

export const COLUMNS = 6;
export const DEFAULT_LAYOUT = { x: "env_steps", smooth: 0, panels: [] };

/** The run's default charts by title, which is their key in a layout. Two with one title become one. */
export function defaultsOf({ panels, pipeline }) {
  const defaults = new Map();
  for (const panel of [...panels, ...pipeline.map((chart) => ({ ...chart, home: "pipeline" }))]) {
    const lines = [...(defaults.get(panel.title)?.lines ?? []), ...panel.lines];
    defaults.set(panel.title, { ...panel, lines });
  }
  return defaults;
}

/** The layout's entries, and one for each default chart that it has never seen, after the one that it follows. */
export function entriesOf(layout, defaults) {
  const entries = [...layout.panels];
  let place = 0;
  for (const key of defaults.keys()) {
    const at = entries.findIndex((entry) => entry.key === key);
    if (at < 0) entries.splice(place++, 0, { key });
    else if (!entries[at].pinned) place = at + 1;
  }
  return entries;
}

/** Names the metrics without the leading and the trailing parts of the path that they all share. */
function shortNames(metrics) {
  const paths = metrics.map((metric) => metric.split("/"));
  const isShared = (at) => paths.every((path) => path.length > 1 && path.at(at) === paths[0].at(at));
  while (isShared(0)) paths.forEach((path) => path.shift());
  while (isShared(-1)) paths.forEach((path) => path.pop());
  return paths.map((path) => path.join("/"));
}

/** The title of a chart of these metrics, if it is given none. */
export function titleFor(metrics) {
  if (metrics.length < 2) return metrics[0] ?? "";
  const ends = [...new Set(metrics.map((metric) => metric.split("/").at(-1)))];
  return ends.slice(0, 3).join(", ") + (ends.length > 3 ? ` and ${ends.length - 3} more` : "");
}

/** What an entry draws for a run that has logged the set of metrics `logged`. It may have no lines. */
export function panelOf(entry, layout, defaults, logged) {
  const usual = defaults.get(entry.key) ?? { note: "", lines: [] };
  const added = [...new Set(entry.metrics)].filter((name) => !usual.lines.some((line) => line.metric === name));
  const lacking = added.filter((name) => !logged.has(name));
  let lines = [...usual.lines, ...added.map((metric) => ({ metric, label: "" }))];
  if (added.length && lines.length > 1) {
    const names = shortNames(lines.map((line) => line.metric));
    lines = lines.map((line, at) => ({ ...line, label: line.label || names[at] }));
  }
  const panel = { ...usual, ...entry, x: layout.x, smooth: layout.smooth, added, lacking };
  panel.title = entry.title ?? usual.title ?? (titleFor(added) || entry.key);
  panel.isDefault = defaults.has(entry.key);
  panel.names_lines ||= lines.length > 1;
  panel.lines = lines.filter((line) => logged.has(line.metric));
  if (lacking.length) panel.note = `${panel.note} Not logged by this run: ${lacking.join(", ")}.`;
  panel.home ??= "chosen";
  panel.section = entry.pinned ? "pinned" : panel.home;
  return panel;
}

/** Gives each panel its `columns`. Where a row would be left short, panels that no one has sized fill it. */
export function withColumns(panels) {
  const sized = panels.map((panel) => ({ ...panel, columns: panel.width ?? (panel.dots || panel.is_large ? 3 : 2) }));
  const free = (row) => COLUMNS - row.reduce((sum, panel) => sum + panel.columns, 0);
  for (const section of Map.groupBy(sized, (panel) => panel.section).values()) {
    const rows = [[]];
    for (const panel of section) {
      if (free(rows.at(-1)) < panel.columns) rows.push([]);
      rows.at(-1).push(panel);
    }
    for (const row of rows) {
      const small = row.filter((panel) => !panel.width && panel.columns === 2);
      if (small.length >= free(row)) small.slice(0, free(row)).forEach((panel) => panel.columns++);
    }
  }
  return sized;
}

/** Sets some of an entry's values, and drops those that are false. An entry that is not there comes last. */
export function withValues(entries, key, values) {
  const all = entries.some((entry) => entry.key === key) ? entries : [...entries, { key }];
  const changed = (entry) => Object.fromEntries(Object.entries({ ...entry, ...values }).filter(([, value]) => value));
  return all.map((entry) => (entry.key === key ? changed(entry) : entry));
}

/** Puts an entry before or after another. It is then pinned if the other is. */
export function withMove(entries, key, otherKey, isAfter) {
  const others = entries.filter((entry) => entry.key !== key);
  const at = others.findIndex((entry) => entry.key === otherKey);
  const moved = others.toSpliced(isAfter ? at + 1 : at, 0, entries.find((entry) => entry.key === key));
  return withValues(moved, key, { pinned: others[at].pinned });
}

const FIELDS = "x smooth panels key title metrics scale width height pinned removed".split(" ");

export const isSame = (layout, other) => JSON.stringify(layout, FIELDS) === JSON.stringify(other, FIELDS);
