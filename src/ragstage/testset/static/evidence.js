"use strict";
// Evidence is picked by selecting words in a passage.

const place = embedded("place");
const picks = [];
let passages;

function showPassages(found) {
  passages = found.map((passage) => ({ ...passage, body: el("p.text", marked(passage.text, passage.marks)) }));
  const items = passages.map(({ doc_id, body }) => el("li.chunk", el("div.source", el("span", doc_id ?? "")), body));
  fill(byId("passages"), items.length ? items : el("li.muted", "No passage was found."));
}

/** The selected words of the passage in which the selection starts. */
function selected() {
  const selection = getSelection();
  const range = selection.rangeCount ? selection.getRangeAt(0).cloneRange() : null;
  const passage = range && passages.find(({ body }) => body.contains(range.startContainer));
  if (!passage) return null;
  if (!passage.body.contains(range.endContainer)) range.setEndAfter(passage.body);
  const text = range.toString().trim();
  return text ? { text, doc_id: passage.doc_id } : null;
}

function pick(words, evidence) {
  const box = el("input", { type: "checkbox", checked: true });
  picks.push({ box, evidence });
  byId("picked").append(el("label.tick", box, el("span.text", words)));
}

function pickSelection() {
  const evidence = selected();
  if (!evidence) return;
  // New words for the same fact take the place of the old ones.
  for (const { box, evidence: { text } } of picks) {
    if (text && (text.includes(evidence.text) || evidence.text.includes(text))) box.checked = false;
  }
  pick(`"${evidence.text}"${evidence.doc_id ? ` in ${evidence.doc_id}` : ""}`, evidence);
  getSelection().removeAllRanges();
}

showPassages(place.passages);
for (const [words, evidence] of place.items) pick(words, evidence);
document.addEventListener("selectionchange", () => (byId("add").disabled = !selected()));
byId("add").addEventListener("click", pickSelection);

byId("save").addEventListener("click", () => {
  pickSelection();
  const evidence = picks.filter(({ box }) => box.checked).map((one) => one.evidence);
  saveAndGo("/evidence/save", { case: place.case, fingerprint: place.fingerprint, evidence }, place.onward);
});

byId("search")?.addEventListener("submit", async (event) => {
  event.preventDefault();
  const field = event.target.elements.words;
  const found = await ask(address("/evidence/passages", { id: place.case, words: field.value }));
  if (found) showPassages(found);
  field.blur();
});
