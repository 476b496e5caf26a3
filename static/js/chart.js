// One Plotly chart of a run: lines over env steps, with single episodes as dots beneath them.

import { markChanges } from "./marks.js";
import { colourAt, CONFIG, css, layout, lineTrace, markerSizes, marksWithin } from "./plots.js";

function dotTrace(episodes, field, name, colour) {
  return {
    uid: name.replace(" ", "-"),
    name,
    mode: "markers",
    x: episodes.map((episode) => episode.x),
    y: episodes.map((episode) => episode[field]),
    customdata: episodes.map((episode) => episode.number),
    marker: { color: colour, size: 4, opacity: 0.3 },
    hovertemplate: `episode %{customdata:,}<br>${field} %{y:.4~g}<extra></extra>`,
  };
}

/** The caption gives the source. The label lies below the line, which may be at the chart's top. */
function publishedLine({ value }) {
  return {
    type: "line",
    xref: "paper",
    x0: 0,
    x1: 1,
    y0: value,
    y1: value,
    line: { color: css("muted"), width: 1.5, dash: "dash" },
    label: {
      text: `published: ${value}`,
      textposition: "start",
      xanchor: "left",
      yanchor: "top",
      padding: 3,
    },
  };
}

function baselineTrace(label, { x, y }) {
  const trace = lineTrace(label, x, y, css("muted"));
  return { ...trace, uid: "baseline", line: { ...trace.line, width: 1 } };
}

export class Chart {
  constructor(panel) {
    this.panel = panel;
    this.element = document.createElement("figure");
    this.element.className = `card chart${panel.dots || panel.is_large ? " large" : ""}`;
    this.element.innerHTML = '<figcaption><h3></h3><p></p></figcaption><div class="plot"></div>';
    this.element.dataset.title = panel.title;
    this.element.querySelector("h3").textContent = panel.title.replaceAll("/", "/\u200b");
    this.plot = this.element.querySelector(".plot");
    this.inView = false;
    this.stale = true;
  }

  /** `series` maps a metric's name to its x and y. */
  draw(panel, series, dots, { modules, pool, changes = [] }) {
    const { lines, dots: field, note, published } = panel;
    const traces = [];
    const notes = [note];
    if (field) {
      const evaluated = dots.episodes.filter((episode) => episode.evaluation);
      const trained = dots.episodes.filter((episode) => !episode.evaluation);
      traces.push(dotTrace(trained, field, "episodes", css("c0")));
      if (evaluated.length) traces.push(dotTrace(evaluated, field, "evaluation episodes", css("c1")));
      notes.push(
        dots.stride > 1 ? `Dots: 1 episode in ${dots.stride}, and the best and worst.` : "Dots: every episode.",
      );
    }
    for (const { metric, label } of lines.filter((line) => line.is_baseline)) {
      traces.push(baselineTrace(label, series.get(metric)));
    }
    lines.filter((line) => !line.is_baseline).forEach((line, index) => {
      const { x, y, superseded } = series.get(line.metric);
      const colour = colourAt(line.module ? modules.indexOf(line.module) : index);
      if (y.includes(null)) notes.push("Gaps: NaN or infinity.");
      superseded.forEach((branch, number) => {
        notes.push("Dotted: superseded by a resume.");
        // It is drawn from the point at which it left the line.
        const branchStart = x.findLastIndex((step) => step < branch.x[0]);
        if (branchStart >= 0) branch = { x: [x[branchStart], ...branch.x], y: [y[branchStart], ...branch.y] };
        traces.push({
          ...branch,
          uid: `superseded-${index}-${number}`,
          mode: "lines+markers",
          line: { color: colour, width: 2, dash: "dot" },
          marker: { size: markerSizes(branch.y), line: { width: 0 } },
          opacity: 0.7,
          showlegend: false,
          hovertemplate: "%{y:.4~g} at %{x:,} steps<extra>superseded</extra>",
        });
      });
      traces.push({ ...lineTrace(line.label, x, y, colour), uid: `line-${index}` });
    });
    if (published) {
      const { value, env_steps: steps, source } = published;
      notes.push(`Dashed: ${value} within ${steps.toLocaleString("en-US")} env steps, ${source}.`);
    }
    const hasLegend = lines.length > 1 || panel.names_lines || lines.some((line) => line.module);
    this.plot.classList.toggle("crowded", lines.length > 4);
    const marks = marksWithin(pool, traces.flatMap((trace) => trace.x));
    const look = layout(hasLegend, marks);
    if (published) look.shapes.push(publishedLine(published));
    const isMarked = markChanges(look, changes, traces.flatMap((trace) => trace.x));
    if (isMarked && field) notes.push("Dash-dot: a change.");
    this.element.querySelector("figcaption p").textContent = [...new Set(notes)].join(" ").trim();
    return Plotly.react(this.plot, traces, look, CONFIG);
  }

  remove() {
    Plotly.purge(this.plot);
    this.element.remove();
  }
}
