// The editor's groups of sections. A folded group still shows each section that is marked `shown`.

import { form } from "./draft.js";

export const showSection = (element) => element.closest("section")?.classList.add("shown");

/** Moves up the sections that have come to apply, as when the environment has several agents. */
export function moveToTop(names) {
  let previous = "run";
  for (const name of names) {
    const section = document.getElementById(`section-${name}`);
    if (!section) continue;
    if (section.closest(".group")) {
      document.getElementById(`section-${previous}`).after(section);
      linkTo(previous).after(linkTo(name));
    }
    previous = name;
  }
}

const linkTo = (name) => form.querySelector(`nav a[href="#section-${name}"]`);

form.addEventListener("click", ({ target }) => {
  if (target.matches(".group > h2 button")) target.ariaExpanded = target.ariaExpanded !== "true";
  else if (target.matches("nav a")) showSection(form.querySelector(target.hash));
});
