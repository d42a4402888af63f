"use strict";
// What every page of the app uses: requests, the status line, the rater's name and plain forms.

let statusTimer;

function say(message, isProblem = false, milliseconds = 2500) {
  const status = byId("status");
  status.textContent = message;
  status.className = isProblem ? "problem" : "";
  clearTimeout(statusTimer);
  if (!isProblem) statusTimer = setTimeout(() => (status.textContent = ""), milliseconds);
}

const awaited = new Set();

function setAwaited(what, isAwaited) {
  if (isAwaited) awaited.add(what);
  else awaited.delete(what);
  byId("working").hidden = !awaited.size;
}

// This page stays in view until the next one has come.
window.addEventListener("beforeunload", () => setAwaited("page", true));
window.addEventListener("pageshow", (event) => {
  setAwaited("page", false);
  // A page that Back takes from the browser's memory would show what was saved then, even after a sign-out.
  if (event.persisted) location.reload();
});
window.navigation?.addEventListener("navigateerror", () => setAwaited("page", false));

/** The reply, or null once the status line has said why there is none. With a body, it is a POST. */
async function ask(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  // A small request outlives its page. A browser refuses that to a large one.
  const request = fetch(path, body && { ...post, keepalive: post.body.length < 16_000 });
  let problem;
  setAwaited(request, true);
  try {
    const response = await request;
    const isJson = response.headers.get("Content-Type") === "application/json";
    if (response.ok) return await (isJson ? response.json() : response.blob());
    // The same address now shows the form to sign in, and then this page again.
    if (response.status === 401 && path !== "/sign-in") {
      if (body) sessionStorage.setItem("message", "Your session ended, so the last change was not saved. Sign in and repeat it.");
      location.reload();
      return null;
    }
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

/** Saves, then goes to `next` or reloads. Keys that are pressed in between belong to no case, and are dropped. */
async function saveAndGo(path, body, next, onSaved = () => {}) {
  if (isBusy) return;
  isBusy = true;
  const reply = await ask(path, body);
  if (reply) {
    onSaved(reply);
    for (const field of drafted) if (field.id in body) localStorage.removeItem(field.dataset.draft);
    if (reply.message) sessionStorage.setItem("message", reply.message);
    if (next) location.replace(next);
    else location.reload();
  } else isBusy = false;
}

if (sessionStorage.getItem("message")) say(sessionStorage.getItem("message"), false, 8000);
sessionStorage.removeItem("message");

// What is typed and not yet saved outlives a move to another case, a reload and a lost session.
const drafted = document.querySelectorAll("[data-draft]");
for (const field of drafted) {
  field.value = localStorage.getItem(field.dataset.draft) ?? field.value;
  if (field.value === field.defaultValue) localStorage.removeItem(field.dataset.draft);
  field.addEventListener("input", () => localStorage.setItem(field.dataset.draft, field.value));
}

/** Lets the button #undo take back this tab's steps, the last first. Returns the function that adds a step. */
function undoable(name, undo) {
  const steps = JSON.parse(sessionStorage.getItem(name) ?? "[]");
  const keep = (kept) => sessionStorage.setItem(name, JSON.stringify(kept));
  byId("undo").disabled = !steps.length;
  byId("undo").addEventListener("click", () => saveAndGo(...undo(steps.at(-1)), () => keep(steps.slice(0, -1))));
  return (step) => keep([...steps, step]);
}

/** Calls `save(value)` when a changed field loses the focus, or the page is left. */
function saveOnLeaving(field, save) {
  async function saveIfChanged() {
    const { value } = field;
    if (value === field.defaultValue || isBusy || !(await save(value))) return;
    field.defaultValue = value;
    if (field.dataset.draft && field.value === value) localStorage.removeItem(field.dataset.draft);
    say("Saved.");
  }
  field.addEventListener("blur", saveIfChanged);
  window.addEventListener("pagehide", saveIfChanged);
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
    saveAndGo(form.dataset.post, Object.fromEntries(new FormData(form)));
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
let refreshCases;
if (caseSource) {
  const ofPage = Object.fromEntries(new URLSearchParams(location.search));
  refreshCases = browseCases({
    find: (filter, offset, limit) => ask(address(`${caseSource}/cases`, { ...ofPage, ...filter, offset, limit })),
    async open({ id }) {
      const found = await ask(address(`${caseSource}/case`, { ...ofPage, id }));
      return found && caseView(found.view, found.texts);
    },
  });
}

const LEAST_MILLISECONDS_BETWEEN_UPDATES = 2000;

/** Replaces the part that shows a run in progress, and reloads the page once the run has ended. */
function keepLive(live, wait = LEAST_MILLISECONDS_BETWEEN_UPDATES) {
  setTimeout(() => {
    if (document.hidden) return keepLive(live);
    const started = performance.now();
    const request = new XMLHttpRequest(); // fetch cannot parse a page, and our policy forbids DOMParser
    request.open("GET", location.href);
    request.responseType = "document";
    request.onerror = () => keepLive(live);
    request.onload = () => {
      const fresh = request.response?.querySelector("[data-live]");
      if (!fresh) return location.reload();
      if (fresh.textContent !== live.textContent) {
        const wasOpen = [...live.querySelectorAll("details")].map((one) => one.open);
        fresh.querySelectorAll("details").forEach((one, at) => (one.open = Boolean(wasOpen[at])));
        live.replaceChildren(...fresh.childNodes);
        live.dispatchEvent(new Event("updated", { bubbles: true }));
        refreshCases?.();
      }
      // A large run takes long to sum up, and the server must not spend most of its time on that.
      keepLive(live, Math.max(LEAST_MILLISECONDS_BETWEEN_UPDATES, 5 * (performance.now() - started)));
    };
    request.send();
  }, wait);
}

for (const live of document.querySelectorAll("[data-live]")) keepLive(live);
