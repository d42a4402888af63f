"use strict";
// Marks the significant falls. Each takes a comparison of two runs' cases, so they follow the page, in turn.

async function markFalls() {
  for (const row of document.querySelectorAll("tr[data-falls]")) {
    const fallen = await ask(row.dataset.falls);
    if (!fallen || !row.isConnected) return;
    for (const cell of row.querySelectorAll("[data-metric]")) cell.classList.toggle("fell", fallen.includes(cell.dataset.metric));
    const words = fallen.length > 3 ? counted(fallen.length, "metric") : fallen.join(", ");
    const link = { href: row.dataset.falls.replace("/falls", "/compare"), title: fallen.join(", ") };
    fill(row.querySelector(".falls"), fallen.length > 0 && el("a.badge.bad", link, `✗ worse on ${words}`));
    delete row.dataset.falls;
  }
}

document.addEventListener("updated", markFalls);
markFalls();
