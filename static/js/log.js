// A live log, a run's or a script's. It follows the end unless the reader has scrolled up.

import { coalesced, get } from "./plots.js";

const log = document.getElementById("log");
let cursor = 0;

const refresh = coalesced(async () => {
  const { text, after } = await get(`${log.dataset.url}?after=${cursor}`);
  cursor = after;
  if (!text) return;
  const following = log.scrollHeight - log.scrollTop - log.clientHeight < 30;
  log.append(text);
  if (following) log.scrollTop = log.scrollHeight;
});

document.body.addEventListener(log.dataset.event, refresh);
refresh();
