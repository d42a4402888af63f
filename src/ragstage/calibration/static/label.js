"use strict";
// Each choice is saved before the next case is shown.

// The next case has the same address, and must start at its top.
history.scrollRestoration = "manual";

const place = embedded("place");
const { run, criterion, size, skipped, rater } = place;

function takeBack({ draft, ...last }) {
  if (draft) localStorage.setItem(...draft); // the note returns with its case
  return ["/label/save", { ...last, value: null }, address("/label", { run, criterion, size: last.size, skipped: last.skipped })];
}

const remember = place.revised ? () => {} : undoable(JSON.stringify(["labelled", run, criterion, rater]), takeBack);

function shareSupported(value) {
  const sentences = [...document.getElementsByName("unsupported")];
  const unsupported = sentences.filter((box) => box.checked).length;
  return value === 0 && unsupported ? 1 - unsupported / sentences.length : null;
}

for (const choice of document.querySelectorAll("[data-value]")) {
  choice.addEventListener("click", () => {
    const value = Number(choice.dataset.value);
    const label = { ...place, value, share: shareSupported(value), note: byId("note").value };
    const next = address("/label", { run, criterion, size, skipped });
    saveAndGo("/label/save", label, next, () => remember({ ...place, draft: [byId("note").dataset.draft, label.note] }));
  });
}

if (place.revised) {
  const { view, texts } = embedded("case");
  byId("subject").append(caseView(view, texts));
  saveOnLeaving(byId("note"), (note) => ask("/label/save", { ...place, value: null, note }));
}
