"use strict";
// Each choice is saved before the next case is shown.

// The next case has the same address, and must start at its top.
history.scrollRestoration = "manual";

const place = embedded("place");
const { run, criterion, size, skipped, rater } = place;
const trailName = JSON.stringify(["labelled", run, criterion, rater]);
const trail = JSON.parse(sessionStorage.getItem(trailName) ?? "[]");
const remember = (steps) => sessionStorage.setItem(trailName, JSON.stringify(steps));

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
    saveAndGo("/label/save", label, next, () => remember([...trail, place]));
  });
}

byId("undo").disabled = !trail.length;
byId("undo").addEventListener("click", () => {
  const last = trail.at(-1);
  const back = address("/label", { run, criterion, size: last.size, skipped: last.skipped });
  saveAndGo("/label/save", { ...last, value: null }, back, () => remember(trail.slice(0, -1)));
});
