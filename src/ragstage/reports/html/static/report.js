"use strict";
// The report's cases lie in the file. Their details are parsed only when one is opened.

const { rows, run } = embedded("case-rows");
let details;

function fits(row, { id, stage, tag, text }) {
  if (id) return row.id === id;
  if (stage && stage !== row.stage && stage !== row.outcome) return false;
  if (tag && !row.tags?.includes(tag)) return false;
  if (!text) return true;
  row.words ??= [row.id, row.question, row.answer, row.verdict, row.reason].join(" ").toLowerCase();
  return text.toLowerCase().split(/\s+/).every((word) => row.words.includes(word));
}

browseCases({
  find(filter, offset, limit) {
    const found = rows.filter((row) => fits(row, filter));
    return { total: found.length, rows: found.slice(offset, offset + limit) };
  },
  open(row) {
    details ??= embedded("case-details");
    const missing = `This file leaves out the rest of this case. See it with: ragstage show ${run} ${row.id}`;
    return caseView({ ...row, ...(details.cases[rows.indexOf(row)] ?? { missing }) }, details.texts);
  },
});
