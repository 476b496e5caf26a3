// "Add to report" opens its form in a dialog, so that the page stays as it is.

const dialog = document.getElementById("add-to-report"); // Absent for a user who can change no project.

/** Returns a link for a figure that a script draws. `optionsOf` gives its block's names and values, when it is used. */
export function reportLink(kind, optionsOf) {
  const link = Object.assign(document.createElement("a"), { className: "add-to-report", textContent: "Add to report" });
  link.hidden = !dialog;
  if (!dialog) return link;
  link.href = dialog.dataset.url;
  const aim = () => (link.search = new URLSearchParams({ kind, query: new URLSearchParams(optionsOf()) }));
  for (const name of ["pointerdown", "click"]) link.addEventListener(name, aim);
  return link;
}

document.addEventListener("click", (event) => {
  if (event.target.closest("#add-to-report .close")) dialog.close();
  const link = event.target.closest("a.add-to-report");
  if (!link || !dialog || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  dialog.innerHTML = '<p class="loading">Loading…</p>';
  dialog.showModal();
  htmx.ajax("GET", link.href, { source: dialog }).catch(() => {});
});

dialog?.addEventListener("htmx:responseError", ({ detail }) => {
  const textContent = `It was not added: the server answered ${detail.xhr.status}.`;
  const message = Object.assign(document.createElement("p"), { className: "notice error", role: "alert", textContent });
  dialog.querySelector(".loading, .error")?.remove();
  dialog.prepend(message);
});
