"use strict";
// A run's cases come from the server, a page at a time.

const run = embedded("run");

browseCases({
  find: (filter, offset, limit) => ask(address(`/runs/${run}/cases`, { ...filter, offset, limit })),
  async open({ id }) {
    const found = await ask(address(`/runs/${run}/case`, { id }));
    const view = found && caseView(found.view, found.texts);
    view?.append(el("p", el("a", { href: address("/triage/case", { run, id }) }, "File this case under a category of error")));
    return view;
  },
});
