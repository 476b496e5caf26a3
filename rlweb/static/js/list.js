// The list of runs. Ticks outlast its refreshes and searches, so that runs can be gathered for a comparison or an export.
// What changes a run, such as Delete, acts only on the ticked runs that are in view.

const form = document.getElementById("chosen");
const ticked = new Set();
const boxes = () => [...document.querySelectorAll("#runs td.tick input")];
const tickedInView = () => boxes().filter((box) => ticked.has(box.value));

function question({ ask, after }, chosen) {
  const hidden = ticked.size - chosen.length;
  const paragraphs = [
    `${ask} ${chosen.length === 1 ? "this run" : `these ${chosen.length} runs`}?`,
    chosen.map((box) => `${box.value}  ${box.dataset.name}`).join("\n"),
    hidden ? `Ticked runs that are out of view (${hidden}) are left alone.` : "",
    after,
  ];
  return paragraphs.filter(Boolean).join("\n\n");
}

function show() {
  for (const box of boxes()) box.checked = ticked.has(box.value);
  const all = document.getElementById("tick-all");
  if (all) all.checked = boxes().every((box) => box.checked);
  const filters = [...new FormData(document.getElementById("filters"))].filter(([name, value]) => value && ["q", "state", "project", "archived", "algorithm", "env"].includes(name));
  const query = new URLSearchParams(ticked.size ? [...ticked].map((id) => ["run", id]) : filters);
  for (const link of form.querySelectorAll("[data-of]")) link.href = link.dataset.of + query;
  document.getElementById("ticked").textContent = ticked.size ? `${ticked.size} ticked:` : "All that match:";
  const chosen = tickedInView();
  const someAreHidden = chosen.length < ticked.size;
  document.getElementById("untick").hidden = !someAreHidden;
  const changes = document.getElementById("with-ticks");
  if (!changes) return; // A viewer has no such buttons.
  changes.hidden = !chosen.length || chosen.some((box) => "viewOnly" in box.dataset);
  document.getElementById("in-view").textContent = someAreHidden ? `${chosen.length} of them in view:` : "";
  for (const button of form.querySelectorAll("[data-ask]")) button.dataset.confirm = question(button.dataset, chosen);
}

if (form) {
  document.addEventListener("change", ({ target }) => {
    if (!target.closest(".tick")) return;
    for (const box of target.id === "tick-all" ? boxes() : [target]) ticked[target.checked ? "add" : "delete"](box.value);
    show();
  });
  document.getElementById("untick").addEventListener("click", () => {
    ticked.clear();
    show();
  });
  // The runs are fixed as the question is asked, since the list may refresh before the form is sent.
  let confirmed = [];
  form.addEventListener("click", () => (confirmed = tickedInView().map((box) => box.value)));
  form.addEventListener("formdata", ({ formData }) => confirmed.forEach((id) => formData.append("run", id)));
  document.body.addEventListener("htmx:afterSwap", show);
  show();
}
