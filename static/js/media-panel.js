// One name's media under a slider. It fetches only what it shows, and only while it is in view.

import { reportLink } from "./add-to-report.js";
import { drawBars, drawHistory, dropBars } from "./media-histograms.js";
import { coalesced, get } from "./plots.js";

const ITEMS_PER_FRAME = 12;
const SHOWN_TEXT_BYTES = 50000;
const STEPS = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 };

const count = (number) => number.toLocaleString("en");

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const linkButton = (text, onclick) => element("button", { type: "button", className: "link", onclick }, text);

/** For each kind, makes an item's element. It is ready to be shown, so that nothing flickers. */
const VIEWS = {
  async image({ url }, label) {
    const image = element("img", { src: url, alt: label });
    await image.decode().catch(() => (image.alt = `${label} cannot be shown.`));
    image.classList.toggle("coarse", image.naturalWidth < 200);
    return element("a", { href: url }, image);
  },
  video: ({ url }, label) => element("video", { src: url, ariaLabel: label, controls: true, muted: true, loop: true }),
  async text({ url, size }) {
    const response = await fetch(url, { headers: { Range: `bytes=0-${SHOWN_TEXT_BYTES - 1}` } });
    const text = response.ok ? await response.text() : "This text cannot be fetched.";
    const rest = size > SHOWN_TEXT_BYTES ? ["… ", element("a", { href: url }, "All of it")] : [];
    return element("pre", {}, text, ...rest);
  },
  histogram: () => element("div"),
};

/** One run's part of a panel. */
class Cell {
  offset = 0;
  shown = new Map();

  constructor(panel, run) {
    this.panel = panel;
    const { name, kind } = panel;
    const shown = () => ({ run: run.id, name, kind, iteration: this.iteration, skip: this.offset || "" });
    this.adding = ["image", "video"].includes(kind) && reportLink("media", shown);
    this.items = element("div", { className: "media-items" });
    if (panel.kind === "text") this.items.tabIndex = 0;
    this.caption = element("p");
    this.element = element("div", { className: "media-cell" }, this.items, this.caption);
    if (run.name === undefined) return;
    const mark = element("span", { className: `module muted c${run.place % 8}` }, String(run.id));
    const link = element("a", { href: `/runs/${run.id}/media`, title: run.name }, run.name);
    this.element.prepend(element("h3", {}, mark, " ", link));
  }

  async show(frame) {
    const { kind, name } = this.panel;
    const items = frame?.items ?? [];
    const views = await Promise.all(
      items.map((item) => this.shown.get(item.id) ?? VIEWS[kind](item, `${name} at iteration ${item.iteration}`)),
    );
    const children = [...this.items.children];
    if (views.length !== children.length || views.some((view, place) => view !== children[place])) {
      const wasPlaying = children.some((child) => child.paused === false);
      for (const child of children) if (!views.includes(child)) dropBars(child);
      this.items.replaceChildren(...views);
      if (wasPlaying) this.play();
    }
    this.shown = new Map(items.map((item, place) => [item.id, views[place]]));
    this.iteration = items[0]?.iteration;
    this.caption.replaceChildren(...this.describe(frame), ...(items.length && this.adding ? [this.adding] : []));
    if (kind === "histogram") await Promise.all(items.map((item, place) => drawBars(views[place], item)));
  }

  describe(frame) {
    if (!frame) return ["This run has nothing under this name."];
    if (frame.first === null) return ["All of it came after the checkpoint that the run went back to."];
    const [item] = frame.items;
    if (!item) return [`Its first comes at ${this.panel.position(frame.first)}.`];
    const when = `Iteration ${count(item.iteration)} · ${count(item.env_steps)} env steps`;
    if (frame.total <= ITEMS_PER_FRAME) return [when];
    const end = this.offset + frame.items.length;
    const more = linkButton(end < frame.total ? "Show the next" : "Show the first", async () => {
      this.offset = end < frame.total ? end : 0;
      this.panel.hold();
      await this.panel.load();
      this.caption.querySelector("button")?.focus();
    });
    return [`${when} · ${this.offset + 1} to ${end} of ${count(frame.total)}`, more];
  }

  play() {
    // A video that is replaced before it has begun rejects this.
    for (const video of this.items.querySelectorAll("video")) video.play().catch(() => {});
  }
}

export class Panel {
  /** The position on the axis that is asked for. With null, the panel follows the latest. */
  at = null;
  steps = 0;
  changes = 0;
  drawnChanges = 0;
  isInView = false;
  isDragged = false;
  frames = [];

