// Uploads a zip of results, and lists each trial as the server finishes it.

import { connected } from "./session.js";

const CUT_SHORT = "The import was cut short. Import it again to continue.";
const form = document.getElementById("upload");
const bar = form.querySelector("progress");
const statusLine = document.getElementById("import-status");
const outcomes = document.getElementById("outcomes");
const rows = outcomes.querySelector("tbody");

function showStatus(text, kind = "muted") {
  statusLine.textContent = text;
  statusLine.className = `caption ${kind}`;
}

function addRow({ trial, run, news, error, of }) {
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
  showStatus(`Read ${rows.rows.length} of ${of}.`);
}

// Says why the server answered with something other than a line for each trial.
function explain(request) {
  bar.hidden = true;
  const type = request.getResponseHeader("Content-Type") ?? "";
  if (type.startsWith("application/json")) {
    showStatus(Object.values(JSON.parse(request.responseText).errors).join(" "), "error");
  } else if (request.status === 401 || (request.status === 200 && request.responseURL !== form.action)) {
    showStatus("You were signed out, so nothing was imported. Press Import again once you are signed in.", "error");
    connected(); // It offers a sign-in, and then gives the form its new token.
  } else if (request.status === 403) {
    showStatus(
      "Nothing was imported: either your sign-in has changed, or you are not a member of that project. " +
        "Press Import to try again.",
      "error",
    );
    connected();
  } else if (request.status === 413) {
    showStatus("A proxy in front of rlweb refused a file of this size. Import it in parts.", "error");
  } else {
    showStatus(CUT_SHORT, "error");
  }
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (form.elements.zip.files[0].size > 2 ** 30) {
    return showStatus("It is larger than 1 GB. Leave out the checkpoints.", "error");
  }
  const request = new XMLHttpRequest();
  const button = form.querySelector("button");
  const hasLines = () => request.getResponseHeader("Content-Type") === "application/jsonl";
  const addNewRows = () => {
    if (!hasLines()) return;
    request.responseText.split("\n").slice(rows.rows.length, -1).forEach((line) => addRow(JSON.parse(line)));
  };
  rows.replaceChildren();
  outcomes.hidden = button.disabled = true;
  bar.hidden = false;
  request.upload.onprogress = ({ loaded, total }) => {
    Object.assign(bar, { max: total, value: loaded });
    showStatus("Uploading.");
  };
  request.onprogress = addNewRows;
  request.onloadend = () => {
    button.disabled = false;
    if (!hasLines()) return explain(request);
    addNewRows();
    if (rows.rows.length !== bar.max) showStatus(CUT_SHORT, "error");
  };
  request.open("POST", form.action);
  request.send(new FormData(form));
});
