// A chart on a run's page, with its controls. It only says what the user asks for, in `panel-…` events that bubble.

import { reportLink } from "./add-to-report.js";
import { Chart } from "./chart.js";
import { COLUMNS } from "./layout.js";

const [MIN_WIDTH, MIN_HEIGHT, MAX_HEIGHT, HEIGHT_STEP] = [2, 140, 800, 20];
const DRAG_PIXELS = 5;
const SCROLL_EDGE = 70;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const within = (low, value, high) => Math.max(low, Math.min(value, high));

/** Calls `move` with how far the pointer has gone on the page, and then `end` with whether it was let go there. */
function onDrag(handle, move, end) {
  handle.addEventListener("pointerdown", (down) => {
    if (down.button) return;
    const listening = new AbortController();
    const listen = (name, listener) => addEventListener(name, listener, { signal: listening.signal });
    const [startX, startY] = [down.pageX, down.pageY];
    let pointer = null;
    const follow = () => move(pointer.clientX + scrollX - startX, pointer.clientY + scrollY - startY, pointer);
    const scrolling = setInterval(() => {
      if (pointer?.clientY < SCROLL_EDGE) scrollBy(0, -20);
      else if (pointer?.clientY > innerHeight - SCROLL_EDGE / 2) scrollBy(0, 20);
    }, 30);
    const finish = (isDropped) => {
      listening.abort();
      clearInterval(scrolling);
      if (pointer) end(isDropped);
    };
    handle.setPointerCapture(down.pointerId);
    listen("pointermove", (event) => {
      if (!pointer && Math.hypot(event.pageX - startX, event.pageY - startY) < DRAG_PIXELS) return;
      pointer = event;
      follow();
    });
    listen("scroll", () => pointer && follow());
    listen("pointerup", () => finish(true));
    listen("pointercancel", () => finish(false));
    listen("keydown", ({ key }) => key === "Escape" && finish(false));
  });
}

function onArrow(handle, action) {
  handle.addEventListener("keydown", (event) => {
    if (!ARROWS[event.key] || event.altKey || event.metaKey) return;
    event.preventDefault();
    action(...ARROWS[event.key]);
  });
}

export class Panel extends Chart {
  /** A panel that `isArranged` is one of the layout's. Any other is only being browsed. */
  constructor(panel, isArranged) {
    super(panel);
    this.isArranged = isArranged;
    this.element.classList.add("panel");
    this.element.querySelector("figcaption").after(document.getElementById("panel-controls").content.cloneNode(true));
    this.element.append(this.control("Resize"));
    this.control("Pin").addEventListener("click", () => this.ask("pin"));
    for (const button of this.element.querySelectorAll("[data-choice]")) {
      if ((button.dataset.choice === "add") === isArranged) button.remove();
      button.addEventListener("click", () => this.ask(button.dataset.choice));
    }
    this.element.querySelector("[data-choice=edit], [data-choice=add]").after(
      reportLink("chart", () => this.#asBlock()),
    );
    if (isArranged) {
      this.#letMove();
      this.#letResize();
    } else {
      this.control("Move").remove();
      this.control("Resize").remove();
    }
    this.describe(panel);
  }

  control(name) {
    return this.element.querySelector(`[data-does="${name}"]`);
  }

  ask(what, more = {}) {
    const detail = { panel: this.panel, ...more };
    this.element.dispatchEvent(new CustomEvent(`panel-${what}`, { bubbles: true, detail }));
  }

  /** Takes a new description. The chart is stale if that changes what it draws. */
  describe(panel) {
    const drawn = ({ lines, note, x, smooth, scale }) => JSON.stringify([lines, note, x, smooth, scale]);
    this.stale ||= drawn(panel) !== drawn(this.panel);
    this.panel = panel;
    this.element.dataset.key = panel.key;
    this.element.dataset.section = panel.section;
    this.setTitle(panel.title);
    for (const control of this.element.querySelectorAll("[data-does]")) {
      control.ariaLabel = `${control.dataset.does} ${panel.title}`;
    }
    this.control("Pin").ariaPressed = Boolean(panel.pinned);
    if (!this.isResizing) this.#showSize(panel);
  }

  #asBlock() {
    const { key, isDefault, added, title, x, smooth, scale } = this.panel;
    const options = {
      run: this.element.closest("[data-run]").dataset.run,
      panel: isDefault && key,
      title: title !== key && title,
      x: x !== "env_steps" && x,
      smooth,
      scale,
    };
    return [...Object.entries(options).filter(([, value]) => value), ...added.map((metric) => ["metric", metric])];
  }

  #showSize({ width, height, columns }) {
    this.element.dataset.width = width ?? columns ?? MIN_WIDTH;
    this.element.classList.toggle("tall", width ? width > MIN_WIDTH : this.element.matches(".large"));
    this.element.style.setProperty("--height", height ? `${height}px` : "");
  }

  #size() {
    return { width: Number(this.element.dataset.width), height: parseInt(getComputedStyle(this.plot).height) };
  }

  #letMove() {
    let drop = null;
    const mark = (place) => {
      delete drop?.element.dataset.drop;
      drop = place;
      if (drop) drop.element.dataset.drop = drop.isAfter ? "after" : "before";
    };
    onArrow(this.control("Move"), (right, down) => this.ask(right + down > 0 ? "later" : "earlier"));
    onDrag(this.control("Move"), (right, down, pointer) => {
      this.element.classList.add("dragged");
      this.element.style.translate = `${right}px ${down}px`;
      mark(this.#placeAt(pointer));
    }, (isDropped) => {
      this.element.classList.remove("dragged");
      this.element.style.translate = "";
      if (isDropped && drop) this.ask("drop", { otherKey: drop.element.dataset.key, isAfter: drop.isAfter });
      mark(null);
    });
  }

  /** Returns the panel under the pointer, and on which side of it this one would go. */
  #placeAt({ clientX, clientY }) {
    const sections = ["pinned", this.panel.home];
    const element = document.elementsFromPoint(clientX, clientY).find((under) =>
      under !== this.element && under.matches("#arranged .panel") && sections.includes(under.dataset.section)
    );
    if (!element) return null;
    const box = element.getBoundingClientRect();
    const isAfter = element.offsetWidth === element.parentElement.offsetWidth
      ? clientY > box.top + box.height / 2
      : clientX > box.left + box.width / 2;
    return { element, isAfter };
  }

  #letResize() {
    const grown = ({ width, height }, columns, steps) => ({
      width: within(MIN_WIDTH, width + columns, COLUMNS),
      height: within(MIN_HEIGHT, height + steps * HEIGHT_STEP, MAX_HEIGHT),
    });
    let start, size;
    onArrow(this.control("Resize"), (right, down) => {
      const { width, height } = grown(
        { ...this.#size(), ...(this.panel.height && { height: this.panel.height }) },
        right,
        down,
      );
      this.ask("resize", right ? { size: { width } } : { size: { height } });
    });
    onDrag(this.control("Resize"), (right, down) => {
      if (!this.isResizing) start = this.#size();
      this.isResizing = true;
      const column = this.element.parentElement.offsetWidth / COLUMNS;
      size = grown(start, Math.round(right / column), Math.round(down / HEIGHT_STEP));
      this.#showSize(size);
    }, (isDropped) => {
      this.isResizing = false;
      if (isDropped) this.ask("resize", { size });
      else this.#showSize(this.panel);
    });
  }
}
