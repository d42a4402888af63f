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

/** The selected words of the passage that holds most of them. A drag often starts or ends outside it. */
function selected() {
  const selection = getSelection();
  if (!selection.rangeCount) return null;
  const within = ({ body, doc_id }) => {
    const range = selection.getRangeAt(0).cloneRange();
    if (!range.intersectsNode(body)) return { text: "" };
    if (!body.contains(range.startContainer)) range.setStartBefore(body);
    if (!body.contains(range.endContainer)) range.setEndAfter(body);
    return { text: range.toString().trim(), doc_id };
  };
  const [longest] = passages.map(within).sort((one, other) => other.text.length - one.text.length);
  return longest?.text.length > 1 ? longest : null; // an unsteady click selects a letter
}

function tick(words, evidence) {
  const box = el("input", { type: "checkbox", checked: true });
  const label = el("label.tick", box, el("span.text", words));
  byId("picked").append(label);
  return { box, label, evidence };
}

// A click ends a selection, so the last one is held in the list until another takes its place.
let held = null;

function holdSelection() {
  const evidence = selected();
  if (!evidence) return;
  held?.label.remove();
  held = tick(`"${evidence.text}"${evidence.doc_id ? ` in ${evidence.doc_id}` : ""}`, evidence);
  held.label.classList.add("held");
  byId("add").disabled = false;
}

function addHeld() {
  if (!held) return;
  // New words for the same fact take the place of the old ones.
  for (const { box, evidence: { text } } of held.box.checked ? picks : []) {
    if (text && (text.includes(held.evidence.text) || held.evidence.text.includes(text))) box.checked = false;
  }
  held.label.classList.remove("held");
  picks.push(held);
  held = null;
  byId("add").disabled = true;
  getSelection().removeAllRanges();
}

function save(labels) {
  saveAndGo("/evidence/save", { case: place.case, fingerprint: place.fingerprint, ...labels }, place.onward, remember);
}

showPassages(place.passages);
picks.push(...place.items.map(([words, evidence]) => tick(words, evidence)));
document.addEventListener("selectionchange", holdSelection);
byId("add").addEventListener("click", addHeld);
byId("unanswerable")?.addEventListener("click", () => save({ evidence: [], answerable: false }));

byId("save").addEventListener("click", () => {
  holdSelection();
  addHeld();
  if (!picks.length && !place.unanswerable) return say("Nothing is selected. Select words in a passage, or skip.", true);
  save({ evidence: picks.filter(({ box }) => box.checked).map((one) => one.evidence) });
});

byId("search")?.addEventListener("submit", async (event) => {
  event.preventDefault();
  const field = event.target.elements.words;
  const found = await ask(address("/evidence/passages", { id: place.case, words: field.value }));
  if (found) {
    showPassages(found);
    history.replaceState(null, "", address("/evidence", { id: place.case, words: field.value }));
  }
  field.blur();
});
