// The modules' ratings over time, with their bands. It fetches nothing.

import { colourAt, CONFIG, layout, lineTrace, marksWithin } from "./plots.js";

export function drawRatings(figure, { ratings, anchor, modules, pool }, uirevision = "kept") {
  figure.hidden = !ratings.length;
  if (figure.hidden) return;
  const groups = [...Map.groupBy(ratings, (point) => point.module)];
  groups.sort(([a], [b]) => modules.indexOf(a) - modules.indexOf(b));
  const traces = groups.flatMap(([module, points]) => {
    const colour = colourAt(modules.indexOf(module));
    const x = points.map((point) => point.env_steps);
    const edge = (sign) => points.map((point) => point.rating + sign * 1.96 * point.error);
    const band = {
      x: [...x, ...x.toReversed()],
      y: [...edge(1), ...edge(-1).toReversed()],
      fill: "toself",
      fillcolor: colour,
      opacity: 0.12,
      mode: "none",
      hoverinfo: "skip",
      showlegend: false,
    };
    const line = lineTrace(module, x, points.map((point) => Math.round(point.rating)), colour);
    return [band, line].map((trace) => ({ ...trace, legendgroup: module }));
  });
  figure.querySelector("p").textContent = [
    "Bradley–Terry on the Elo scale, with 95% bands.",
    `${anchor ?? "The mean"} is 1,000, and 400 more is odds of 10 to 1.`,
    "A module that does not learn has one rating throughout.",
  ].join(" ");
  const chartLayout = layout(true, marksWithin(pool, ratings.map((point) => point.env_steps)));
  return Plotly.react(figure.querySelector(".plot"), traces, { ...chartLayout, uirevision }, CONFIG);
}
