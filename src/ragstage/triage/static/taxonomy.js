"use strict";
// One field is saved at a time, so that two people can edit the same category.

for (const field of document.querySelectorAll("[data-field]")) {
  const number = Number(field.closest("[data-category]").dataset.category);
  saveOnLeaving(field, (value) => ask("/triage/category/edit", { number, [field.dataset.field]: value }));
}
