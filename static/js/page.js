// What every page does: polling, the search key, and asking before a destructive action.

import { HIDDEN_TAB_MS, isWaiting } from "./session.js";

let polledAt = Date.now();
let pressed = false;

// An element with data-poll="MS" is sent a `poll` event that often. Polling ends when a reply
// replaces it with one that lacks the attribute.
setInterval(() => {
  const element = document.querySelector("[data-poll]");
  if (!element || isWaiting() || element.classList.contains("htmx-request")) return;
  if (Date.now() - polledAt < (document.hidden ? HIDDEN_TAB_MS : element.dataset.poll)) return;
  polledAt = Date.now();
  htmx.trigger(element, "poll");
}, 100);

// Replacing an element between press and release would lose the click, or the selection.
addEventListener("pointerdown", () => (pressed = true));
for (const name of ["pointerup", "pointercancel"]) addEventListener(name, () => (pressed = false));

const scrolled = new Map();

document.body.addEventListener("htmx:beforeSwap", ({ detail }) => {
  const selection = getSelection();
  const selecting = !selection.isCollapsed && detail.target.contains(selection.anchorNode);
  const isAutomatic = detail.requestConfig.triggeringEvent instanceof CustomEvent;
  if (isAutomatic && (selecting || (pressed && detail.target.matches(":hover")))) detail.shouldSwap = false;
  for (const box of detail.target.querySelectorAll("[data-keep-scroll]")) scrolled.set(box.id, box.scrollLeft);
});

document.body.addEventListener("htmx:afterSwap", () => {
  for (const [id, left] of scrolled) document.getElementById(id)?.scrollTo({ left });
  scrolled.clear();
});

document.body.addEventListener("htmx:responseError", ({ detail }) => {
  if (detail.xhr.status === 404) location.reload();
});

addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});

addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm ?? event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

// A form with a field `back` is told the page's query as it now stands.
addEventListener(
  "submit",
  ({ target }) => target.elements.back && (target.elements.back.value = location.search.slice(1)),
);
