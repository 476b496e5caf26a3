// Keeps the editor's draft in the browser tab's storage, under an id that stands in the page's address.
// A page that is loaded with such an id has the server draw that draft again.

import { connected, pause } from "./session.js";
import { draftsOf, store } from "./drafts.js";

const address = new URL(location);
const drawn = document.getElementById("editor");
const { user } = drawn.dataset;
const newId = () => crypto.getRandomValues(new Uint32Array(1))[0].toString(36);

/** Returns the form with the draft in it, or null if the server refuses to draw it. */
async function redraw(draft) {
  for (;; await pause()) {
    await connected();
    const body = new URLSearchParams(draft.fields);
    body.set("csrfmiddlewaretoken", drawn.elements.csrfmiddlewaretoken.value);
    body.set("restore", address.searchParams.get("tab") ?? body.get("tab"));
    const page = await fetch(drawn.action, { method: "POST", body }).then((response) => response.text()).catch(() =>
      null
    );
    if (page !== null) return new DOMParser().parseFromString(page, "text/html").getElementById("editor");
  }
}

const isReply = "isReply" in drawn.dataset;
const stored = draftsOf(user).find((draft) => draft.id === address.searchParams.get("draft"));
let restored = null;
if (stored && !isReply) {
  drawn.inert = true;
  restored = await redraw(stored);
  drawn.inert = false;
  document.getElementById("not-restored").hidden = restored !== null;
}

document.getElementById("not-here").hidden = Boolean(stored) || isReply || !address.searchParams.has("draft");

export const form = restored ?? drawn;
const id = stored && (isReply || restored) ? stored.id : newId();

if (restored) {
  drawn.replaceWith(restored);
  htmx.process(restored);
}

// Back after Launch returns to the draft, where another click would train the same thing again.
let wasLaunched = Boolean(restored && stored.isLaunched);
document.getElementById("was-launched").hidden = !wasLaunched;

function save(isLaunched = wasLaunched) {
  const data = new FormData(form);
  const fields = [...data].filter(([name, value]) => name !== "csrfmiddlewaretoken" && typeof value === "string");
  address.searchParams.set("draft", id);
  address.searchParams.set("tab", data.get("tab"));
  // This also turns a posted page into one that a reload fetches, and does not post again.
  if (history.state?.draft !== id) history.replaceState({ draft: id }, "", address);
  form.action = `${address.pathname}?draft=${id}`;
  store(user, { id, fields, isLaunched, name: data.get("name") || data.get("algorithm"), savedAt: Date.now() });
}

form.addEventListener("input", ({ target }) => {
  if (target.type === "search") return;
  wasLaunched = false;
  save();
});
form.addEventListener("htmx:afterSettle", ({ target }) => target.id === "check" && save());
form.addEventListener("submit", (event) => {
  const isLaunch = event.submitter?.name === "launch";
  if (isLaunch && wasLaunched && !confirm("This draft was launched already. Launch it again?")) event.preventDefault();
  else save(isLaunch);
});
// The links to sections make entries in the history, and each needs the id.
addEventListener("popstate", () => address.searchParams.get("draft") === id && save());
if (isReply) save();

// A page that the browser kept in memory may be older than the draft.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