  constructor({ name, kind }, runs, { axis, plotly }) {
    Object.assign(this, { name, kind, runs, axis, plotly });
    this.figure = document.getElementById("media-panel").content.firstElementChild.cloneNode(true);
    this.figure.classList.add(kind);
    this.figure.classList.toggle("across", runs[0].name !== undefined);
    this.figure.querySelector("h2").textContent = name;
    this.cells = runs.map((run) => new Cell(this, run));
    this.load = coalesced(() => this.fetchAndShow());
    this.connectSlider();
    const cells = this.figure.querySelector(".media-cells");
    for (const type of ["play", "pointerdown"]) cells.addEventListener(type, () => this.hold(), true);
    if (kind === "video") this.figure.querySelector(".media-actions").append(linkButton("Play all", () => this.play()));
    new IntersectionObserver((entries) => {
      this.isInView = entries.at(-1).isIntersecting;
      if (this.isInView && this.isStale) this.load();
    }, { rootMargin: "300px" }).observe(this.figure);
  }

  connectSlider() {
    const slider = this.slider = this.figure.querySelector("input");
    slider.ariaLabel = `${this.axis === "iteration" ? "Iteration" : "Env steps"} of ${this.name}`;
    slider.addEventListener("input", () => this.moveTo(slider.valueAsNumber));
    slider.addEventListener("pointerdown", () => (this.isDragged = true));
    for (const type of ["pointerup", "pointercancel"]) slider.addEventListener(type, () => (this.isDragged = false));
    // Most positions have no media, so a key goes to the next that has.
    slider.addEventListener("keydown", (event) => {
      if (!STEPS[event.key] || event.altKey || event.metaKey) return;
      event.preventDefault();
      this.step(STEPS[event.key]);
    });
    for (const button of this.figure.querySelectorAll("[data-step]")) {
      button.ariaLabel = `${button.dataset.step < 0 ? "Earlier" : "Later"} ${this.name}`;
      button.addEventListener("click", () => this.step(Number(button.dataset.step)));
    }
  }

  update({ tracks, version }) {
    this.tracks = tracks;
    if (version === this.version) return;
    this.version = version;
    this.redraw();
  }

  get isStale() {
    return this.drawnChanges < this.changes;
  }

  redraw() {
    this.changes += 1;
    if (this.isInView) this.load();
  }

  position(x) {
    return this.axis === "iteration" ? `iteration ${count(x)}` : `${count(x)} env steps`;
  }

  moveTo(x) {
    this.at = x >= Number(this.slider.max) ? null : x;
    for (const cell of this.cells) cell.offset = 0;
    this.load();
  }

  step(direction) {
    this.steps += direction;
    this.load();
  }

  /** Stops following, so that newer items do not replace one that is being played or read. */
  hold() {
    this.at ??= this.shownAt ?? null;
  }

  play() {
    for (const video of this.figure.querySelectorAll("video")) video.currentTime = 0;
    for (const cell of this.cells) cell.play();
  }

  /** Takes one of the steps that keys have asked for. It needs the latest frames for that. */
  takeStep() {
    const direction = Math.sign(this.steps);
    this.steps -= direction;
    if (!direction || this.shownAt === undefined) return;
    const next = Math.min(...this.frames.map((frame) => frame?.next ?? Infinity));
    this.moveTo(direction > 0 ? next : Math.max(this.shownAt - 1, Number(this.slider.min)));
  }

  async fetchAndShow() {
    this.takeStep();
    const { isStale: wasStale, at: asked, changes } = this;
    this.frames = await Promise.all(this.tracks.map((track, place) => {
      const query = new URLSearchParams({ x: this.axis, offset: this.cells[place].offset });
      if (asked !== null) query.set("at", asked);
      return track && get(`/media-tracks/${track}/frame?${query}`);
    }));
    this.placeSlider(asked);
    if (this.kind === "histogram" && wasStale) {
      const plot = this.figure.querySelector(".media-history");
      await drawHistory(plot, this.tracks[0], this.plotly, (iteration) => this.moveTo(iteration));
    }
    const cells = this.figure.querySelector(".media-cells");
    if (!this.cells[0].element.isConnected) cells.replaceChildren(...this.cells.map((cell) => cell.element));
    await Promise.all(this.cells.map((cell, place) => cell.show(this.frames[place])));
    this.drawnChanges = changes;
    if (this.steps) this.load();
  }

  placeSlider(asked) {
    const { slider } = this;
    const frames = this.frames.filter((frame) => frame && frame.first !== null);
    const shown = frames.flatMap((frame) => frame.items.map((item) => item[this.axis]));
    slider.disabled = !frames.length;
    if (!frames.length) return;
    slider.min = Math.min(...frames.map((frame) => frame.first));
    slider.max = Math.max(...frames.map((frame) => frame.last));
    this.shownAt = shown.length ? Math.max(...shown) : Number(slider.min);
    if (!this.isDragged && asked === this.at) slider.value = this.shownAt;
    slider.ariaValueText = slider.parentElement.lastElementChild.textContent = this.position(this.shownAt);
  }
}
