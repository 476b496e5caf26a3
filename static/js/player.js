// Plays a recorded episode. Step n is the frame after n steps, with the actions that led to it.

import { get } from "./plots.js";
import { figure, Turns } from "./turns.js";

const OPEN_AGENTS = 2;
const entryOf = (byAgent, agent) => (byAgent && Object.hasOwn(byAgent, agent) ? byAgent[agent] : undefined);

/** One agent's row. The trace has a pair of step and value for each action and each reward. */
class Row {
  constructor(element, trace, seek) {
    const of = (byAgent) => new Map(entryOf(byAgent, element.dataset.agent));
    this.cell = (name) => element.querySelector(`.${name}`);
    this.actions = of(trace.actions);
    this.rewards = of(trace.rewards);
    this.totals = [0];
    for (let step = 1; step <= trace.steps; step++) {
      this.totals.push(this.totals.at(-1) + (this.rewards.has(step) ? this.rewards.get(step) ?? NaN : 0));
    }
    const scale = (values, top, height) => {
      const [low, high] = [Math.min(...values), Math.max(...values)];
      return (value) => (top + height * (high > low ? (high - value) / (high - low) : 0.5)).toFixed(2);
    };
    const finite = this.totals.filter(Number.isFinite);
    const y = scale(finite, 2, 26);
    const firstComponents = [...this.actions].map(([step, action]) => [step, Number([action].flat(9)[0]) || 0]);
    const level = scale(firstComponents.map(([, value]) => value), 34, 9);
    const margin = trace.steps / 50;
    // A job wrote the trace, so only numbers may reach the markup.
    const width = Number(trace.steps) + 2 * margin;
    const returns = finite.map((total, step) => `H${step}V${y(total)}`).join("");
    const actions = firstComponents.map(([step, value]) => `M${Number(step)} ${level(value)}h0.001`).join("");
    this.cell("trace").innerHTML =
      `<svg viewBox="${-margin} 0 ${width} 46" preserveAspectRatio="none" aria-hidden="true">
      <path d="M0 ${y(0)}${returns}"/>
      <path class="actions" d="${actions}"/>
      <path class="now"/>
    </svg>`;
    this.cell("trace").firstChild.addEventListener("click", ({ offsetX, currentTarget }) => {
      seek(Math.round((offsetX / currentTarget.clientWidth) * width - margin));
    });
  }

  show(step) {
    const action = this.actions.has(step) ? JSON.stringify(this.actions.get(step)) : "—";
    Object.assign(this.cell("action"), { textContent: action, title: action });
    this.cell("reward").textContent = step ? figure(this.rewards.has(step) ? this.rewards.get(step) : 0) : "—";
    this.cell("so-far").textContent = figure(this.totals[step]);
    this.cell("now").setAttribute("d", `M${step} 0V46`);
  }
}

export class Player {
  static async load(element) {
    const video = element.querySelector("video");
    // Whole, as a blob: a browser cannot seek in a file that is not served in ranges.
    if (video) video.src = URL.createObjectURL(await (await fetch(element.dataset.video)).blob());
    return new Player(element, video, await get(element.dataset.trace));
  }

  constructor(element, video, trace) {
    Object.assign(this, { element, video, trace, timer: null });
    this.scrubber = element.querySelector("input[type=range]");
    this.button = element.querySelector(".play");
    this.rows = [...element.querySelectorAll("[data-agent]")].map((row) =>
      new Row(row, trace, (step) => this.seek(step))
    );
    this.addAgents();
    this.scrubber.addEventListener("input", () => this.seek(this.scrubber.valueAsNumber));
    this.button.addEventListener("click", () => (this.timer ? this.seek(this.step) : this.play()));
    this.seek(0);
    element.dataset.ready = "";
  }

  /** Gives each agent a fold, which is drawn once it is open. The first trained agents' begin so. */
  addAgents() {
    const [{ steps, turns, terms }, holder] = [this.trace, this.element.querySelector(".agents")];
    this.folds = new Map();
    if (!turns) {
      const textContent = "It was recorded without estimates and action probabilities. Record it again to see them.";
      holder.append(Object.assign(document.createElement("p"), { className: "muted caption", textContent }));
      return;
    }
    const rows = [...this.element.querySelectorAll("tr[data-agent]")];
    const trained = rows.filter((row) => entryOf(turns, row.dataset.agent)?.is_trained);
    const open = (trained.length ? trained : rows).slice(0, OPEN_AGENTS);
    for (const row of rows) {
      const [{ agent }, module] = [row.dataset, row.querySelector(".module").textContent];
      const fold = holder.appendChild(Object.assign(document.createElement("details"), { className: "turns" }));
      const textContent = agent === "default_agent" ? "Inside the episode" : `${agent}, played by ${module}`;
      fold.append(Object.assign(document.createElement("summary"), { textContent }));
      const draw = () => {
        if (!fold.open) return;
        if (!this.folds.has(fold)) {
          const seek = (step) => this.seek(step);
          this.folds.set(fold, new Turns(fold, steps, entryOf(turns, agent), entryOf(terms, agent), seek));
        }
        this.folds.get(fold).show(this.step ?? 0);
      };
      fold.addEventListener("toggle", draw);
      fold.open = open.includes(row);
      draw();
    }
  }

  show(step) {
    const { steps, texts } = this.trace;
    this.scrubber.value = this.step = Math.max(0, Math.min(step, steps));
    const position = `step ${this.step.toLocaleString("en")} of ${steps.toLocaleString("en")}`;
    this.element.querySelector("output").textContent = position;
    if (texts.length && !this.video) {
      Object.assign(this.element.querySelector(".frame"), { hidden: false, textContent: texts[this.step] ?? "" });
    }
    for (const row of this.rows) row.show(this.step);
    for (const [fold, turns] of this.folds) if (fold.open) turns.show(this.step);
  }

  /** Pauses there. */
  seek(step) {
    clearInterval(this.timer);
    this.timer = null;
    this.button.textContent = "Play";
    this.show(step);
    if (!this.video) return;
    this.video.pause();
    this.video.currentTime = (Math.min(this.step, this.trace.frames - 1) + 0.5) / this.trace.frames_per_second;
  }

  play(from = this.step < this.trace.steps ? this.step : 0) {
    this.seek(from);
    const { steps, frames, frames_per_second: rate } = this.trace;
    let [position, before] = [from, performance.now()];
    this.button.textContent = "Pause";
    if (from < frames) this.video?.play().catch(() => {}); // It is refused if paused before it began.
    this.timer = setInterval(() => {
      const now = performance.now();
      const speed = document.getElementById("speed")?.value ?? 1;
      const followsVideo = this.video && Math.floor(position) < frames - 1 && !this.video.error;
      if (this.video) this.video.playbackRate = speed;
      if (!followsVideo) position += ((now - before) / 1000) * rate * speed;
      else if (this.video.ended) position = frames - 1;
      else position = this.video.currentTime * rate;
      before = now;
      if (position >= steps) this.seek(steps);
      else this.show(Math.floor(position));
    }, 30);
  }
}
