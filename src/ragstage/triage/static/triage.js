"use strict";
// Filing one case.

const place = embedded("place");
const { view, texts } = embedded("case");

byId("subject").append(el("p", badge(view.outcome, view.verdict), el("span.muted.small", ` ${view.id}`)), caseView(view, texts));

function filing(category) {
  const picked = category === place.judgeError ? byId("correction").selectedOptions[0] : null;
  const correction = picked && [picked.value, Number(picked.dataset.value)];
  return { ...place, category, correction, note: byId("note").value };
}

for (const choice of document.querySelectorAll("[data-category]")) {
  choice.addEventListener("click", () => {
    const { run, waiting } = place;
    const next = waiting === null ? address("/triage", { run }) : address("/triage/case", { run, id: waiting });
    saveAndGo("/triage/file", filing(Number(choice.dataset.category)), next);
  });
}

// Once the rater has filed the case, a change is saved at once. Before that, the note is kept as a draft.
if (place.filed) saveOnLeaving(byId("note"), (note) => ask("/triage/note", { ...place, note }));
if (place.filed === place.judgeError) {
  byId("correction")?.addEventListener("change", async () => {
    if (await ask("/triage/file", filing(place.filed))) say("Saved.");
  });
}

byId("pin")?.addEventListener("click", () => saveAndGo(byId("pin").dataset.path, { run: place.run, id: place.case }));
