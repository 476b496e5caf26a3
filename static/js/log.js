// A log, a run's or a script's. It follows the end unless the reader has scrolled up, and the server searches it.

import { coalesced, get } from "./plots.js";

const MAX_CHARACTERS = 2_000_000; // While it follows, the page lets go of earlier text than this.
const TYPING_MS = 200;

const { url, event: changeEvent } = document.getElementById("log-view").dataset;
const [log, found, search, count, earlier, follow] = ["", "-found", "-search", "-count", "-earlier", "-follow"]
  .map((part) => document.getElementById(`log${part}`));

/** What is shown, oldest first: each stretch's element, and the cursor for the text before it. */
const stretches = [];
let cursor = null;
let hasEarlier = false;
let searched = "";

const ask = (query) => get(`${url}?${new URLSearchParams(query)}`);
const shownBox = () => (searched ? found : log);
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

function settle() {
  log.hidden = Boolean(searched);
  found.hidden = !searched;
  earlier.hidden = !hasEarlier || Boolean(searched);
  if (follow.checked) shownBox().scrollTop = shownBox().scrollHeight;
}

const stretchOf = ({ text, before }) => ({ node: new Text(text), before });

const readOn = coalesced(async () => {
  const isFirst = cursor === null;
  const reply = await ask(isFirst ? {} : { after: cursor });
  cursor = reply.after;
  log.ariaBusy = null;
  if (isFirst) hasEarlier = reply.has_more;
  else if (reply.has_more) readOn();
  if (!reply.text) return;
  stretches.push(stretchOf(reply));
  log.append(stretches.at(-1).node);
  let size = stretches.reduce((sum, { node }) => sum + node.length, 0);
  while (follow.checked && size > MAX_CHARACTERS) {
    const { node } = stretches.shift();
    node.remove();
    size -= node.length;
    hasEarlier = true;
  }
  settle();
});

const readBack = coalesced(async () => {
  follow.checked = false;
  const reply = await ask({ before: stretches[0].before });
  const height = log.scrollHeight;
  hasEarlier = reply.has_more;
  stretches.unshift(stretchOf(reply));
  log.prepend(stretches[0].node);
  // The last of the new lines come into view, above those that were first.
  log.scrollTop = log.scrollHeight - height - log.clientHeight / 2;
  if (!hasEarlier) log.focus();
  settle();
});

function lineOf(tag, [number, text]) {
  const pattern = new RegExp(`(${searched.replace(/[.*+?^${}()|[\]\\]/g, "\\$&")})`, "i");
  const words = element("span");
  words.append(...text.split(pattern).map((part, at) => (at % 2 ? element("mark", { textContent: part }) : part)));
  const line = element(tag, { className: "log-line" });
  line.append(element("span", { className: "muted number", textContent: number }), words);
  return line;
}

/** A line that matches. It opens to show the lines around it. */
function matchOf(line) {
  const [match, around] = [element("details"), element("div", { className: "around" })];
  match.dataset.line = line;
  match.append(lineOf("summary", line), around);
  match.addEventListener(
    "toggle",
    coalesced(async () => {
      if (!match.open) return;
      follow.checked = false;
      const { lines } = await ask({ around: line[0] });
      around.replaceChildren(...lines.map((near) => lineOf("div", near)));
    }),
  );
  return match;
}

const showMatches = coalesced(async () => {
  const wanted = search.value;
  const { count: total, lines } = wanted ? await ask({ q: wanted }) : { lines: [] };
  if (wanted !== searched) found.replaceChildren();
  searched = wanted;
  // Matches that are there already stay as they are, open or focused. So do old ones, while they are being read.
  const [shown, current] = [
    new Map([...found.children].map((match) => [match.dataset.line, match])),
    lines.map(String),
  ];
  for (const [key, match] of shown) if (follow.checked && !current.includes(key)) match.remove();
  found.append(...lines.filter((line) => !shown.has(String(line))).map(matchOf));
  const matches = total === 1 ? "1 line matches" : `${total?.toLocaleString("en-US")} lines match`;
  count.textContent = wanted ? matches + (total > lines.length ? `; showing the latest ${lines.length}` : "") : "";
  settle();
});

let typing;
search.addEventListener("input", () => {
  if (document.querySelector(".run-tabs")) {
    history.replaceState(null, "", search.value ? `?${new URLSearchParams({ q: search.value })}` : location.pathname);
  }
  clearTimeout(typing);
  typing = setTimeout(showMatches, TYPING_MS);
});

for (const box of [log, found]) {
  box.addEventListener("scroll", () => {
    if (!box.hidden) follow.checked = box.scrollHeight - box.scrollTop - box.clientHeight < 30;
  });
}
follow.addEventListener("change", settle);
earlier.addEventListener("click", readBack);

function refresh() {
  readOn();
  if (search.value) showMatches();
}

document.body.addEventListener(changeEvent, refresh);
refresh();
