// Inputs for layer sizes and schedules. Each edits the text of a plain input, which is what is sent,
// and leaves that input in view for any text that it cannot show.

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const link = (text, ariaLabel, onclick) =>
  make("button", { type: "button", className: "link", ariaLabel, onclick }, text);

function removeButton(ariaLabel, onclick) {
  const button = link("✕", ariaLabel, onclick);
  button.classList.add("remove");
  return button;
}

/** An input for `values[index]`. What is typed bubbles up to the form as an edit. */
function cell(values, index, ariaLabel, store) {
  const input = make("input", { value: values[index], ariaLabel, inputMode: "decimal", autocomplete: "off" });
  input.addEventListener("input", () => {
    values[index] = input.value;
    store();
  });
  return input;
}

/** For a change in the number of cells: store the text, draw again, and keep the focus nearby. */
function restructure(source, text) {
  source.value = text;
  enhance(source);
  [...source.parentElement.querySelectorAll("input:not([hidden])")].at(-1)?.focus();
  source.dispatchEvent(new Event("input", { bubbles: true }));
}

/** The number in a text such as 100,000 or 1e5, or else NaN. */
function numberIn(text) {
  const plain = /^[1-9]\d{0,2}(,\d{3})+$/.test(text.trim()) ? text.replaceAll(",", "") : text;
  return /^[\d\s.eE+-]+$/.test(plain) && plain.trim() ? Number(plain) : NaN;
}

// Any other text is quoted, so that "1,5" in one cell is refused rather than read as two numbers.
const asItem = (text) => JSON.stringify(Number.isFinite(numberIn(text)) ? numberIn(text) : text);

function layers(source) {
  const shown = (source.value || source.placeholder).replace(/^\[(.*)\]$/, "$1");
  if (!/^[\d\s,]*$/.test(shown) || /\d,\d/.test(shown)) return null;
  const sizes = shown.split(",").map((size) => size.trim()).filter(Boolean);
  const text = (all) => all.map(asItem).join(", ") || "[]";
  const cells = sizes.map((_, index) =>
    make(
      "span",
      {},
      cell(sizes, index, `Size of layer ${index + 1}`, () => (source.value = text(sizes))),
      removeButton(`Remove layer ${index + 1}`, () => restructure(source, text(sizes.toSpliced(index, 1)))),
    )
  );
  source.hidden = true;
  return [...cells, link("Add a layer", null, () => restructure(source, text([...sizes, sizes.at(-1) ?? "64"])))];
}

function pairsIn(text) {
  try {
    const pairs = JSON.parse(text);
    const isPair = (pair) => Array.isArray(pair) && pair.length === 2;
    return pairs.length && pairs.every(isPair) ? pairs.map((pair) => pair.map(String)) : null;
  } catch {
    return null;
  }
}

function plot(pairs) {
  const points = pairs.map((pair) => pair.map(numberIn)).filter((point) => point.every(Number.isFinite));
  const lastStep = Math.max(1, ...points.map(([step]) => step));
  const highest = Math.max(...points.map(([, value]) => value));
  if (points.length < 2 || highest <= 0) return "";
  const x = (step) => 52 + (220 * step) / lastStep;
  const y = (value) => 62 - (54 * value) / highest;
  // After its last pair, a schedule keeps that value.
  const path = [...points, [lastStep * 1.2, points.at(-1)[1]]].map(([step, value]) => `${x(step)} ${y(value)}`);
  return `<svg viewBox="0 0 320 78" role="img" aria-label="The schedule over env steps">
    <path class="axis" d="M52 4V62H320"/>
    <path class="curve" d="M${path.join("L")}"/>
    <text x="47" y="12" text-anchor="end">${Number(highest.toPrecision(3))}</text>
    <text x="47" y="65" text-anchor="end">0</text>
    <text x="272" y="75" text-anchor="middle">${lastStep.toLocaleString("en")} steps</text>
  </svg>`;
}

function schedule(source) {
  const pairs = pairsIn(source.value || source.placeholder);
  const text = (all) => `[${all.map((pair) => `[${pair.map(asItem).join(", ")}]`).join(", ")}]`;
  if (!pairs) {
    return [link("Make it a schedule", null, () => {
      const typed = pairsIn(source.value);
      const level = numberIn(source.value || source.placeholder) || 0.001;
      restructure(source, text(typed ?? [["0", `${level}`], ["100000", `${Number((level / 10).toPrecision(3))}`]]));
    })];
  }
  const figure = make("div", { innerHTML: plot(pairs) });
  const store = () => {
    source.value = text(pairs);
    figure.innerHTML = plot(pairs);
  };
  const rows = pairs.map((pair, index) =>
    make(
      "div",
      { className: "row" },
      cell(pair, 0, `Env step of point ${index + 1}`, store),
      "→",
      cell(pair, 1, `Value at point ${index + 1}`, store),
      removeButton(`Remove point ${index + 1}`, () => {
        const left = pairs.toSpliced(index, 1);
        restructure(source, left.length > 1 ? text(left) : left[0]?.[1] ?? "");
      }),
    )
  );
  const nextPoint = () => [`${numberIn(pairs.at(-1)[0]) * 2 || 100000}`, pairs.at(-1)[1]];
  source.hidden = true;
  return [...rows, link("Add a point", null, () => restructure(source, text([...pairs, nextPoint()]))), figure];
}

/** Draws the input's widget afresh from its text. */
export function enhance(source) {
  const { widget } = source.dataset;
  if (!source.parentElement.matches(`.${widget}`)) {
    const box = make("div", { className: widget });
    source.replaceWith(box);
    box.append(source);
  }
  while (source.nextSibling) source.nextSibling.remove();
  source.hidden = false;
  source.after(...({ layers, schedule }[widget](source) ?? []));
}

/** Turns a drop-down, or a row of layers, into text that lists values for a sweep. */
export function asList(source) {
  if (source.dataset.widget) {
    const now = (source.value || source.placeholder).replace(/^\[(.*)\]$/, "$1");
    if (!now.startsWith("{")) source.value = `{grid_search: [[${now}], [64, 64]]}`;
    enhance(source);
    return source;
  }
  const values = new Set([...source.options].map((option) => option.text));
  const input = make("input", {
    id: source.id,
    name: source.name,
    value: `{grid_search: [${[...values].join(", ")}]}`,
    autocomplete: "off",
  });
  source.replaceWith(input);
  return input;
}
