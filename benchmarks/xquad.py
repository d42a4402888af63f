"""Real input: English through BM25 with a judge, and Chinese under three chunk sizes with the same labels.

python benchmarks/xquad.py DATA [JUDGE]
"""

import sys
import tempfile
from pathlib import Path

from xquad_bot import Bot, Retriever, cut, read_lines

import ragstage
from ragstage.reports.summary import brief


def main(data, judge="local"):
    english, chinese = Path(data, "xquad/en"), Path(data, "xquad/zh")
    with tempfile.TemporaryDirectory() as store:
        print(
            "| Chinese, chunk size | recall@5 | By character offsets | Lost at chunking, ranking, retrieval "
            "|\n|---|---|---|---|"
        )
        documents, cases = read_lines(chinese / "corpus.jsonl"), read_lines(chinese / "cases.jsonl")
        for size in (100, 250, 600):
            run = ragstage.evaluate(
                cases, Retriever(cut(documents, size)), judge="none", corpus=documents, store=store
            )
            lost = ", ".join(
                str(run.stages[s].cases if s in run.stages else 0)
                for s in ("chunking", "ranking", "retrieval")
            )
            print(
                f"| {size} | {brief(run.metrics['recall@5'])} ({run.outcomes['pass']} cases) | "
                f"{by_offsets(run, documents, size)} cases | {lost} |"
            )

        bot = Bot(cut(read_lines(english / "corpus.jsonl"), 500))
        run = ragstage.evaluate(
            english / "cases.jsonl", bot, judge=judge, corpus=english / "corpus.jsonl", store=store
        )
        print(f"\nEnglish, in {run.seconds:.0f} s:")
        ragstage.show(run)


def by_offsets(run, documents, size):
    """An independent count: cases whose top 5 holds every letter of the evidence, by its position."""
    texts, found = {document["id"]: document["text"] for document in documents}, 0
    for result in run.cases:
        (item,) = result.case.evidence
        start, returned = texts[item.doc_id].index(item.text), {chunk.id for chunk in result.trace.context}
        found += all(
            f"{item.doc_id}-{at // size}" in returned
            for at, letter in enumerate(item.text, start)
            if letter.isalnum()
        )
    return found


if __name__ == "__main__":
    main(*sys.argv[1:])
