"use strict";
// Draws one case, as reports/html/case_view.py describes it.

const SIGNS = {
  good: ["✓", "pass", "found", "right", "supported", "correct", "relevant"],
  bad: ["✗", "fail", "lost", "wrong", "unsupported", "contradicted", "off_topic"],
  warn: ["!", "error", "unjudged", "failed", "part", "version", "incomplete", "partial", "refused"],
};
const CHARACTERS_AROUND_MARKS = 70;

function badge(kind, words = kind) {
  const tone = Object.keys(SIGNS).find((name) => SIGNS[name].includes(kind)) ?? "";
  return kind && el(`span.badge.${tone}`, tone && `${SIGNS[tone][0]} `, words.replaceAll("_", " "));
}

/** Marks count code points, as Python does. `brief` drops the stretches that are far from any mark. */
function marked(text, marks = [], brief = false) {
  const letters = Array.from(text);
  const plain = (start, end) => {
    const head = start ? CHARACTERS_AROUND_MARKS : marks.length ? 0 : 2 * CHARACTERS_AROUND_MARKS;
    const tail = end < letters.length ? CHARACTERS_AROUND_MARKS : 0;
    if (!brief || end - start < head + tail + 40) return letters.slice(start, end).join("");
    const before = letters.slice(start, start + head).join("").replace(/\s+\S{0,20}$/, "");
    const after = letters.slice(end - tail, end).join("").replace(/^\S{0,20}\s+/, "");
    return [before, el("span.gap", before ? " … " : "… "), after];
  };
  let done = 0;
  const parts = marks.map(([start, end, kind]) => {
    const before = plain(done, start);
    done = end;
    return [before, el(`mark.${kind}`, { title: kind }, letters.slice(start, end).join(""))];
  });
  return [parts, plain(done, letters.length)];
}

function chunkItem(chunk, texts) {
  const text = texts[chunk.text];
  const body = el("p.text", text ? marked(text, chunk.marks, true) : el("span.muted", "No text was recorded."));
  if (body.querySelector(".gap")) {
    body.append(" ", el("button.link", { onclick: () => fill(body, marked(text, chunk.marks)) }, "show all"));
  }
  return el(
    `li.chunk.${chunk.badges?.[0][0] ?? ""}`,
    el("div.source", el("b", `${chunk.rank}`), el("span", chunk.source ?? "")),
    chunk.badges?.map(([kind, words]) => badge(kind, words)),
    body,
  );
}

function chunkList(list, texts) {
  const items = el("ol.chunks");
  const draw = (chunks) => {
    const firstBelow = chunks.find((chunk) => chunk.rank > list.cutoff);
    const folded = list.chunks.length - chunks.length;
    const leftOut = list.total - list.chunks.length;
    fill(
      items,
      chunks.map((chunk) => [chunk === firstBelow && el("li.cutoff", `below the top ${list.cutoff}`), chunkItem(chunk, texts)]),
      folded > 0 && el("li", el("button.link", { onclick: () => draw(list.chunks) }, `show ${folded} more`)),
      !folded && leftOut > 0 && el("li.muted.small", `${counted(leftOut, "deeper chunk")} left out.`),
    );
  };
  draw(list.chunks.filter((chunk, at) => at < 5 || chunk.badges));
  return el(
    "section.list",
    el("h4", `${list.heading} `, el("span.muted", counted(list.total, "chunk"))),
    list.lacks && el("p", badge("lost", `lacks ${list.lacks.join(", ")}`)),
    items,
  );
}

function facts(lines) {
  return el(
    "dl.facts",
    lines.map(([name, value, remark]) => [el("dt", name), el("dd", badge(remark), remark && " ", el("span.text", value))]),
  );
}

function claimItem(claim) {
  return el(
    "li",
    badge(claim.verdict),
    " ",
    el("span.text", claim.text),
    claim.unsupported_words && el("p.muted.small.text", `Not supported: ${claim.unsupported_words}`),
    claim.passage && el("p.muted.small.text", `Context: ${claim.passage}`),
  );
}

function evidenceItem(item) {
  return el(
    "li",
    el("p.text", item.words),
    el("p.way", item.way.map(([kind, words], at) => [at > 0 && " → ", badge(kind, words)]), item.loss && el("span.muted.small", ` ${item.loss}`)),
  );
}

function scoreTable(scores) {
  const rows = scores.map(([name, value, reason]) =>
    el("tr", el("th", name), el("td.number", value), el("td.muted.text", reason)),
  );
  return el("details", el("summary", counted(scores.length, "score")), el("div.scroll", el("table", el("tbody", rows))));
}

/** The parts of a case, always in the same places, so that two runs' parts can stand in rows. */
function caseParts(view, texts, about) {
  const part = (heading, content) => content && el("section", el("h3", heading), content);
  const answer = view.answer != null ? [["Answer", marked(view.answer, view.marks)]] : [];
  const verdict = [view.reason && el("b.text", `${view.reason} `), el("span.muted", view.about?.join(" "))];
  return [
    el("p", verdict),
    facts([...about, ...answer, ...(view.attempts ?? [])]),
    part("Evidence", view.evidence && el(view.evidence.length > 1 ? "ol.items" : "ul.items", view.evidence.map(evidenceItem))),
    view.lists && el("div.lists", view.lists.map((list) => chunkList(list, texts))),
    part("Claims in the answer", view.claims && el("ul.items", view.claims.map(claimItem))),
    part("The judge's reasons", view.reasons && facts(view.reasons)),
    view.scores && scoreTable(view.scores),
    view.missing && el("p.notice.text", view.missing),
  ];
}

/** With `view.before`, the case as an earlier run had it stands on the left. */
function caseView(view, texts) {
  const given = (one) => one.given ?? [];
  const links = view.links?.map(([words, href]) => el("p", el("a", { href }, words)));
  if (!view.before) return el("div.case", caseParts(view, texts, [["Question", view.question], ...given(view)]), links);
  const isShared = (line) => [view.before, view].every((one) => !one.given || one.given.some((its) => String(its) === String(line)));
  const side = (name, one) => {
    const parts = caseParts(one, texts, given(one).filter((line) => !isShared(line)));
    return el(`div.side.${name.toLowerCase()}`, el("h3", `${name} `, badge(one.outcome, one.verdict)), parts.map((part) => el("div", part)));
  };
  const shared = facts([["Question", view.question], ...given(view).filter(isShared)]);
  return el("div.case", shared, el("div.sides", side("Before", view.before), side("After", view)), links);
}
