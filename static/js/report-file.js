// A downloaded report, whose figures are all in its file.

import { show } from "./report-blocks.js";

const figures = JSON.parse(document.getElementById("figures").textContent);
for (const element of document.querySelectorAll(".block")) show(element, figures[element.dataset.key]);
