// The editor's latest drafts in this browser tab. The New run page lists those not yet launched.

const KEPT = 10;

export const draftsOf = (user) => JSON.parse(sessionStorage.getItem(`drafts of ${user}`)) ?? [];

export function store(user, draft) {
  const others = draftsOf(user).filter(({ id }) => id !== draft.id);
  sessionStorage.setItem(`drafts of ${user}`, JSON.stringify([draft, ...others].slice(0, KEPT)));
}

function list(box) {
  const links = draftsOf(box.dataset.user).filter((draft) => !draft.isLaunched).map(({ id, name, savedAt }) => {
    const time = new Date(savedAt).toLocaleTimeString([], { timeStyle: "short" });
    return Object.assign(document.createElement("a"), {
      href: `${box.dataset.editor}?draft=${id}`,
      textContent: `${name ?? "Draft"}, ${time}`,
    });
  });
  box.querySelector("span").replaceChildren(...links);
  box.hidden = !links.length;
}

const box = document.getElementById("drafts");
if (box) addEventListener("pageshow", () => list(box));
