"use strict";
// The filterable list of cases. The address holds the filter, so that a link opens the same view.

const CASES_A_PAGE = 25;

/** `source.find(filter, offset, limit)` gives {total, rows}, and `source.open(row)` the case's element. */
function browseCases(source) {
  const form = byId("filter");
  let offset = 0;
  let latest = 0;

  function rowItem(row, open) {
    const item = el(
      "details.row",
      el(
        "summary",
        el("span.verdict", badge(row.outcome, row.verdict)),
        el("span.question", { dir: "auto" }, row.question || row.id),
        el("span.muted.small.name", [...(row.tags ?? []), row.id].join(" · ")),
      ),
      { open },
    );
    item.addEventListener("toggle", async () => {
      if (!item.open || item.children.length > 1) return;
      const view = await source.open(row);
      if (view && item.children.length === 1) item.append(view);
    });
    return item;
  }

  async function draw(only) {
    const turn = ++latest;
    const found = await source.find(only ? { id: only } : Object.fromEntries(new FormData(form)), offset, CASES_A_PAGE);
    if (!found || turn !== latest) return;
    const last = offset + found.rows.length;
    fill(byId("rows"), found.rows.map((row) => rowItem(row, Boolean(only))));
    fill(
      byId("found"),
      found.total ? counted(found.total, "case") : "No case fits",
      found.total > CASES_A_PAGE && `, ${offset + 1} to ${last} shown`,
      (only || filterText()) && [" · ", el("a", { href: "#cases?" }, "Show all")],
    );
    byId("pager").hidden = found.total <= CASES_A_PAGE;
    byId("earlier").disabled = offset === 0;
    byId("later").disabled = last >= found.total;
  }

  function filterText() {
    return String(new URLSearchParams([...new FormData(form)].filter(([, value]) => value)));
  }

  async function followAddress() {
    const isFilter = location.hash.startsWith("#cases?");
    if (!isFilter && latest) return;
    const wanted = new URLSearchParams(isFilter ? location.hash.slice("#cases?".length) : "");
    for (const field of form.elements) field.value = wanted.get(field.name) ?? "";
    offset = 0;
    await draw(wanted.get("id"));
    if (isFilter) byId("cases").scrollIntoView();
  }

  function turnPage(step) {
    offset += step * CASES_A_PAGE;
    draw().then(() => byId("cases").scrollIntoView());
  }

  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", () => {
    offset = 0;
    history.replaceState(null, "", `#cases?${filterText()}`);
    draw();
  });
  byId("earlier").addEventListener("click", () => turnPage(-1));
  byId("later").addEventListener("click", () => turnPage(1));
  document.addEventListener("click", (event) => {
    if (event.target.closest("a")?.href === location.href) followAddress();
  });
  window.addEventListener("hashchange", followAddress);
  followAddress();
}
