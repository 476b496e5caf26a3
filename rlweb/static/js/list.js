// The list of runs: ticks outlast its refreshes, and the toolbar acts on them, or on all that match.

const form = document.getElementById("chosen");
const ticked = new Set();
const boxes = () => [...document.querySelectorAll("#runs td.tick input")];

function show() {
  for (const box of boxes()) box.checked = ticked.has(box.value);
  const all = document.getElementById("tick-all");
  if (all) all.checked = boxes().every((box) => box.checked);
  const filters = [...new FormData(document.getElementById("filters"))].filter(([name, value]) => value && ["q", "state", "project", "archived"].includes(name));
  const query = new URLSearchParams(ticked.size ? [...ticked].map((id) => ["run", id]) : filters);
  for (const link of form.querySelectorAll("[data-of]")) link.href = link.dataset.of + query;
  document.getElementById("ticked").textContent = ticked.size ? `${ticked.size} ticked:` : "All that match:";
  document.getElementById("with-ticks").hidden = !ticked.size;
}

if (form) {
  document.addEventListener("change", ({ target }) => {
    if (!target.closest(".tick")) return;
    for (const box of target.id === "tick-all" ? boxes() : [target]) ticked[target.checked ? "add" : "delete"](box.value);
    show();
  });
  form.addEventListener("formdata", ({ formData }) => ticked.forEach((id) => formData.append("run", id)));
  document.body.addEventListener("htmx:afterSettle", show);
  show();
}
