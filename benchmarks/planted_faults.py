"""Plants each stage's fault in a share of the XQuAD cases that passed, and checks the diagnosis.

    python benchmarks/planted_faults.py DATA

The generator reads the answer off its context, and correctness is exact match. So the true stage of each
broken case, and the true gain from taking the fault out, are known.
"""

import random
import sys
import tempfile
from pathlib import Path

from xquad_bot import Retriever, cut, read_lines

import ragstage
from ragstage.records.run import STAGES

SHARE, K, CANDIDATES = 0.2, 5, 20
DECOY = {"id": "decoy", "doc_id": "decoy", "text": "A confident passage with the wrong answer."}


class Planted:
    """A sound pipeline, but for one fault that strikes the cases in `struck`."""

    def __init__(self, chunks, cases, fault=None, struck=()):
        self.chunks, self.cases, self.fault, self.struck = chunks, cases, fault, set(struck)
        if fault == "corpus":  # sentences go missing from the documents themselves
            for case in (cases[name] for name in self.struck):
                self.chunks = [
                    chunk | {"text": chunk["text"].replace(quote(case), " ")} for chunk in self.chunks
                ]
        self.retriever = Retriever(self.chunks)

    def strikes(self, fault, inputs):
        return fault == self.fault and inputs["case"] in self.struck

    def parted(self, chunks, inputs):
        wanted = quote(self.cases[inputs["case"]])
        return [c for c in chunks if wanted in c["text"]], [c for c in chunks if wanted not in c["text"]]

    def rewrite(self, question, inputs):
        return " ".join(question.split()[:2]) if self.strikes("query", inputs) else question

    def retrieve(self, query, k, inputs):
        found = self.retriever.retrieve(query, k + 10)
        holders, others = self.parted(found, inputs)
        if self.strikes("retrieval", inputs):
            found = others
        elif self.strikes("ranking", inputs):
            found = others[: CANDIDATES + 5] + holders + others[CANDIDATES + 5 :]
        elif self.strikes("chunking", inputs):
            wanted = quote(self.cases[inputs["case"]])
            at = random.Random(wanted).randint(len(wanted) // 4, 3 * len(wanted) // 4)
            found = [
                c | {"text": c["text"][: c["text"].index(wanted) + at]} if c in holders else c for c in found
            ]
        elif self.strikes("distraction", inputs):
            found = [*holders, DECOY, *others]
        return found[:k]

    def rerank(self, query, chunks, inputs):
        holders, others = self.parted(chunks, inputs)
        return others + holders if self.strikes("rerank", inputs) else chunks

    def pack(self, chunks, inputs):
        return self.parted(chunks, inputs)[1] if self.strikes("context", inputs) else chunks

    def generate(self, question, chunks, inputs):
        if DECOY in chunks or self.strikes("generation", inputs):
            return "a wrong answer"
        return self.cases[inputs["case"]]["reference"] if self.parted(chunks, inputs)[0] else "I don't know."


def quote(case):
    return case["evidence"][0]["text"]


def exact_match(criterion, sample):
    return sample.answer in sample.reference


def main(data):
    folder = Path(data, "xquad/en")
    chunks = cut(read_lines(folder / "corpus.jsonl"), None)
    cases = {
        case["id"]: case | {"inputs": {"case": case["id"]}} for case in read_lines(folder / "cases.jsonl")
    }

    def run(pipeline, chosen):
        with tempfile.TemporaryDirectory() as store:
            options = {"k": K, "candidates": CANDIDATES, "metrics": "correctness", "store": store}
            return ragstage.evaluate(chosen, pipeline, judge=exact_match, corpus=pipeline.chunks, **options)

    sound = run(Planted(chunks, cases), list(cases.values()))
    passed = [case.id for case in sound.cases if case.outcome == "pass"]
    print(f"{len(passed)} of {len(cases)} cases pass without a fault; each run below is of those.\n")
    print(
        "| Planted at | Cases broken | Given that stage | True gain | `recoverable` | Holds it "
        "|\n|---|--:|--:|--:|---|---|"
    )
    for stage in STAGES[:-1]:
        struck = random.Random(stage).sample(passed, round(SHARE * len(passed)))
        faulty = run(Planted(chunks, cases, stage, struck), [cases[name] for name in passed])
        broken = [case for case in faulty.cases if case.outcome != "pass"]
        named, gain = sum(case.stage == stage for case in broken) / len(broken), len(broken) / len(passed)
        summary = faulty.stages[stage]
        if estimate := summary.recoverable:
            said, holds = (
                f"{estimate.mean:.3f} ({estimate.low:.3f} to {estimate.high:.3f})",
                estimate.low <= gain <= estimate.high,
            )
        else:
            said, holds = (
                f"null; at most {summary.cases / len(passed):.3f}",
                gain <= summary.cases / len(passed),
            )
        print(
            f"| `{stage}` | {len(broken)} | {named:.1%} | {gain:.3f} | {said} | {'yes' if holds else 'NO'} |",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
