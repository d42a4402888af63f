"use strict";
// The filterable list of cases. Its filter, its page and its open cases are in the address.

const CASES_A_PAGE = 25;

/** `source.find(filter, offset, limit)` gives {total, rows}, and `source.open(row)` the case's element.
 *  Returns a function that lists the cases anew, unless one is being read. */
function browseCases(source) {
  const form = byId("filter");
  const noun = byId("cases").dataset.noun;
  let state, drawn, items;

  function rowItem(row) {
    const toggle = (event) => {
      if (state.filter.id) return;
      event.preventDefault();
      const others = state.open.filter((id) => id !== row.id);
      show({ ...state, open: item.open ? others : [...others, row.id] });
    };
    const summary = el(
      "summary",
      { onclick: toggle },
      el("span.verdict", badge(row.outcome, row.verdict)),
      el("span.question", { dir: "auto" }, row.question || row.id),
      el("span.muted.small.name", [...(row.tags ?? []), row.id].join(" · ")),
    );
    const item = el("details.row", summary);
    item.addEventListener("toggle", async () => {
      if (!item.open || item.children.length > 1) return;
      const view = await source.open(row);
      if (view && item.children.length === 1) item.append(view);
    });
    return item;
  }

  async function drawRows(filter, page) {
    const turn = drawn;
    const offset = (page - 1) * CASES_A_PAGE;
    const found = await source.find(filter, offset, CASES_A_PAGE);
    if (turn !== drawn) return;
    if (!found) return void (drawn = null);
    if (found.total && !found.rows.length) return drawRows(filter, (state.page = Math.ceil(found.total / CASES_A_PAGE)));
    const last = offset + found.rows.length;
    items = new Map(found.rows.map((row) => [row.id, rowItem(row)]));
    fill(byId("rows"), [...items.values()]);
    fill(
      byId("found"),
      found.total ? counted(found.total, noun) : `No ${noun} fits`,
      found.total > CASES_A_PAGE && `, ${offset + 1} to ${last} shown`,
      Object.values(filter).some(Boolean) && [" · ", el("a", { href: "#cases?" }, "Show all")],
    );
    byId("pager").hidden = found.total <= CASES_A_PAGE;
    byId("earlier").disabled = offset === 0;
    byId("later").disabled = last >= found.total;
  }

  async function draw(wanted, isJump) {
    for (const field of form.elements) {
      const value = wanted.get(field.name) ?? "";
      if (field.value !== value) field.value = value;
    }
    const filter = wanted.get("id") ? { id: wanted.get("id") } : Object.fromEntries(new FormData(form));
    const page = Math.max(parseInt(wanted.get("page")) || 1, 1);
    state = { filter, page, open: wanted.getAll("open") };
    const listing = JSON.stringify([filter, page]);
    if (listing !== drawn) {
      drawn = listing;
      await drawRows(filter, page);
    }
    for (const [id, item] of items ?? []) item.open = id === state.filter.id || state.open.includes(id);
    if (isJump) byId("cases").scrollIntoView();
  }

  const keep = keepInAddress("cases", draw);
  const show = ({ filter, page = 1, open }, how) => keep({ ...filter, page: page > 1 ? page : "", open }, how);

  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target }) =>
    show({ filter: Object.fromEntries(new FormData(form)) }, { step: target.matches("input") && target.name }),
  );
  for (const [id, step] of [["earlier", -1], ["later", 1]]) {
    byId(id).addEventListener("click", () => show({ filter: state.filter, page: state.page + step }, { isJump: true }));
  }
  return () => state.open.length || state.filter.id || drawRows(state.filter, state.page);
}
