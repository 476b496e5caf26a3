// Marks on a chart where a run's settings were changed: a line, and a label that tells more on hover.

import { asText, colourAt, css, marksWithin } from "./plots.js";

const MAX_LABELS = 3;

function labelOf({ changes }) {
  return changes.length > 1 ? `${changes[0].name} +${changes.length - 1}` : changes[0].name;
}

/**
 * Adds the marks that lie among `steps` to a layout. Returns whether there are any.
 * Where runs are compared, a mark also has its `run`, and the `place` of that run's colour.
 */
export function markChanges(look, marks, steps, axis = "env_steps") {
  const shown = marksWithin(marks, steps, axis).sort((a, b) => a[axis] - b[axis]);
  const middle = steps.reduce((sum, step) => sum + step, 0) / steps.length;
  look.annotations ??= [];
  shown.forEach((mark, index) => {
    const { [axis]: x, iteration, changes, run, place } = mark;
    const since = run ? `Run ${run}, from iteration ${iteration}` : `From iteration ${iteration}`;
    const line = { color: run ? colourAt(place) : css("muted"), width: 1.5, dash: "dashdot" };
    look.shapes.push({ type: "line", name: "change", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line });
    look.annotations.push({
      x,
      y: 1,
      yref: "paper",
      yanchor: "top",
      yshift: -15 * (index % MAX_LABELS),
      xanchor: x > middle ? "right" : "left",
      showarrow: false,
      text: shown.length > MAX_LABELS ? "Δ" : asText(labelOf(mark)),
      font: { size: 10 },
      bgcolor: css("card"),
      opacity: 0.9,
      hovertext: [since, ...changes.map(({ text }) => asText(text))].join("<br>"),
    });
  });
  return shown.length > 0;
}
