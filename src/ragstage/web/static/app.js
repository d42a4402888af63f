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

/** The reply, or null once the status line has said why there is none. With a body, it is a POST. */
async function ask(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, keepalive: true };
  let problem;
  try {
    const response = await fetch(path, body && { ...post, body: JSON.stringify(body) });
    const isJson = response.headers.get("Content-Type") === "application/json";
    const reply = isJson ? await response.json() : { error: await response.text() };
    if (response.ok) return reply;
    problem = reply.error;
  } catch {
    problem = "The server does not answer. Start 'ragstage serve' again, then retry.";
  }
  say(body && path !== "/sign-in" ? `Not saved. ${problem}` : problem, true);
  return null;
}

function address(path, parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value != null && value !== "");
  return `${path}?${new URLSearchParams(given)}`;
}

/** A tab keeps its own rater, and a new tab starts with the last name that was given. */
function rater() {
  return byId("rater").value.trim();
}

if (byId("rater")) {
  byId("rater").value = sessionStorage.getItem("rater") ?? localStorage.getItem("rater") ?? "";
  sessionStorage.setItem("rater", rater());
  byId("rater").addEventListener("change", () => {
    for (const storage of [sessionStorage, localStorage]) storage.setItem("rater", rater());
  });
  byId("rater").addEventListener("keydown", (event) => event.key === "Enter" && event.target.blur());
}

for (const form of document.querySelectorAll("form[data-post]")) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.dataset.confirm && !confirm(form.dataset.confirm)) return;
    if (await ask(form.dataset.post, Object.fromEntries(new FormData(form)))) location.reload();
  });
}

for (const field of document.querySelectorAll("[data-submit]")) {
  field.addEventListener("change", () => field.form.requestSubmit());
}
