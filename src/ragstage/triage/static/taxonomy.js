"use strict";
// One field is saved at a time, so that two people can edit the same category.

async function saveField(field) {
  const { value } = field;
  if (value === field.defaultValue) return;
  const number = Number(field.closest("[data-category]").dataset.category);
  if (await ask("/triage/category/edit", { number, [field.dataset.field]: value })) {
    field.defaultValue = value;
    say("Saved.");
  }
}

const fields = document.querySelectorAll("[data-field]");
for (const field of fields) field.addEventListener("blur", () => saveField(field));
window.addEventListener("pagehide", () => fields.forEach(saveField));
