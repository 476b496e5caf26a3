// A report's editor: a preview as one types, and a draft that the browser tab keeps until it is saved.

import { coalesced } from "./plots.js";
import { release } from "./report-blocks.js";
import { ask, loadBlocks } from "./report-loading.js";

const PREVIEW_AFTER_MS = 300;
const form = document.getElementById("report-editor");
const preview = document.getElementById("preview");
const restored = document.getElementById("restored");
const fields = form.elements;
const typed = () => ({ title: fields.title.value, text: fields.text.value, version: fields.version.value });
const saved = { title: fields.title.defaultValue, text: fields.text.defaultValue, version: fields.version.value };
const isReply = "isReply" in form.dataset;
const isUnsaved = () => isReply || fields.title.value !== saved.title || fields.text.value !== saved.text;
let isLeaving = false;
let previewed = "";
let timer;

// The token goes in a header, since a preview is no form that must act only once.
const post = (values) =>
  ask(form.dataset.preview, () => ({
    method: "POST",
    headers: { "X-CSRFToken": fields.csrfmiddlewaretoken.value },
    body: new URLSearchParams(values),
  }));

/** Blocks that have not changed stay as they are drawn. */
const showPreview = coalesced(async () => {
  const text = fields.text.value;
  const response = await post({ text });
  const holder = document.createElement("div");
  if (response.ok) holder.innerHTML = await response.text();
  else holder.textContent = `There is no preview: the server answered ${response.status}.`;
  previewed = text;
  const old = Map.groupBy(preview.querySelectorAll(".block"), (block) => block.dataset.key);
  const added = [];
  for (const block of holder.querySelectorAll(".block")) {
    const kept = old.get(block.dataset.key)?.shift();
    if (kept) block.replaceWith(kept);
    else added.push(block);
  }
  [...old.values()].flat().forEach(release);
  preview.replaceChildren(...holder.childNodes);
  loadBlocks(added, (block) => post({ text: previewed, block }));
});

function fill(values) {
  for (const [name, value] of Object.entries(values)) fields[name].value = value;
}

function keepDraft() {
  if (isUnsaved()) sessionStorage.setItem(form.dataset.draft, JSON.stringify(typed()));
  else sessionStorage.removeItem(form.dataset.draft);
}

form.addEventListener("input", ({ target }) => {
  if (preview.contains(target)) return;
  isLeaving = false;
  clearTimeout(timer);
  if (target === fields.text) timer = setTimeout(showPreview, PREVIEW_AFTER_MS);
  keepDraft();
});

form.addEventListener("keydown", (event) => {
  if (!(event.ctrlKey || event.metaKey) || !["s", "Enter"].includes(event.key)) return;
  event.preventDefault();
  form.requestSubmit();
});

form.addEventListener("submit", () => (isLeaving = true));

document.getElementById("cancel").addEventListener("click", (event) => {
  if (isUnsaved() && !confirm("Discard what you have typed?")) return event.preventDefault();
  isLeaving = true;
  sessionStorage.removeItem(form.dataset.draft);
});

restored.querySelector("button").addEventListener("click", () => {
  fill(saved);
  showPreview();
  keepDraft();
  restored.hidden = true;
});

// The draft outlives a reload or another page, but not its tab.
addEventListener("beforeunload", (event) => isUnsaved() && !isLeaving && event.preventDefault());
// A page that the browser kept in memory may be older than the report.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

// This turns a posted page into one that a reload fetches, and does not post again.
if (isReply) history.replaceState(null, "", location.href);
// A draft keeps the version that it was written over, so that saving it overwrites nothing unseen.
fill(isReply ? {} : JSON.parse(sessionStorage.getItem(form.dataset.draft)) ?? {});
restored.hidden = isReply || !isUnsaved();
if (restored.hidden) fill({ version: saved.version });
showPreview();
