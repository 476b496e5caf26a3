// The editor's search: across all sections, by name, former name and, failing those, help text.

import { form } from "./draft.js";

const search = document.getElementById("setting-search");
const items = [...form.querySelectorAll("[data-field]")];
const folds = [...form.querySelectorAll("section details.more")];
let openBefore = null;

const names = (item) =>
  `${item.dataset.field} ${item.dataset.formerly ?? ""} ${item.closest("section").dataset.formerly ?? ""}`
    .toLowerCase();
const namesAndHelp = (item) => `${names(item)} ${item.querySelector(".help, td")?.textContent.toLowerCase()}`;

function filter() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const matching = (text) => items.filter((item) => words.every((word) => text(item).includes(word)));
  const byName = matching(names);
  const found = new Set(byName.length ? byName : matching(namesAndHelp));
  for (const item of items) item.hidden = !found.has(item);
  for (const section of form.querySelectorAll(".sections section, .sections .group")) {
    section.hidden = !section.querySelector("[data-field]:not([hidden])");
  }
  document.getElementById("no-match").hidden = found.size > 0;
  form.classList.toggle("searching", words.length > 0);
  if (words.length) {
    openBefore ??= folds.filter((fold) => fold.open);
    for (const fold of folds) fold.open = true;
  } else if (openBefore) {
    for (const fold of folds) fold.open = openBefore.includes(fold) || fold.querySelector(".changed") !== null;
    openBefore = null;
  }
}

function showAll() {
  search.value = "";
  filter();
}

if (search) {
  search.addEventListener("input", filter);
  form.addEventListener("show-all", showAll);
  form.querySelector("nav").addEventListener("click", showAll);
}
