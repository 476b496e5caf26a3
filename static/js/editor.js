// The spec editor: marks changed values, edits rows, and puts each problem beside its field.

import { form } from "./draft.js";
import { asList, enhance } from "./inputs.js";
import "./search.js";
import { moveToTop, showSection } from "./sections.js";

const plan = document.getElementById("plan");

const controlOf = (field) => field.querySelector(":is(input, select, textarea, button):not([hidden])");
const valuesIn = (element) => [...element.querySelectorAll("[name]:is(input, select, textarea)")];
const isFilled = (element) => valuesIn(element).some((control) => control.value.trim());
const announceEdit = (element) => element.dispatchEvent(new Event("input", { bubbles: true }));

function fieldFor(path) {
  const [, index] = path.match(/^mapping\.(\d+)$/) ?? [];
  const named = (row) => `modules.${row.querySelector("input").value.trim()}` === path;
  if (path.startsWith("modules.")) return [...form.querySelectorAll("#modules > .row")].filter(isFilled).find(named);
  if (index === undefined) return form.querySelector(`.field[data-field="${CSS.escape(path)}"]`);
  return [...form.querySelectorAll("#rules > .row")].filter(isFilled)[index];
}

function reveal(field) {
  const more = field.closest("details.more");
  if (more) more.open = true;
  showSection(field);
}

function markChanged(field) {
  if (field?.querySelector(".reset")) field.classList.toggle("changed", isFilled(field));
}

form.addEventListener("input", ({ target }) => {
  if (target.type === "search") return;
  if (["algorithm", "code.package", "project"].includes(target.name)) form.requestSubmit();
  markChanged(target.closest(".field"));
  showSection(target);
  form.dispatchEvent(new Event("edited"));
});

// Once a source has been read, the forms are drawn again with its values.
document.body.addEventListener("checked", () => {
  if (form.querySelector("#check[data-has-read]")) form.requestSubmit();
});

form.addEventListener("submit", ({ submitter }) => {
  if (submitter?.name === "fix") sessionStorage.scrollBeforeFix = scrollY;
});

form.addEventListener("click", ({ target }) => {
  const field = target.closest(".field");
  if (target.matches(".reset")) {
    field.querySelectorAll(".rows .row").forEach((row) => row.remove());
    for (const control of valuesIn(field)) control.value = "";
    field.querySelectorAll("[data-widget]").forEach(enhance);
    controlOf(field).focus();
    announceEdit(field);
  } else if (target.matches(".several")) {
    asList(valuesIn(field)[0]).focus();
    target.hidden = true;
    announceEdit(field);
  } else if (target.matches(".rows > .add")) {
    const rows = target.previousElementSibling;
    rows.append(target.nextElementSibling.content.cloneNode(true));
    controlOf(rows.lastElementChild).focus();
  } else if (target.matches(".rows .remove")) {
    const add = target.closest(".rows").querySelector(".add");
    target.closest(".row").remove();
    add.focus();
    announceEdit(field);
  } else if (target.matches(".where")) {
    const about = fieldFor(target.parentElement.dataset.about);
    if (!about) return;
    form.dispatchEvent(new Event("show-all"));
    reveal(about);
    about.scrollIntoView({ block: "center" });
    controlOf(about).focus();
  }
});

function showProblems() {
  for (const problem of plan.querySelectorAll("[data-about]")) {
    const field = fieldFor(problem.dataset.about);
    if (!field) continue;
    const line = problem.cloneNode(true);
    const paragraph = document.createElement("p");
    line.querySelector(".where").remove();
    paragraph.className = problem.className;
    paragraph.append(...line.childNodes);
    const slot = field.querySelector(":scope > .problems");
    slot.querySelectorAll(`.${problem.className}`).forEach((old) => old.remove());
    slot.append(paragraph);
    if (problem.matches(".error")) controlOf(field).ariaInvalid = "true";
    reveal(field);
  }
}

plan?.addEventListener("htmx:afterSwap", () => {
  for (const slot of form.querySelectorAll(".problems")) slot.replaceChildren();
  for (const control of form.querySelectorAll("[aria-invalid]")) control.ariaInvalid = null;
  plan.classList.remove("stale");
  moveToTop(plan.querySelector("[data-leading]").dataset.leading.split(" "));
  showProblems();
});

for (const failure of ["htmx:sendError", "htmx:responseError"]) {
  plan?.addEventListener(failure, () => plan.classList.add("stale"));
}

form.querySelectorAll("[data-widget]").forEach(enhance);
if (plan) showProblems();
if (sessionStorage.scrollBeforeFix && !document.getElementById("refusal")) scrollTo(0, sessionStorage.scrollBeforeFix);
delete sessionStorage.scrollBeforeFix;
