// The Replays tab: two players, and the recordings as they arrive.

import { Player } from "./player.js";

let players;

function loadPlayers() {
  players = Promise.all([...document.querySelectorAll(".player")].map(Player.load));
  document.getElementById("play-all")?.addEventListener(
    "click",
    async () => (await players).forEach((player) => player.play(0)),
  );
  for (const choice of document.querySelectorAll("select[form=showing]")) {
    choice.addEventListener("change", () => choice.form.submit());
  }
}

/** Gives a select the options of a template, and keeps what was chosen. */
function replaceOptions(select, template) {
  const chosen = select.value;
  select.replaceChildren(document.getElementById(template).content.cloneNode(true));
  if ([...select.options].some((option) => option.value === chosen)) select.value = chosen;
}

/** A new replay takes an empty place, or the right one if it was asked for here. Others are offered. */
function followRecordings() {
  for (const select of document.querySelectorAll("select[form=showing]")) replaceOptions(select, "replay-options");
  const form = document.getElementById("record");
  if (form) {
    replaceOptions(form.elements.checkpoint, "checkpoint-options");
    form.hidden = !form.elements.checkpoint.length;
  }
  const [shown, wanted] = ["stage", "recordings"].map((id) => document.getElementById(id).dataset);
  if (shown.sides === wanted.sides && shown.asAsked === wanted.asAsked) return;
  players.then((old) => old.forEach((player) => player.seek(player.step)));
  // After a refused form, the address is the form's.
  htmx.ajax("GET", shown.page + location.search, {
    source: "#stage",
    target: "#stage",
    select: "#stage",
    swap: "outerHTML",
  });
}

loadPlayers();
document.body.addEventListener("htmx:afterSettle", ({ target }) => {
  if (target.id === "stage") loadPlayers();
  if (target.id === "recordings") followRecordings();
});
