// The chart of ratings, over the iterations that the matrix shows.

import { reportLink } from "./add-to-report.js";
import { followFilters, get } from "./plots.js";
import { drawRatings } from "./ratings-chart.js";

const figure = document.getElementById("ratings");
const shown = () => [...new URLSearchParams(location.search), ["run", figure.dataset.run]];
figure.querySelector(".heading").append(reportLink("ratings", shown));

followFilters(async () => {
  const rated = await get(figure.dataset.url + location.search);
  await drawRatings(figure, { ...rated, ...JSON.parse(document.getElementById("marks").textContent) }, location.search);
});
