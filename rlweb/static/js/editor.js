// The spec editor: marks changed values, edits the rules, and puts each problem beside its field.

const form = document.getElementById("editor");
const plan = document.getElementById("plan");
const rules = document.getElementById("rules");

const controlOf = (field) => field.querySelector("input, select, textarea, button");
const announceEdit = (element) => element.dispatchEvent(new Event("input", { bubbles: true }));

function fieldFor(path) {
  const [, index] = path.match(/^mapping\.(\d+)$/) ?? [];
  if (index === undefined) return form.querySelector(`[data-field="${CSS.escape(path)}"]`);
  const isFilled = (rule) => [...rule.querySelectorAll("input")].some((input) => input.value.trim());
  return [...rules.children].filter(isFilled)[index];
}

function reveal(field) {
  const more = field.closest("details.more");
  if (more) more.open = true;
}

function markChanged(field) {
  if (field?.querySelector(".reset")) field.classList.toggle("changed", controlOf(field).value.trim() !== "");
}

form.addEventListener("input", ({ target }) => {
  if (target.name === "algorithm") form.submit();
  else markChanged(target.closest(".field"));
});

// The browser may have restored typed values, on going back to this page.
addEventListener("pageshow", () => {
  form.querySelectorAll(".field").forEach(markChanged);
  form.querySelectorAll(".changed").forEach(reveal);
  delete form.dataset.sent;
  if (performance.getEntriesByType("navigation")[0]?.type === "back_forward") announceEdit(form);
});

form.addEventListener("submit", (event) => {
  if (form.dataset.sent) event.preventDefault(); // A double click would launch twice.
  form.dataset.sent = "yes";
});

form.addEventListener("click", ({ target }) => {
  if (target.matches(".reset")) {
    const control = controlOf(target.closest(".field"));
    control.value = "";
    control.focus();
    announceEdit(control);
  } else if (target.matches("#add-rule")) {
    rules.append(document.getElementById("new-rule").content.cloneNode(true));
    controlOf(rules.lastElementChild).focus();
  } else if (target.matches(".remove")) {
    target.closest(".rule").remove();
    announceEdit(rules);
  } else if (target.matches(".problem-list button")) {
    const field = fieldFor(target.parentElement.dataset.about);
    if (!field) return;
    reveal(field);
    field.scrollIntoView({ block: "center" });
    controlOf(field).focus();
  }
});

plan.addEventListener("htmx:afterSwap", () => {
  for (const slot of form.querySelectorAll(".problems")) slot.replaceChildren();
  for (const control of form.querySelectorAll("[aria-invalid]")) control.ariaInvalid = null;
  for (const problem of plan.querySelectorAll("[data-about]")) {
    const field = fieldFor(problem.dataset.about);
    if (!field) continue;
    const line = document.createElement("p");
    line.className = problem.className;
    line.textContent = problem.querySelector("span").textContent;
    field.querySelector(":scope > .problems").append(line);
    if (problem.matches(".error")) controlOf(field).ariaInvalid = "true";
    reveal(field);
  }
});
