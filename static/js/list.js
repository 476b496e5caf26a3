// The list of runs. A selection outlasts refreshes and searches, so that runs can be gathered for a comparison or an
// export. An action that changes a run, such as Delete, applies only to the selected runs that are in view.

const form = document.getElementById("chosen");
const ticked = new Set();
const boxes = () => [...document.querySelectorAll("#runs td.tick input")];
const tickedInView = () => boxes().filter((box) => ticked.has(box.value));

function question({ ask, after }, chosen) {
  const hidden = ticked.size - chosen.length;
  const paragraphs = [
    `${ask} ${chosen.length === 1 ? "this run" : `these ${chosen.length} runs`}?`,
    chosen.map((box) => `${box.value}  ${box.dataset.name}`).join("\n"),
    hidden ? `Selected runs that are out of view (${hidden}) are left alone.` : "",
    after,
  ];
  return paragraphs.filter(Boolean).join("\n\n");
}

/** Returns the list's filters as a comparison or an export takes them. */
function filters() {
  const typed = new FormData(document.getElementById("filters"));
  const conditions = ["algorithm", "env"].filter((name) => typed.get(name)).map((name) =>
    `${name} = "${typed.get(name)}"`
  );
  typed.set("q", [typed.get("q"), ...conditions].join(" ").trim());
  return [...typed].filter(([name, value]) => value && ["q", "state", "project", "archived"].includes(name));
}

/** A run that leaves the list as it refreshes may have been deleted, and then loses its tick. */
async function untickDeleted(ids) {
  for (const id of ids) {
    const { status } = await fetch(`/runs/${id}/pulse`);
    if (status === 404) ticked.delete(id);
  }
  show();
}

function show() {
  for (const box of boxes()) box.checked = ticked.has(box.value);
  const all = document.getElementById("tick-all");
  if (all) all.checked = boxes().every((box) => box.checked);
  const query = new URLSearchParams(ticked.size ? [...ticked].map((id) => ["run", id]) : filters());
  for (const link of form.querySelectorAll("[data-of]")) link.href = link.dataset.of + query;
  document.getElementById("ticked").textContent = ticked.size ? `${ticked.size} selected:` : "All that match:";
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
    for (const box of target.id === "tick-all" ? boxes() : [target]) {
      ticked[target.checked ? "add" : "delete"](box.value);
    }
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
  let wereInView = [];
  document.body.addEventListener("htmx:beforeSwap", () => (wereInView = tickedInView().map((box) => box.value)));
  document.body.addEventListener("htmx:afterSwap", () => {
    show();
    untickDeleted(wereInView.filter((id) => !document.getElementById(`tick-${id}`)));
  });
  // Boxes can be ticked before this script has loaded. Their autocomplete is off, so it was the user who did it.
  const wereAllTicked = document.getElementById("tick-all")?.checked;
  for (const box of boxes()) if (box.checked || wereAllTicked) ticked.add(box.value);
  show();
}
