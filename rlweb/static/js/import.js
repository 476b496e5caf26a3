// Uploads a zip of results, and lists each trial as the server finishes it.

const form = document.getElementById("upload");
const bar = form.querySelector("progress");
const said = document.getElementById("said");
const outcomes = document.getElementById("outcomes");
const rows = outcomes.querySelector("tbody");

function say(text, kind = "muted") {
  said.textContent = text;
  said.className = `caption ${kind}`;
}

function list({ trial, run, added, error, of }) {
  const row = rows.insertRow();
  const name = Object.assign(document.createElement(run ? "a" : "span"), { textContent: trial }, run && { href: `/runs/${run}` });
  row.insertCell().append(name);
  const news = added ? `${added.toLocaleString("en")} new iteration${added > 1 ? "s" : ""}` : "Nothing new";
  Object.assign(row.insertCell(), { textContent: error || news, className: error ? "error" : "" });
  outcomes.hidden = false;
  Object.assign(bar, { max: of, value: rows.rows.length });
  say(`Read ${rows.rows.length} of ${of}.`);
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (form.elements.zip.files[0].size > 2 ** 30) return say("It is larger than 1 GB. Leave out the checkpoints.", "error");
  const request = new XMLHttpRequest();
  const button = form.querySelector("button");
  const listNew = () => {
    if (request.status !== 200) return;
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
    listNew();
    if (request.status === 400) say(Object.values(JSON.parse(request.responseText).errors).join(" "), "error");
    else if (request.status === 403) say("Only a member of the project can import into it.", "error");
    else if (request.status !== 200 || bar.value < bar.max) say("The import was cut short. Importing again carries on.", "error");
  };
  request.open("POST", form.action);
  request.send(new FormData(form));
});
