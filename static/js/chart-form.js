// The dialog in which a chart's metrics, title and scale are chosen.

import { titleFor } from "./layout.js";
import { matching } from "./metric-groups.js";

const MAX_METRICS = 20;
const MAX_LISTED = 200;

const dialog = document.getElementById("chart-form");
const form = dialog.querySelector("form");
const fields = form.elements;
const list = form.querySelector(".choices");

/** The names to choose from, those that are chosen, and those that the chart has by default. */
let names, chosen, fixed, defaultTitle;

function showChoice() {
  const number = fixed.length + chosen.size;
  const unlisted = matching(names, fields.filter.value).length - MAX_LISTED;
  form.querySelector("[role=status]").textContent = [
    number ? `${number} chosen.` : "Choose one metric or several.",
    chosen.size >= MAX_METRICS ? `You can add at most ${MAX_METRICS}.` : "",
    unlisted > 0 ? `Filter to see ${unlisted} more.` : "",
  ].join(" ");
  fields.title.placeholder = defaultTitle ?? titleFor([...chosen]);
  fields.apply.disabled = !number;
  for (const box of list.querySelectorAll("input")) {
    box.disabled = fixed.includes(box.value) || (chosen.size >= MAX_METRICS && !box.checked);
  }
}

function showList() {
  const isChosen = (name) => chosen.has(name) || fixed.includes(name);
  const listed = matching(names, fields.filter.value).sort((a, b) => isChosen(b) - isChosen(a));
  list.replaceChildren(
    ...listed.slice(0, MAX_LISTED).map((name) => {
      const label = document.createElement("label");
      const box = Object.assign(document.createElement("input"), { type: "checkbox", value: name });
      box.checked = isChosen(name);
      label.append(box, name);
      return label;
    }),
  );
  list.scrollTop = 0;
  showChoice();
}

/** Opens the dialog for a panel, or with none for a new chart. `apply` is given the values for its entry. */
export function editChart(panel, logged, apply) {
  chosen = new Set(panel?.added);
  fixed = (panel?.lines ?? []).map((line) => line.metric).filter((name) => !chosen.has(name));
  names = [...new Set([...logged, ...chosen])];
  defaultTitle = panel?.isDefault ? panel.key : null;
  form.reset();
  form.querySelector("h2").textContent = panel ? "Edit the chart" : "Add a chart";
  showList();
  if (panel && panel.title !== fields.title.placeholder) fields.title.value = panel.title;
  fields.scale.checked = panel?.scale === "log";
  form.onsubmit = () =>
    apply({
      title: fields.title.value.trim(),
      metrics: chosen.size ? [...chosen] : null,
      scale: fields.scale.checked ? "log" : null,
    });
  dialog.showModal();
}

list.addEventListener("change", ({ target }) => {
  if (target.checked) chosen.add(target.value);
  else chosen.delete(target.value);
  showChoice();
});
fields.filter.addEventListener("input", showList);
fields.filter.addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  list.querySelector("input:enabled")?.focus();
});
fields.cancel.addEventListener("click", () => dialog.close());
