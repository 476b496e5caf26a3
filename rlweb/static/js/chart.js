// One Plotly chart of a run: lines over env steps, with single episodes as dots beneath them.

const CONFIG = {
  responsive: true,
  displaylogo: false,
  showSendToCloud: false,
  modeBarButtons: [["zoom2d", "pan2d", "autoScale2d", "toImage"]],
};

const css = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

// Plotly reads some HTML in names and hover text.
const asText = (text) => text.replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);

function layout(hasLegend) {
  const axis = { gridcolor: css("line"), zerolinecolor: css("line"), automargin: true };
  return {
    uirevision: "kept",
    margin: { l: 46, r: 12, t: 22, b: 36 },
    paper_bgcolor: css("card"),
    plot_bgcolor: css("card"),
    font: { family: "system-ui, sans-serif", size: 11, color: css("muted") },
    modebar: { bgcolor: css("card"), color: css("muted"), activecolor: css("accent") },
    showlegend: hasLegend,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    hovermode: "closest",
    xaxis: { ...axis, title: { text: "env steps", standoff: 6 }, rangemode: "tozero" },
    yaxis: { ...axis, exponentformat: "e", minexponent: 5 },
  };
}

// A point with a gap on both sides is part of no line segment, so it needs a marker to be seen.
const markerSizes = (y) => y.map((_, i) => ((y[i - 1] ?? null) === null && (y[i + 1] ?? null) === null ? 6 : 0));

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

export class Chart {
  constructor(panel) {
    this.panel = panel;
    this.element = document.createElement("figure");
    this.element.className = `card chart${panel.dots ? " large" : ""}`;
    this.element.innerHTML = '<figcaption><h3></h3><p></p></figcaption><div class="plot"></div>';
    this.element.dataset.title = panel.title;
    this.element.querySelector("h3").textContent = panel.title.replaceAll("/", "/\u200b");
    this.plot = this.element.querySelector(".plot");
    this.inView = false;
    this.stale = true;
  }

  /** `series` maps a metric's name to its x and y. */
  draw(panel, series, dots, modules) {
    const { lines, dots: field, note } = panel;
    const traces = [];
    const notes = [note];
    if (field) {
      const evaluated = dots.episodes.filter((episode) => episode.evaluation);
      const trained = dots.episodes.filter((episode) => !episode.evaluation);
      traces.push(dotTrace(trained, field, "episodes", css("c0")));
      if (evaluated.length) traces.push(dotTrace(evaluated, field, "evaluation episodes", css("c1")));
      notes.push(dots.stride > 1 ? `Dots: 1 episode in ${dots.stride}, and the best and worst.` : "Dots: every episode.");
    }
    lines.forEach((line, index) => {
      const { x, y, superseded } = series.get(line.metric);
      const colour = css(`c${(line.module ? modules.indexOf(line.module) : index) % 8}`);
      const name = asText(line.label);
      const sizes = markerSizes(y);
      if (y.includes(null)) notes.push("Gaps: NaN or infinity.");
      superseded.forEach((branch, number) => {
        notes.push("Dotted: superseded by a resume.");
        // It is drawn from the point at which it left the line.
        const parting = x.findLastIndex((each) => each < branch.x[0]);
        if (parting >= 0) branch = { x: [x[parting], ...branch.x], y: [y[parting], ...branch.y] };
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
      traces.push({
        uid: `line-${index}`,
        name,
        x,
        y,
        mode: sizes.some(Boolean) ? "lines+markers" : "lines",
        line: { color: colour, width: 2 },
        marker: { size: sizes, opacity: 1, line: { width: 0 } },
        hovertemplate: `%{y:.4~g} at %{x:,} steps<extra>${lines.length > 1 ? name : ""}</extra>`,
      });
    });
    this.element.querySelector("figcaption p").textContent = [...new Set(notes)].join(" ").trim();
    const hasLegend = lines.length > 1 || lines.some((line) => line.module);
    return Plotly.react(this.plot, traces, layout(hasLegend), CONFIG);
  }

  remove() {
    Plotly.purge(this.plot);
    this.element.remove();
  }
}
