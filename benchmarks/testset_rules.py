"""Does a rule-based test set rank retrievers as real questions do, and how optimistic is it?

python benchmarks/testset_rules.py DATA [LANGUAGE...]
"""

import os
import random
import re
import sys
import tempfile
from pathlib import Path

import bm25s
from scipy.stats import kendalltau

import ragstage
from ragstage.formats.cases import read_test_set
from ragstage.formats.corpus import read_corpus
from ragstage.metrics.passage_search import shared_share
from ragstage.records.settings import JudgeSettings
from ragstage.testset.synth import synthesize

METRICS = ["recall@5", "recall@1"]


def tokens(text):
    """Words, and single Chinese characters. Not the tokeniser that makes the queries."""
    return re.findall(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+", text.lower())


class Retriever:
    """BM25 over paragraphs. Each option is a fault that real pipelines have."""

    def __init__(self, corpus, lost=0.0, indexed=1.0, query_words=None):
        chance = random.Random(0)
        paragraphs = [(entry.id, text) for entry in corpus for text in entry.text.split("\n\n")]
        self.chunks = [{"doc_id": doc, "text": text} for doc, text in paragraphs if chance.random() >= lost]
        texts = [chunk["text"][: int(indexed * len(chunk["text"]))] for chunk in self.chunks]
        self.index = bm25s.BM25()
        self.index.index([tokens(text) for text in texts], show_progress=False)
        self.query_words = query_words

    def retrieve(self, query, k):
        words = tokens(query)
        if self.query_words:
            words = random.Random(query).sample(words, max(1, round(self.query_words * len(words))))
        found, _ = self.index.retrieve([words], k=k, show_progress=False)
        return [self.chunks[at] for at in found[0]]


FAULTS = {
    "sound": {},
    "10% of chunks lost": {"lost": 0.1},
    "40% of chunks lost": {"lost": 0.4},
    "only the first 60% of a chunk indexed": {"indexed": 0.6},
    "only the first 25% of a chunk indexed": {"indexed": 0.25},
    "two thirds of the query dropped": {"query_words": 1 / 3},
}


def recall(cases, retriever):
    run = ragstage.evaluate(cases, pipeline=retriever, judge="none", metrics=METRICS, probes=False)
    return [run.metrics[name].mean for name in METRICS]


def compare(folder, scratch, faults=FAULTS, size=1000):
    """Each retriever's metrics on the real questions and on the rule-based set, and the set's report."""
    out = Path(scratch) / f"{folder.name}.jsonl"
    made = synthesize(folder / "corpus.jsonl", out, size=size, judge=JudgeSettings("none"))
    corpus = read_corpus(folder / "corpus.jsonl")
    retrievers = {name: Retriever(corpus, **fault) for name, fault in faults.items()}
    return {
        name: (recall(folder / "cases.jsonl", one), recall(out, one)) for name, one in retrievers.items()
    }, made


def main(data, languages):
    print("| Language | Retriever | recall@5, real | By rule | recall@1, real | By rule |")
    print("|---|---|--:|--:|--:|--:|")
    summaries = []
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RAGSTAGE_STORE"] = f"{scratch}/store"
        for language in languages:
            folder = Path(data) / "xquad" / language
            scores, made = compare(folder, scratch)
            for name, (real, by_rule) in scores.items():
                cells = (f"{value:.3f}" for pair in zip(real, by_rule, strict=True) for value in pair)
                print(f"| {language} | {name} | {' | '.join(cells)} |")
            cases = [entry.case for entry in read_test_set(folder / "cases.jsonl").entries]
            overlap = sum(shared_share(case.question, case.evidence[0].text) for case in cases) / len(cases)
            tau = kendalltau(*([pair[side][0] for pair in scores.values()] for side in (0, 1))).statistic
            summaries.append(
                f"| {language} | {made.cases:,} | {tau:.2f} | {overlap:.0%} | {made.overlap:.0%} |"
            )
    print("\n| Language | Queries | Kendall's tau | Keywords in evidence, real | By rule |")
    print("|---|--:|--:|--:|--:|", *summaries, sep="\n")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:] or ["en", "de", "zh"])
