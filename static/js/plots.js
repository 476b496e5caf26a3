// What all charts share: their look, and the way that their data is fetched.

export const CONFIG = {
  responsive: true,
  displaylogo: false,
  showSendToCloud: false,
  modeBarButtons: [["zoom2d", "pan2d", "autoScale2d", "toImage"]],
};

export const css = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
export const colourAt = (place) => css(`c${Math.max(place, 0) % 8}`);

// Plotly reads some HTML in names and hover text.
export const asText = (text) => text.replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);

/** `pool` holds self-play's snapshots, each of which is marked. */
export function layout(hasLegend, pool = []) {
  const axis = {
    gridcolor: css("line"),
    zerolinecolor: css("line"),
    automargin: true,
    ticks: "",
    ticklabelstandoff: 6,
  };
  const labelled = Math.ceil(pool.length / 10);
  return {
    uirevision: "kept",
    margin: { l: 46, r: 12, t: 22, b: 36 },
    paper_bgcolor: css("card"),
    plot_bgcolor: css("card"),
    font: { family: "system-ui, sans-serif", size: 11, color: css("muted") },
    modebar: { bgcolor: css("card"), color: css("muted"), activecolor: css("accent") },
    showlegend: hasLegend,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", tracegroupgap: 0 },
    hovermode: "closest",
    xaxis: { ...axis, title: { text: "env steps", standoff: 6, font: { size: 11 } } },
    yaxis: { ...axis, exponentformat: "e", minexponent: 5 },
    shapes: pool.map(({ env_steps: x, module }, index) => ({
      type: "line",
      x0: x,
      x1: x,
      yref: "paper",
      y0: 0,
      y1: 1,
      line: { color: css("muted"), width: 1, dash: "dot" },
      opacity: 0.7,
      label: {
        text: index % labelled ? "" : module.split("_").at(-1),
        textposition: "start",
        textangle: 0,
        xanchor: "left",
        yanchor: "bottom",
        padding: 2,
        font: { size: 10 },
      },
    })),
  };
}

/** Those of the marks that lie within a chart's `steps` on this axis. The others would widen it. */
export function marksWithin(marks, steps, axis = "env_steps") {
  const [low, high] = steps.reduce(([a, b], x) => [Math.min(a, x), Math.max(b, x)], [Infinity, -Infinity]);
  return marks.filter((mark) => low <= mark[axis] && mark[axis] <= high);
}

// A point with a gap on both sides is part of no line segment, so it needs a marker to be seen.
export const markerSizes = (y) => y.map((_, i) => ((y[i - 1] ?? null) === null && (y[i + 1] ?? null) === null ? 6 : 0));

export function lineTrace(name, x, y, colour, hover = "%{x:,} steps") {
  const sizes = markerSizes(y);
  return {
    name: asText(name),
    x,
    y,
    mode: sizes.some(Boolean) ? "lines+markers" : "lines",
    line: { color: colour, width: 2 },
    marker: { size: sizes, opacity: 1, line: { width: 0 } },
    hovertemplate: `%{y:.4~g} at ${hover}<extra>${asText(name)}</extra>`,
  };
}

export async function get(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`${url} answered ${response.status}`);
  return response.json();
}

/** Runs `task` one call at a time. Calls that come meanwhile make one more; a failure is retried. */
export function coalesced(task) {
  let running = false;
  let wanted = false;
  return async function call() {
    wanted = true;
    if (running) return;
    running = true;
    try {
      while (wanted) {
        wanted = false;
        await task();
      }
    } catch (error) {
      console.warn(error);
      setTimeout(call, 3000);
    } finally {
      running = false;
    }
  };
}

/** For a page with `#filters` above `#found`: draws now, and whenever what was found is replaced. */
export function followFilters(draw) {
  const redraw = coalesced(async () => {
    if (!("refused" in document.getElementById("found").dataset)) await draw();
  });
  document.body.addEventListener("htmx:configRequest", ({ detail }) => {
    const sent = [...detail.formData];
    for (const [name] of sent) detail.formData.delete(name);
    for (const [name, value] of sent) if (value !== "") detail.formData.append(name, value);
  });
  document.body.addEventListener("htmx:afterSettle", ({ target }) => target.id === "found" && redraw());
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
  redraw();
}
