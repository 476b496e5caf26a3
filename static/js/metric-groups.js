// All of a run's metrics: in groups that open, or as the matches of a search.

import { arrange } from "./grids.js";

const PAGE = 24;
const LARGEST_GROUP = 30;
const GENERAL = "General";
const MATCHES = "/"; // No group has this path.

const holder = document.getElementById("metric-groups");
const count = document.getElementById("metric-count");
/** By path: the group's elements, its metrics, and how many of them it shows when open. */
const groups = new Map();
let panelFor = null;
let searched = "";

/** The names that have every word of the text in them. */
export function matching(names, text) {
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  return names.filter((name) => words.every((word) => name.toLowerCase().includes(word)));
}

/** Groups names by the first part of their path. A large group is split by the next part. */
function grouped(names, prefix = "") {
  const folderOf = (name) => name.slice(0, Math.max(name.indexOf("/", prefix.length + 1) + 1, prefix.length));
  const folders = Map.groupBy(names, folderOf);
  const loose = folders.get(prefix) ?? [];
  const found = [];
  for (const [folder, inside] of folders) {
    if (folder === prefix) continue;
    if (inside.length > LARGEST_GROUP) found.push(...grouped(inside, folder));
    else if (inside.length > 2 || !prefix) found.push([folder, inside]);
    else loose.push(...inside);
  }
  return loose.length ? [[prefix, loose], ...found] : found;
}

function newGroup(path) {
  const element = document.createElement("details");
  element.innerHTML = `<summary><span></span> <span class="muted"></span></summary>
    <div class="charts"></div><button class="more"></button>`;
  element.querySelector("span").textContent = path.slice(0, -1) || GENERAL;
  element.querySelector("summary").hidden = element.open = path === MATCHES;
  element.classList.toggle("matches", path === MATCHES);
  const group = { element, names: [], shown: PAGE };
  element.addEventListener("toggle", () => fill(group));
  element.querySelector(".more").addEventListener("click", () => {
    group.shown += PAGE;
    fill(group);
  });
  return group;
}

function fill({ element, names, shown }) {
  const more = element.querySelector(":scope > .more");
  element.querySelector("summary .muted").textContent = names.length;
  more.hidden = names.length <= shown;
  more.textContent = `Show ${Math.min(names.length - shown, PAGE)} more`;
  arrange(element.querySelector(".charts"), element.open ? names.slice(0, shown).map(panelFor) : []);
}

/** `describe` gives the panel of one metric. */
export function showMetrics(names, search, describe) {
  panelFor = describe;
  const matches = matching(names, search);
  const text = search ? `${matches.length} of ${names.length} match` : `${names.length}`;
  if (count.textContent !== text) count.textContent = text;
  holder.classList.toggle("searched", Boolean(search));
  holder.classList.toggle("unmatched", !matches.length);
  const wanted = new Map([[MATCHES, search ? matches : []], ...grouped(names)]);
  for (const [path, group] of groups) {
    if (wanted.has(path)) continue;
    fill({ ...group, names: [] });
    group.element.remove();
    groups.delete(path);
  }
  [...wanted].forEach(([path, inside], index) => {
    if (!groups.has(path)) {
      groups.set(path, newGroup(path));
      holder.insertBefore(groups.get(path).element, holder.children[index] ?? null);
    }
    const group = groups.get(path);
    if (path === MATCHES && search !== searched) group.shown = PAGE;
    fill(Object.assign(group, { names: inside }));
  });
  searched = search;
}
