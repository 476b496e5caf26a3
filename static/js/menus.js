// Menus are <details class="menu">. One closes on a choice, on Escape, and when the user turns elsewhere.

const EDGE = 8;
const openMenus = () => document.querySelectorAll(".menu[open]");

/** Shifts a menu's items sideways, or above its button, so that they lie within the window. */
function place(menu) {
  const items = menu.querySelector(".menu-items");
  items.style.translate = "";
  items.classList.remove("above");
  const { left, right, bottom, height } = items.getBoundingClientRect();
  const shift = Math.max(EDGE - left, Math.min(document.documentElement.clientWidth - EDGE - right, 0));
  items.style.translate = `${shift}px`;
  items.classList.toggle("above", bottom > innerHeight && menu.getBoundingClientRect().top > height + EDGE);
}

function close(menu) {
  if (menu.contains(document.activeElement)) menu.querySelector("summary").focus({ preventScroll: true });
  menu.open = false;
}

addEventListener("toggle", ({ target }) => target.matches?.(".menu[open]") && place(target), { capture: true });
addEventListener("resize", () => openMenus().forEach(place));

for (const name of ["pointerdown", "focusin"]) {
  addEventListener(name, ({ target }) => openMenus().forEach((menu) => (menu.open = menu.contains(target))));
}

// A form's menu stays open, so that a double click does not land on what lies beneath it.
addEventListener("click", ({ target }) => {
  const choice = target.closest?.(".menu-items :is(a, button)");
  if (choice && !(choice.form && choice.type === "submit")) close(choice.closest(".menu"));
}, { capture: true });

addEventListener("keydown", (event) => {
  const [menu] = openMenus();
  if (!menu) return;
  if (event.key === "Escape") close(menu);
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step || event.target.matches("input, select, textarea")) return;
  event.preventDefault();
  const choices = [...menu.querySelectorAll("summary, a, button:enabled")].filter((item) => item.offsetParent);
  choices.at((choices.indexOf(document.activeElement) + step) % choices.length).focus();
});
