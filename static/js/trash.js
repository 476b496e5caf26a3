// The list of deleted runs: its buttons appear with the first tick, and removal asks by count and name.

const form = document.getElementById("deleted");
const all = document.getElementById("tick-all");

function show({ target }) {
  const boxes = [...form.querySelectorAll("td.tick input")];
  if (target === all) { for (const box of boxes) box.checked = all.checked; }
  const ticked = boxes.filter((box) => box.checked);
  if (all) all.checked = ticked.length > 0 && ticked.length === boxes.length;
  const runs = ticked.reduce((sum, box) => sum + Number(box.dataset.runs), 0);
  document.getElementById("with-ticks").hidden = !ticked.length;
  form.querySelector("[name=remove]").dataset.confirm = [
    `Remove ${runs === 1 ? "this run" : `these ${runs} runs`} for good? This cannot be undone.`,
    ticked.map((box) => box.ariaLabel).join("\n"),
  ].join("\n\n");
}

if (form) {
  form.addEventListener("change", show);
  addEventListener("pageshow", show); // The browser ticks the boxes again on Back.
  if (all?.checked) show({ target: all }); // It was ticked before this script had loaded.
}
