// One agent's side of a replay: its critic against the return, its choices, and its reward's terms.
// A turn lies at the frame that the agent saw, and a reward at the frame that it came with.

const HEIGHT = 80;
const SHOWN_PARTS = 8;
const MARKED_TURNS = 40;

/** Formats a number to four significant digits. */
export function figure(value) {
  if (value === null || Number.isNaN(value)) return "NaN";
  return Number(value.toPrecision(4)).toLocaleString("en", { maximumSignificantDigits: 6 });
}

const percent = (share) => share > 0 && share < 0.001 ? "<0.1%" : `${Number((100 * share).toFixed(1))}%`;

/** Users' names pass through here, and so stay text. */
function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), className ? { className } : {});
  element.append(...children);
  return element;
}

function extent(lists) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of lists.flat()) {
    if (Number.isFinite(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  return low <= high ? [low, high] : [0, 0];
}

/** A drawing across the episode's steps, with a cursor. A click on it seeks. */
class Strip {
  constructor(steps, seek, content, [top, bottom]) {
    this.steps = steps;
    this.cursor = make("div", "cursor");
    const area = make("div", "area", content, this.cursor);
    area.addEventListener("click", ({ clientX }) => {
      const { left, width } = area.getBoundingClientRect();
      seek(Math.round(((clientX - left) / width) * steps));
    });
    this.element = make("div", "strip", make("div", "ticks", make("span", "", top), make("span", "", bottom)), area);
    this.element.ariaHidden = "true";
  }

  show(step) {
    this.cursor.style.left = `${(100 * step) / this.steps}%`;
  }
}

/** Each line has a `className`, `x` and `y`. With `lower`, it is the band between that and `y`. */
function lineStrip(steps, seek, lines, [low, high] = extent(lines.flatMap((line) => [line.y, line.lower ?? []]))) {
  const level = (value) => (high > low ? 3 + ((HEIGHT - 6) * (high - value)) / (high - low) : HEIGHT / 2).toFixed(2);
  // A job wrote the trace, so only numbers may reach the markup.
  const points = (x, y) =>
    x.flatMap((step, turn) => (Number.isFinite(y[turn]) ? [`${Number(step)} ${level(y[turn])}`] : []));
  const paths = lines.map(({ className, x, y, lower }) => {
    const drawn = [...points(x, y), ...(lower ? points(x, lower).reverse() : [])];
    const path = className.includes("dots") ? drawn.join("h0.001M") : drawn.join("L");
    return drawn.length ? `<path class="${className}" d="M${path}h0.001"/>` : "";
  });
  if (low < 0 && high > 0) paths.unshift(`<path class="zero" d="M0 ${level(0)}H${steps}"/>`);
  const holder = make("div");
  holder.innerHTML = `<svg viewBox="0 0 ${+steps} ${HEIGHT}" preserveAspectRatio="none">${paths.join("")}</svg>`;
  return new Strip(steps, seek, holder.firstChild, [figure(high), high > low ? figure(low) : ""]);
}

/** A row for each action, darker where `shade(turn, column)` is nearer to 1. */
function shadedStrip(steps, seek, frames, { first, count }, shade) {
  const canvas = Object.assign(make("canvas"), { width: steps, height: count });
  canvas.style.height = `${Math.min(Math.max(count * 8, 32), 128)}px`;
  const context = canvas.getContext("2d");
  context.fillStyle = getComputedStyle(document.documentElement).getPropertyValue("--accent");
  frames.forEach((frame, turn) => {
    for (let column = 0; column < count; column++) {
      context.globalAlpha = shade(turn, column) || 0;
      context.fillRect(frame, column, (frames[turn + 1] ?? steps) - frame, 1);
    }
  });
  return new Strip(steps, seek, canvas, [String(first), String(first + count - 1)]);
}

const key = (className, label, text) => make("span", `key ${className}`, `${label} `, make("b", "", text));

export class Turns {
  /** `turns` and `terms` are the agent's entries in the trace. Either may be missing. */
  constructor(element, steps, turns, terms, seek) {
    Object.assign(this, { element, steps, seek, frames: turns?.frames ?? [], updates: [] });
    if (!turns) this.say("It took no turn.");
    else {
      this.position = element.appendChild(make("p", "muted position"));
      this.addEstimate(turns);
      this.addPolicy(turns);
    }
    if (terms) this.addTerms(terms);
  }

  say(...sentences) {
    if (sentences.length) this.element.append(make("p", "muted", sentences.join(" ")));
  }

  /** Adds a strip below a readout, which `read(turn, step)` fills. Before the first turn, `turn` is -1. */
  add(className, strip, read) {
    const readout = make("div", className);
    this.element.append(readout, strip?.element ?? "");
    this.updates.push((turn, step) => {
      strip?.show(step);
      readout.replaceChildren(...read(turn, step));
    });
  }

  addEstimate({ estimate, no_estimate: reason }) {
    const name = estimate?.kind === "q" ? "Q of its action" : "Value";
    this.element.append(make("h3", "", estimate ? `${name} against the return that followed` : "No estimate"));
    if (!estimate) return this.say(reason);
    const { values, returns, completed, gamma, notes } = estimate;
    const lines = [
      { className: "c0", label: name, y: values },
      { className: "c1", label: "Return", y: returns },
      ...(completed ? [{ className: "c1 dashed", label: "Return, completed", y: completed }] : []),
    ].map((line) => ({ ...line, x: this.frames }));
    const dots = values.length > MARKED_TURNS
      ? []
      : lines.map((line) => ({ ...line, className: `${line.className.slice(0, 2)} dots` }));
    this.add(
      "keys estimate",
      lineStrip(this.steps, this.seek, [...lines, ...dots]),
      (turn) => lines.map(({ className, label, y }) => key(className, label, turn < 0 ? "—" : figure(y[turn]))),
    );
    const cut = "The episode was cut off, so the return falls short. The completed one adds the last estimate.";
    this.say(`Discounted by ${gamma} for each of its turns.`, ...(completed ? [cut] : []), ...notes);
  }

  addPolicy({ policy = [], parts, q_values: qValues, no_policy: reason }) {
    if (!policy.length && !qValues) {
      this.element.append(make("h3", "", "No action probabilities"));
      return this.say(reason);
    }
    const addParts = (listed) => listed.forEach((part) => (part.mean ? this.addAmount(part) : this.addChoice(part)));
    addParts(policy.slice(0, SHOWN_PARTS));
    if (policy.length > SHOWN_PARTS) {
      const more = this.element.appendChild(make("button", "link", `Show ${policy.length - SHOWN_PARTS} more parts`));
      const whole = this.element;
      more.addEventListener("click", () => {
        more.replaceWith(this.element = make("div"));
        addParts(policy.slice(SHOWN_PARTS));
        this.element = whole;
        this.show(this.step);
      });
    }
    if (parts > policy.length) this.say(`Of the action's ${parts} parts, the first ${policy.length} were recorded.`);
    if (qValues) this.addChoice(qValues, true);
  }

  addChoice(part, isQ = false) {
    const { name, first, count, taken, values, actions } = part;
    const title = isQ ? "Q value of each action" : `Probability of each action${name ? `: ${name}` : ""}`;
    this.element.append(make("h3", "", title));
    // Q values differ little, so each turn's run from its lowest to its highest.
    const ranges = values.map((row) => (isQ ? extent([row]) : [0, 1]));
    const shade = (turn, column) => {
      const [[low, high], value] = [ranges[turn], values[turn][column]];
      return value === null ? 0 : high > low ? (value - low) / (high - low) : 1;
    };
    const strip = actions ? null : shadedStrip(this.steps, this.seek, this.frames, part, shade);
    this.add(
      `bars ${isQ ? "q-values" : "probabilities"}`,
      strip,
      (turn) =>
        values[Math.max(turn, 0)].map((value, column) => {
          const action = actions?.[Math.max(turn, 0)][column] ?? first + column;
          const isTaken = turn >= 0 && action === taken[turn];
          const text = turn < 0 ? "—" : value === null ? "—" : isQ ? figure(value) : percent(value);
          const bar = make(
            "span",
            isTaken ? "bar taken" : "bar",
            `${action}${isTaken ? " ✓" : ""} `,
            make("b", "", text),
          );
          bar.style.setProperty("--share", `${turn < 0 ? 0 : 100 * shade(turn, column)}%`);
          return bar;
        }),
    );
    if (actions) this.say(`The ${values[0].length} highest of ${count.toLocaleString("en")}, with the one it took.`);
  }

  addAmount({ name, taken, mean, spread, low, high }) {
    this.element.append(make("h3", "", `Mean and spread of its action${name ? `: ${name}` : ""}`));
    const within = (value) => Math.min(Math.max(value, low ?? -Infinity), high ?? Infinity);
    const edge = (sign) => mean.map((value, turn) => within(value + sign * spread[turn]));
    const lines = [
      { className: "c0 band", y: edge(1), lower: edge(-1) },
      { className: "c0", y: mean.map(within) },
      { className: "c1 dots", y: taken },
    ].map((line) => ({ ...line, x: this.frames }));
    const bounds = low === null || high === null ? undefined : [low, high];
    const at = (values, turn) => (turn < 0 ? "—" : figure(values[turn]));
    this.add("keys amount", lineStrip(this.steps, this.seek, lines, bounds), (turn) => [
      key("c0", "Mean", at(mean, turn)),
      key("c0 band", "Standard deviation", at(spread, turn)),
      key("c1 dots", "Taken", at(taken, turn)),
    ]);
  }

  addTerms(terms) {
    this.element.append(make("h3", "", "Reward by term"));
    const x = Array.from({ length: this.steps + 1 }, (_, step) => step);
    // The order, and so the colours, are those of the run's charts.
    const inOrder = Object.entries(terms).sort(([a], [b]) => (a === "other") - (b === "other") || (a < b ? -1 : 1));
    const lines = inOrder.map(([label, pairs], index) => {
      const y = x.map((step) => (step ? 0 : null));
      for (const [step, value] of pairs) y[step] += value;
      let sum = 0;
      return { className: `c${index % 8}`, label, x, y, sums: y.map((value) => (sum += value)) };
    });
    this.add(
      "keys terms",
      lineStrip(this.steps, this.seek, lines),
      (_, step) =>
        lines.map(({ className, label, y, sums }) =>
          key(className, label, step ? `${figure(y[step])}, so far ${figure(sums[step])}` : "—")
        ),
    );
  }

  show(step) {
    this.step = step;
    const turn = this.frames.findLastIndex((frame) => frame <= step);
    if (this.position) {
      const frame = this.frames[turn];
      if (frame === step) this.position.textContent = "Its turn: it sees this frame, and chooses its next action.";
      else if (turn >= 0) this.position.textContent = `As at its last turn, at step ${frame.toLocaleString("en")}.`;
      else this.position.textContent = this.frames.length ? "It has had no turn yet." : "";
    }
    for (const update of this.updates) update(turn, step);
  }
}
