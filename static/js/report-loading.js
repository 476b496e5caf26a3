// Asks the server for a report's figures, and keeps asking for those whose runs are live.

import { show, showFault } from "./report-blocks.js";
import { connected, pause } from "./session.js";

const AT_ONCE = 3;
const REFRESH_MS = 5000;
const RETRIED_STATUSES = [401, 429, 502, 503, 504];

/** Repeats a request while the server is away or the sign-in has ended. */
export async function ask(url, optionsOf = () => ({})) {
  for (let attempt = 0;; attempt++) {
    const response = await fetch(url, { ...optionsOf(), redirect: "error" }).catch(() => null);
    const mayBeStale = response?.status === 403 && !attempt; // A sign-in in another tab changes the token.
    if (response && !mayBeStale && !RETRIED_STATUSES.includes(response.status)) return response;
    await connected();
    if (attempt) await pause();
  }
}

async function load(element, request) {
  if (!element.isConnected) return;
  const began = performance.now();
  const response = await request(element.dataset.key);
  const figure = response.ok && await response.json().catch(() => null);
  if (!element.isConnected) return;
  if (figure) {
    await show(element, figure);
    // A figure that is slow to make is asked for less often.
    if (figure.is_live) refreshLater(element, request, Math.max(REFRESH_MS, 5 * (performance.now() - began)));
  } else if (response.status === 404) showFault(element, "This block has been changed or removed. Reload the page.");
  else showFault(element, `This block cannot be shown: the server answered ${response.status}.`);
}

function refreshLater(element, request, delay) {
  setTimeout(() => {
    const { top, bottom } = element.getBoundingClientRect();
    const isUnseen = document.hidden || bottom < 0 || top > innerHeight;
    if (isUnseen || element.matches(":active")) refreshLater(element, request, 1000);
    else load(element, request);
  }, delay);
}

/** Fills the blocks from the top down. `request` gives the response for a block's key. */
export function loadBlocks(elements, request) {
  const waiting = [...elements];
  const work = async () => {
    while (waiting.length) await load(waiting.shift(), request);
  };
  return Promise.all(Array.from({ length: AT_ONCE }, work));
}
