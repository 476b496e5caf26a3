// Marks on a run's chart where its settings were changed: a line, and a label that tells more on hover.

import { asText, css, marksWithin } from "./plots.js";

const MAX_LABELS = 3;

function labelOf({ changes }) {
  return changes.length > 1 ? `${changes[0].name} +${changes.length - 1}` : changes[0].name;
}

/** Adds the marks that lie among `steps` to a layout. Returns whether there are any. */
export function markChanges(look, marks, steps) {
  const shown = marksWithin(marks, steps).sort((a, b) => a.env_steps - b.env_steps);
  const middle = steps.reduce((sum, step) => sum + step, 0) / steps.length;
  look.annotations ??= [];
  shown.forEach((mark, index) => {
    const { env_steps: x, iteration, changes } = mark;
    const line = { color: css("muted"), width: 1.5, dash: "dashdot" };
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
      hovertext: [`From iteration ${iteration}`, ...changes.map(({ text }) => asText(text))].join("<br>"),
    });
  });
  return shown.length > 0;
}
