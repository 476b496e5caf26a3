// Where a layout is kept. Changes stay in this browser, for all of the project's runs, until they are saved for it.

import { DEFAULT_LAYOUT, isSame } from "./layout.js";
import { coalesced, get } from "./plots.js";
import { connected } from "./session.js";

const { layout: route, within: project, scope, draft: draftKey } = document.getElementById("charts").dataset;
const url = `${route}?${new URLSearchParams({ project })}`;
const saveButton = document.getElementById("save-layout"); // Viewers have none.
const refusal = document.getElementById("layout-refusal");

/** It sends `change` whenever `currentLayout()` may give something else, and `saved` after a save. */
export const layoutEvents = new EventTarget();
let saved = null;
/** The changed layout, with the version of the saved one that it began from. */
let draft = readDraft();
let isSaving = false;

export const currentLayout = () => saved && (draft ?? saved);

function readDraft() {
  try {
    const stored = JSON.parse(localStorage.getItem(draftKey));
    return Array.isArray(stored?.panels) ? stored : null;
  } catch {
    return null;
  }
}

function setDraft(layout) {
  draft = layout && !isSame(layout, saved) ? layout : null;
  try {
    if (draft) localStorage.setItem(draftKey, JSON.stringify(draft));
    else localStorage.removeItem(draftKey);
  } catch {
    // The browser allows no storage, so the changes last only as long as the page.
  }
  show();
}

export function changeLayout(values) {
  const { x, smooth, panels, version } = { ...currentLayout(), ...values };
  setDraft({ x, smooth, panels, version });
}

function show() {
  let origin = "This is the default layout.";
  if (draft) origin = `Your changes hold for ${scope}, but only in this browser.`;
  else if (!isSame(saved, DEFAULT_LAYOUT)) origin = `Saved for ${scope} by ${saved.saved_by ?? "a former user"}.`;
  document.getElementById("layout-origin").textContent = origin;
  document.getElementById("discard-layout").disabled = !draft;
  document.getElementById("reset-layout").disabled = isSame(currentLayout(), DEFAULT_LAYOUT);
  if (saveButton) saveButton.hidden = !draft;
  if (!draft) refusal.hidden = true;
  layoutEvents.dispatchEvent(new Event("change"));
}

function refuse(reason, isConflict = false) {
  refusal.querySelector("span").textContent = `Not saved. ${reason}`;
  for (const button of refusal.querySelectorAll("button")) button.hidden = !isConflict;
  refusal.hidden = false;
}

const load = coalesced(async () => {
  saved = await get(url);
  if (draft && isSame(draft, saved)) setDraft(null);
  else show();
});

/** `version` is that of the saved layout which the user means to replace. */
async function save(version) {
  if (isSaving || !draft) return;
  isSaving = true;
  try {
    await connected();
    if (!draft) return;
    const token = document.getElementsByName("csrfmiddlewaretoken")[0].value;
    const headers = { "Content-Type": "application/json", "X-CSRFToken": token };
    const response = await fetch(url, { method: "PUT", headers, body: JSON.stringify({ ...draft, version }) });
    const reply = await response.json();
    if (response.status === 409) await load();
    if (!response.ok) {
      return refuse(reply.detail ?? Object.values(reply.errors).flat().join(" "), response.status === 409);
    }
    saved = reply;
    refusal.hidden = true;
    setDraft(draft && { ...draft, version: saved.version }); // Only what was changed meanwhile is left of it.
    layoutEvents.dispatchEvent(new Event("saved"));
  } catch {
    refuse("The server did not answer. Your changes are still kept in this browser.");
  } finally {
    isSaving = false;
  }
}

const onClick = (id, action) => document.getElementById(id)?.addEventListener("click", action);
onClick("save-layout", () => save(draft?.version));
onClick("replace-layout", () => save(saved.version));
onClick("take-layout", () => setDraft(null));
onClick("discard-layout", () => setDraft(null));
onClick("reset-layout", () => changeLayout(DEFAULT_LAYOUT));

// Another tab has changed the layout, or saved it. So may a page that was shown before the user came back to this one.
function catchUp() {
  draft = readDraft();
  load();
}
addEventListener("storage", ({ key }) => key === draftKey && catchUp());
addEventListener("pageshow", ({ persisted }) => persisted && catchUp());
load();
