// A report's page.

import { ask, loadBlocks } from "./report-loading.js";

const report = document.getElementById("report");

if (location.hash === "#saved") {
  sessionStorage.removeItem(report.dataset.draft);
  history.replaceState(null, "", location.pathname);
}
loadBlocks(report.querySelectorAll(".block"), (key) => ask(report.dataset.blocks + key));
