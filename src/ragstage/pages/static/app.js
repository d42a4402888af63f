"use strict";
// What every page of the app uses: requests, the status line, the rater's name and plain forms.

let statusTimer;

function say(message, isProblem = false) {
  const status = byId("status");
  status.textContent = message;
  status.className = isProblem ? "problem" : "";
  clearTimeout(statusTimer);
  if (!isProblem) statusTimer = setTimeout(() => (status.textContent = ""), 2500);
}

const awaited = new Set();

function setAwaited(what, isAwaited) {
  if (isAwaited) awaited.add(what);
  else awaited.delete(what);
  byId("working").hidden = !awaited.size;
}

// This page stays in view until the next one has come.
window.addEventListener("beforeunload", () => setAwaited("page", true));
window.addEventListener("pageshow", () => setAwaited("page", false));
window.navigation?.addEventListener("navigateerror", () => setAwaited("page", false));

/** The reply, or null once the status line has said why there is none. With a body, it is a POST. */
async function ask(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, keepalive: true };
  const request = fetch(path, body && { ...post, body: JSON.stringify(body) });
  let problem;
  setAwaited(request, true);
  try {
    const response = await request;
    const isJson = response.headers.get("Content-Type") === "application/json";
    if (response.ok) return await (isJson ? response.json() : response.blob());
    problem = isJson ? (await response.json()).error : await response.text();
  } catch {
    problem = "The server does not answer. Start 'ragstage serve' again, then retry.";
  } finally {
    setAwaited(request, false);
  }
  say(body && path !== "/sign-in" ? `Not saved. ${problem}` : problem, true);
  return null;
}

let isBusy = false;

/** Saves, then goes on. Keys that are pressed in between belong to no case, and are dropped. */
async function saveAndGo(path, body, next, onSaved = () => {}) {
  if (isBusy) return;
  isBusy = true;
  if (await ask(path, body)) {
    onSaved();
    location.replace(next);
  } else isBusy = false;
}

// A key presses the control that names it in data-key. One that is held down counts once.
document.addEventListener("keydown", (event) => {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const isTyping = event.target.closest("input:not([type=checkbox]), textarea, select");
  const isPressing = key === "Enter" && event.target.closest("a, button, summary");
  if (isBusy || isTyping || isPressing || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const controls = [...document.querySelectorAll("[data-key]:not(:disabled)")];
  const control = controls.find((one) => one.dataset.key.split(" ").includes(key));
  if (control) {
    event.preventDefault();
    control.click();
  }
});

byId("who")?.addEventListener("submit", (event) => {
  event.preventDefault();
  const name = encodeURIComponent(byId("rater").value.trim());
  document.cookie = `rater=${name}; path=/; max-age=31536000; samesite=lax`;
  location.reload();
});

// Enter or Escape leaves a one-line field that belongs to no form, so that the keys work again.
document.addEventListener("keydown", (event) => {
  if (event.target.matches("input, select") && (event.key === "Escape" || (event.key === "Enter" && !event.target.form))) event.target.blur();
});

for (const form of document.querySelectorAll("form[data-post]")) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.dataset.confirm && !confirm(form.dataset.confirm)) return;
    if (await ask(form.dataset.post, Object.fromEntries(new FormData(form)))) location.reload();
  });
}

// A browser shows nothing of a download until its first byte, and a large report takes a while.
for (const link of document.querySelectorAll("a[download]")) {
  link.addEventListener("click", async (event) => {
    event.preventDefault();
    const file = await ask(link.href);
    if (file) el("a", { href: URL.createObjectURL(file), download: link.download }).click();
  });
}

for (const field of document.querySelectorAll("[data-submit]")) {
  field.addEventListener("change", () => field.form.requestSubmit());
}

// A list's cases come from the server, a page at a time. It is sent the page's own parameters too.
const caseSource = byId("cases")?.dataset.source;
if (caseSource) {
  const ofPage = Object.fromEntries(new URLSearchParams(location.search));
  browseCases({
    find: (filter, offset, limit) => ask(address(`${caseSource}/cases`, { ...ofPage, ...filter, offset, limit })),
    async open({ id }) {
      const found = await ask(address(`${caseSource}/case`, { ...ofPage, id }));
      return found && caseView(found.view, found.texts);
    },
  });
}
