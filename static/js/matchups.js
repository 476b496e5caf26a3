// The chart of ratings, over the iterations that the matrix shows.

import { followFilters, get } from "./plots.js";
import { drawRatings } from "./ratings-chart.js";

const figure = document.getElementById("ratings");

followFilters(async () => {
  const rated = await get(figure.dataset.url + location.search);
  await drawRatings(figure, { ...rated, ...JSON.parse(document.getElementById("marks").textContent) }, location.search);
});
