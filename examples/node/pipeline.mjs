// @ts-check
// ragstage run examples/cases.jsonl --command "node examples/node/pipeline.mjs" -k 2
import { readdirSync, readFileSync } from "node:fs";
import { serve } from "./serve.mjs";

const folder = new URL("../corpus/", import.meta.url);
const passages = readdirSync(folder).flatMap((name) =>
  readFileSync(new URL(name, folder), "utf8")
    .trim()
    .split("\n")
    .map((text, line) => ({ id: `${name}#${line + 1}`, doc_id: name, text })),
);

/** @type {(one: string, other: string) => number} */
const sharedWords = (one, other) =>
  (one.toLowerCase().match(/\w{4,}/g) ?? []).filter((word) => other.toLowerCase().includes(word)).length;

/** @type {(query: string, chunks: typeof passages) => typeof passages} */
const ranked = (query, chunks) => [...chunks].sort((a, b) => sharedWords(query, b.text) - sharedWords(query, a.text));

/** @type {import("./protocol.js").Pipeline<(typeof passages)[number]>} */
const pipeline = {
  retrieve: ({ query, k }) => ranked(query, passages).slice(0, k),

  async generate({ question, chunks }) {
    const [best] = ranked(question, chunks);
    if (!best || !sharedWords(question, best.text)) return "I don't know.";
    return { answer: best.text, citations: [best.id] };
  },
};

serve(pipeline);
