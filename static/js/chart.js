// One Plotly chart of a run: lines over env steps, iterations or time, with single episodes as dots beneath them.

import { markChanges } from "./marks.js";
import { colourAt, CONFIG, css, layout, lineTrace, markerSizes, marksWithin } from "./plots.js";

const AXES = {
  env_steps: { title: "env steps", hover: "%{x:,} steps" },
  iteration: { title: "iteration", hover: "iteration %{x:,}" },
  wall_time: { title: "training time (s)", hover: "%{x:,.0f} s" },
};

/** Episodes and marks know only their env steps. Returns a function that gives the x for those, from the run's own. */
function placing({ x, y: steps }) {
  return (wanted) => {
    let [low, high] = [0, steps.length - 1];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (steps[middle] < wanted) low = middle + 1;
      else high = middle;
    }
    const [fromX, fromSteps] = low ? [x[low - 1], steps[low - 1]] : [0, 0];
    return fromX + (x[low] - fromX) * ((wanted - fromSteps) / (steps[low] - fromSteps || Infinity));
  };
}

function dotTrace(episodes, field, name, colour, place) {
  return {
    uid: name.replace(" ", "-"),
    name,
    mode: "markers",
    x: episodes.map((episode) => place(episode.x)),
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

function baselineTrace(label, { x, y }, hover) {
  const trace = lineTrace(label, x, y, css("muted"), hover);
  return { ...trace, uid: "baseline", line: { ...trace.line, width: 1 } };
}

export class Chart {
  constructor(panel) {
    this.panel = panel;
    this.element = document.createElement("figure");
    this.element.className = `card chart${panel.dots || panel.is_large ? " large" : ""}`;
    this.element.innerHTML = '<figcaption><h3></h3><p></p></figcaption><div class="plot"></div>';
    this.setTitle(panel.title);
    this.plot = this.element.querySelector(".plot");
    this.inView = false;
    this.stale = true;
  }

  setTitle(title) {
    if (this.element.dataset.title === title) return;
    this.element.dataset.title = title;
    this.element.querySelector("h3").textContent = title.replaceAll("/", "/\u200b");
  }

  /**
   * `series` maps a metric's name to what `GET series` gives for the panel's `x` and `smooth`.
   * On any axis but env steps, it must have the metric `env_steps` too.
   */
  draw(panel, series, dots, { modules, pool, changes = [] }) {
    const { lines, dots: field, note, published } = panel;
    const axis = panel.x ?? "env_steps";
    const { title, hover } = AXES[axis];
    const place = axis === "env_steps" ? (steps) => steps : placing(series.get("env_steps"));
    const placed = (marks) => marks.map((mark) => ({ ...mark, env_steps: place(mark.env_steps) }));
    const traces = [];
    const notes = [note];
    if (field) {
      const evaluated = dots.episodes.filter((episode) => episode.evaluation);
      const trained = dots.episodes.filter((episode) => !episode.evaluation);
      traces.push(dotTrace(trained, field, "episodes", css("c0"), place));
      if (evaluated.length) traces.push(dotTrace(evaluated, field, "evaluation episodes", css("c1"), place));
      notes.push(
        dots.stride > 1 ? `Dots: 1 episode in ${dots.stride}, and the best and worst.` : "Dots: every episode.",
      );
    }
    for (const { metric, label } of lines.filter((line) => line.is_baseline)) {
      traces.push(baselineTrace(label, series.get(metric), hover));
    }
    lines.filter((line) => !line.is_baseline).forEach((line, index) => {
      const { x, y, smoothed, superseded } = series.get(line.metric);
      // A line that was added to those of modules takes a colour that no module has.
      const offset = lines.some((other) => other.module) ? modules.length : 0;
      const colour = colourAt(line.module ? modules.indexOf(line.module) : offset + index);
      if (panel.scale === "log" && y.some((value) => value !== null && value <= 0)) {
        notes.push("The log scale leaves out values of 0 or less.");
      }
      if (y.includes(null)) notes.push("Gaps: NaN or infinity.");
      superseded.forEach((branch, number) => {
        notes.push("Dotted: superseded by a resume.");
        // It is drawn from the point at which it left the line.
        const branchStart = x.findLastIndex((step) => step < branch.x[0]);
        if (branchStart >= 0) branch = { x: [x[branchStart], ...branch.x], y: [y[branchStart], ...branch.y] };
        traces.push({
          x: branch.x,
          y: branch.y,
          uid: `superseded-${index}-${number}`,
          mode: "lines+markers",
          line: { color: colour, width: 2, dash: "dot" },
          marker: { size: markerSizes(branch.y), line: { width: 0 } },
          opacity: 0.7,
          showlegend: false,
          hovertemplate: `%{y:.4~g} at ${hover}<extra>superseded</extra>`,
        });
      });
      const trace = { ...lineTrace(line.label, x, y, colour, hover), uid: `line-${index}`, legendgroup: `${index}` };
      if (!smoothed) return traces.push(trace);
      const raw = { uid: `raw-${index}`, opacity: 0.25, showlegend: false, hoverinfo: "skip", hovertemplate: null };
      traces.push({ ...trace, ...raw, line: { ...trace.line, width: 1 } }, { ...trace, y: smoothed });
    });
    if (published) {
      const { value, env_steps: steps, source } = published;
      notes.push(`Dashed: ${value} within ${steps.toLocaleString("en-US")} env steps, ${source}.`);
    }
    const hasLegend = lines.length > 1 || panel.names_lines || lines.some((line) => line.module);
    this.plot.classList.toggle("crowded", lines.length > 4);
    const marks = marksWithin(placed(pool), traces.flatMap((trace) => trace.x));
    const look = layout(hasLegend, marks);
    look.xaxis.title.text = title;
    look.yaxis.type = panel.scale ?? "linear";
    look.uirevision = `${axis} ${look.yaxis.type}`; // A zoom would mean nothing on another axis.
    if (published) look.shapes.push(publishedLine(published));
    const isMarked = markChanges(look, placed(changes), traces.flatMap((trace) => trace.x));
    if (isMarked && field) notes.push("Dash-dot: a change.");
    this.element.querySelector("figcaption p").textContent = [...new Set(notes)].join(" ").trim();
    return Plotly.react(this.plot, traces, look, CONFIG);
  }

  remove() {
    Plotly.purge(this.plot);
    this.element.remove();
  }
}
