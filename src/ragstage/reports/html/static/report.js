"use strict";
// The report's cases lie in the file. Their details come last in it, and are unpacked when one is opened.

const { rows, run } = embedded("case-rows");
const isRead = new Promise((resolve) => document.addEventListener("DOMContentLoaded", resolve));
let details;

async function unpackDetails() {
  await isRead;
  const packed = atob(byId("case-details").textContent);
  const bytes = new Uint8Array(packed.length);
  for (let at = 0; at < packed.length; at++) bytes[at] = packed.charCodeAt(at);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}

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
  async open(row) {
    const { cases, texts } = await (details ??= unpackDetails());
    const missing = `This file leaves out the rest of this case. See it with: ragstage show ${run} ${row.id}`;
    return caseView({ ...row, ...(cases[rows.indexOf(row)] ?? { missing }) }, texts);
  },
});
