// What every page does: polling, menus, the search key, and asking before a destructive action.

import "./menus.js";
import { HIDDEN_TAB_MS, isWaiting } from "./session.js";

const openedAt = Date.now();
const polledAt = new Map(); // By id, since a reply replaces the element.
let pressed = false;

// An element with data-poll="MS" is sent a `poll` event that often. Polling ends when a reply
// replaces it with one that lacks the attribute.
setInterval(() => {
  if (isWaiting()) return;
  for (const element of document.querySelectorAll("[data-poll]:not(.htmx-request)")) {
    const waited = Date.now() - (polledAt.get(element.id) ?? openedAt);
    if (waited < (document.hidden ? HIDDEN_TAB_MS : element.dataset.poll)) continue;
    polledAt.set(element.id, Date.now());
    htmx.trigger(element, "poll");
  }
}, 100);

// Replacing an element between press and release would lose the click, or the selection.
addEventListener("pointerdown", () => (pressed = true));
for (const name of ["pointerup", "pointercancel"]) addEventListener(name, () => (pressed = false));

const scrolled = new Map();

document.body.addEventListener("htmx:beforeSwap", ({ detail }) => {
  const selection = getSelection();
  const selecting = !selection.isCollapsed && detail.target.contains(selection.anchorNode);
  const isAutomatic = detail.requestConfig.triggeringEvent instanceof CustomEvent;
  const isInUse = selecting || (pressed && detail.target.matches(":hover"));
  if (isAutomatic && (isInUse || detail.target.querySelector(".menu[open]"))) detail.shouldSwap = false;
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
  const search = (document.querySelector("dialog[open]") ?? document).querySelector("input[type=search]");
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

// A form in a run's heading is told its tab, to come back to it.
addEventListener("submit", ({ target }) => {
  const tab = [...document.querySelectorAll(":is(.run-tabs, .segments) [aria-current]")].at(-1);
  if (tab && target.elements.tab) target.elements.tab.value = tab.pathname;
});

// On a narrow screen the tabs scroll sideways, and the current one may lie beyond the edge.
for (const link of document.querySelectorAll(":is(.top nav, .run-tabs) [aria-current]")) {
  link.parentElement.scrollLeft = link.offsetLeft - (link.parentElement.clientWidth - link.offsetWidth) / 2;
}
