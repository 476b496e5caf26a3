// Uploads a zip of results, and lists each trial as the server finishes it.

import { connected } from "./session.js";

const CUT_SHORT = "The import was cut short. Importing again carries on.";
const form = document.getElementById("upload");
const bar = form.querySelector("progress");
const said = document.getElementById("said");
const outcomes = document.getElementById("outcomes");
const rows = outcomes.querySelector("tbody");

function say(text, kind = "muted") {
  said.textContent = text;
  said.className = `caption ${kind}`;
}

function list({ trial, run, news, error, of }) {
  const row = rows.insertRow();
  const name = Object.assign(
    document.createElement(run ? "a" : "span"),
    { textContent: trial },
    run && { href: `/runs/${run}` },
  );
  row.insertCell().append(name);
  const result = error || news[0].toUpperCase() + news.slice(1);
  Object.assign(row.insertCell(), { textContent: result, className: error ? "error" : "" });
  outcomes.hidden = false;
  Object.assign(bar, { max: of, value: rows.rows.length });
  say(`Read ${rows.rows.length} of ${of}.`);
}

// Says why the server answered with something other than a line for each trial.
function explain(request) {
  bar.hidden = true;
  const type = request.getResponseHeader("Content-Type") ?? "";
  if (type.startsWith("application/json")) {
    say(Object.values(JSON.parse(request.responseText).errors).join(" "), "error");
  } else if (request.status === 401 || (request.status === 200 && request.responseURL !== form.action)) {
    say("You were signed out, so nothing was imported. Press Import again once you are signed in.", "error");
    connected(); // It offers a sign-in, and then gives the form its new token.
  } else if (request.status === 403) {
    say(
      "Nothing was imported: either your sign-in has changed, or you are no member of that project. " +
        "Press Import to try again.",
      "error",
    );
    connected();
  } else if (request.status === 413) {
    say("A proxy in front of rlweb refused a file of this size. Import it in parts.", "error");
  } else {
    say(CUT_SHORT, "error");
  }
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (form.elements.zip.files[0].size > 2 ** 30) {
    return say("It is larger than 1 GB. Leave out the checkpoints.", "error");
  }
  const request = new XMLHttpRequest();
  const button = form.querySelector("button");
  const hasLines = () => request.getResponseHeader("Content-Type") === "application/jsonl";
  const listNew = () => {
    if (!hasLines()) return;
    request.responseText.split("\n").slice(rows.rows.length, -1).forEach((line) => list(JSON.parse(line)));
  };
  rows.replaceChildren();
  outcomes.hidden = button.disabled = true;
  bar.hidden = false;
  request.upload.onprogress = ({ loaded, total }) => {
    Object.assign(bar, { max: total, value: loaded });
    say("Uploading.");
  };
  request.onprogress = listNew;
  request.onloadend = () => {
    button.disabled = false;
    if (!hasLines()) return explain(request);
    listNew();
    if (rows.rows.length !== bar.max) say(CUT_SHORT, "error");
  };
  request.open("POST", form.action);
  request.send(new FormData(form));
});
