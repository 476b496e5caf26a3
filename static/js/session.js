// Keeps a page and what is typed into it while the server is away or the sign-in has ended.
// Requests that failed are repeated once it is back, and forms get the token of a new sign-in.

const RETRY_MS = 2000;
const SECOND_CLICK_MS = 10000;
export const HIDDEN_TAB_MS = 15000;
const RETRIED_STATUSES = [0, 401, 429, 502, 503, 504];

const box = document.getElementById("session");
const offline = document.getElementById("offline");
const signedOut = document.getElementById("signed-out"); // Absent from pages that need no sign-in.
const notSent = document.getElementById("not-sent");

/** The latest failed htmx request of each element. */
const failed = new WeakMap();
const firstToken = document.getElementsByName("csrfmiddlewaretoken")[0]?.value;
let renewedToken = null;
let lastSent = null;
let waiting = null;

export const isWaiting = () => waiting !== null;

/** Takes in the server's answer, or null for none, and returns whether requests will now be served. */
function applyState(state) {
  offline.hidden = state !== null;
  if (!state) return false;
  // A token that still works is left alone: the server knows a form sent twice by its token.
  if (state.csrf_version !== box.dataset.csrfVersion) {
    box.dataset.csrfVersion = state.csrf_version;
    renewedToken = state.csrf_token;
    for (const input of document.getElementsByName("csrfmiddlewaretoken")) input.value = renewedToken;
  }
  if (signedOut) signedOut.hidden = state.signed_in;
  return state.signed_in || !signedOut;
}

async function fetchState() {
  try {
    const response = await fetch(box.dataset.url, { signal: AbortSignal.timeout(HIDDEN_TAB_MS) });
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

/** Blocks, since a submit event cannot wait, and polling may replace a form that is held back. */
function fetchStateSync() {
  const request = new XMLHttpRequest();
  try {
    request.open("GET", box.dataset.url, false);
    request.send();
    return request.status === 200 ? JSON.parse(request.responseText) : null;
  } catch {
    return null;
  }
}

/** Ends early when the user comes back to this tab. */
export function pause() {
  return new Promise((resolve) => {
    document.onvisibilitychange = resolve;
    setTimeout(resolve, document.hidden ? HIDDEN_TAB_MS : RETRY_MS);
  });
}

/** Resolves once the server answers, the user is signed in, and the forms have a valid token. */
export function connected() {
  waiting ??= (async () => {
    while (!applyState(await fetchState())) await pause();
    waiting = null;
  })();
  return waiting;
}

function maySend(form) {
  // The first of two clicks may itself have ended the sign-in, and the server answers both alike.
  if (lastSent?.action === form.getAttribute("action") && Date.now() - lastSent.at < SECOND_CLICK_MS) return true;
  const state = fetchStateSync();
  if (!applyState(state) && !(state && form.id === "logout-form")) return false;
  lastSent = { action: form.getAttribute("action"), at: Date.now() };
  return true;
}

addEventListener("submit", (event) => {
  const token = event.target.elements.csrfmiddlewaretoken;
  if (!token) return;
  notSent.hidden = maySend(event.target);
  // Polling brings forms with tokens masked anew, and a second click must repeat the first's.
  token.value = renewedToken ?? firstToken ?? token.value;
  if (notSent.hidden) return;
  event.preventDefault();
  event.stopImmediatePropagation();
  connected();
}, { capture: true });

addEventListener("htmx:beforeRequest", ({ detail }) => failed.delete(detail.elt));

async function retry({ detail: { xhr, requestConfig } }) {
  const { elt, verb, path, formData } = requestConfig;
  const sentToken = formData.get("csrfmiddlewaretoken");
  const mayBeStale = xhr.status === 403 && sentToken;
  if (!mayBeStale && !RETRIED_STATUSES.includes(xhr.status)) return;
  failed.set(elt, xhr);
  await connected();
  if (mayBeStale && (renewedToken ?? sentToken) === sentToken) return;
  if (!mayBeStale && xhr.status !== 401) {
    offline.hidden = false;
    await pause(); // This request may keep failing though the server answers others.
    offline.hidden = true;
  }
  if (failed.get(elt) !== xhr) return;
  if (elt.isConnected && !elt.dataset.poll) htmx.ajax(verb, path, { source: elt }).catch(() => {});
}

addEventListener("htmx:sendError", retry);
addEventListener("htmx:responseError", retry);
