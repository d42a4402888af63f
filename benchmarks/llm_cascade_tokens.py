"""The prompt tokens that five metrics take for a real answer, with the LLM alone and with the cascade.

Usage: python benchmarks/llm_cascade_tokens.py DATA [--rows N] [--keep FILE]

The answers are RAGTruth's, to questions. It has no references, so each takes the shortest other answer to
its question that people found faithful. No LLM is needed: what is sent depends on the local judge alone.
"""

import argparse
import random
import tempfile
from pathlib import Path

from llm_agreement import assess, judges_asking, load

from ragstage.records.judgement import Usage
from ragstage.text.refusals import is_refusal

CRITERIA = ("faithfulness", "correctness", "answer_relevance", "retrieval")


def with_references(rows):
    for row in rows:
        others = [one for one in rows if one["group"] == row["group"] and one["label"] and one is not row]
        if answers := [one["answer"] for one in others if not is_refusal(one["answer"])]:
            yield row | {"reference": min(answers, key=len)}


def show(judge, criterion, used, samples):
    print(
        f"| {judge} | {criterion} | {used.calls / samples:.2f} | {used.input_tokens / samples:,.0f} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--rows", type=int, default=60)
    parser.add_argument("--keep", help="a file in which to keep the local models' outputs between runs")
    arguments = parser.parse_args()
    rows = list(with_references(list(load(arguments.data, "faithfulness/fit/ragtruth_qa").values())))
    rows = random.Random(0).sample(rows, arguments.rows)
    print("| Judge | Criterion | Calls a sample | Prompt tokens a sample |\n|---|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        judges = judges_asking(lambda prompt: "", Path(folder), arguments.keep)
        for name in ("LLM", "cascade"):
            total = Usage()
            for criterion in CRITERIA:
                found = (assess(judges[name], row | {"set": criterion}) for row in rows)
                total += (used := sum((one.usage or Usage() for one in found), Usage()))
                show(name, criterion, used, len(rows))
            show(name, "all", total, len(rows))


if __name__ == "__main__":
    main()
