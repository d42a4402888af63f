"use strict";
// Filing one case.

const place = embedded("place");
const { view, texts } = embedded("case");

byId("subject").append(el("p", badge(view.outcome, view.verdict), el("span.muted.small", ` ${view.id}`)), caseView(view, texts));

for (const choice of document.querySelectorAll("[data-category]")) {
  choice.addEventListener("click", () => {
    const { run, waiting } = place;
    const category = Number(choice.dataset.category);
    const picked = category === place.judgeError ? byId("correction").selectedOptions[0] : null;
    const correction = picked && [picked.value, Number(picked.dataset.value)];
    const next = waiting === null ? address("/triage", { run }) : address("/triage/case", { run, id: waiting });
    saveAndGo("/triage/file", { ...place, category, correction, note: byId("note").value }, next);
  });
}

byId("pin")?.addEventListener("click", async () => {
  const added = await ask("/triage/pin", { run: place.run, id: place.case });
  if (added) say(`Pinned as ${added.id} in ${added.file}.`);
});
