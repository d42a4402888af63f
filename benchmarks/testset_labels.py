"""How right the test-set tools are on XQuAD, whose evidence sentences are known.

python benchmarks/testset_labels.py DATA [JUDGE]

With a judge, such as "local", it also measures --tighten on 200 English cases.
"""

import os
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

from ragstage.formats.cases import read_test_set
from ragstage.formats.corpus import read_corpus
from ragstage.records.settings import JudgeSettings
from ragstage.testset.check import check_test_set
from ragstage.testset.convert import convert
from ragstage.testset.mine import mine
from ragstage.testset.screening import DroppedError, screened_question
from ragstage.text.folding import squeeze


def overlaps(text, case):
    found, gold = squeeze(text), squeeze(case.evidence[0].text)
    return found in gold or gold in found


def screening(cases, paragraphs):
    """Questions by people are mostly good, so few should be dropped."""
    reasons = Counter()
    for case in cases:
        try:
            screened_question(case.question, [paragraphs[case.id]])
        except DroppedError as drop:
            reasons[drop.args[0]] += 1
    names = ("copies_passage", "leans_on_passage", "wrong_language")
    return ", ".join(f"{reasons[name] / len(cases):.1%}" for name in names)


def suggestions(cases, corpus, scratch):
    """The logs hold the question and a right answer, and the evidence has to be found in the corpus."""
    logs = [{"question": case.question, "answer": case.reference[0]} for case in cases]
    mine([logs], scratch / "mined.jsonl", size=len(logs), corpus=corpus, force=True)
    by_question = {case.question: case for case in cases}
    mined = [entry.case for entry in read_test_set(scratch / "mined.jsonl").entries]
    first = [
        (case.metadata.get("suggested_evidence", [None])[0], by_question[case.question]) for case in mined
    ]
    right = [overlaps(item.get("any", [item])[0]["text"], case) for item, case in first if item]
    return f"{sum(right) / len(right):.1%} of {len(right) / len(first):.0%}"


def stale_labels(cases, corpus):
    """Every fifth label gets three characters changed in its middle."""
    rows, changed = [], {}
    for number, case in enumerate(cases):
        text = case.evidence[0].text
        if number % 5 == 0:
            changed[case.id], middle = case, len(text) // 2
            text = f"{text[:middle]}999{text[middle + 3 :]}"
        rows.append({"id": case.id, "question": case.question, "evidence": [text]})
    found = {
        f.case: f.nearest for f in check_test_set(rows, corpus=corpus).findings if f.kind == "not_in_corpus"
    }
    pointed = sum(bool(found.get(key)) and overlaps(found[key].text, case) for key, case in changed.items())
    caught, false = len(found.keys() & changed.keys()), len(found.keys() - changed.keys())
    return f"{caught} of {len(changed)}", str(false), f"{pointed / len(changed):.1%}"


def tightening(cases, paragraphs, judge):
    cases = random.Random(0).sample(cases, 200)
    rows = [
        {
            "id": c.id,
            "question": c.question,
            "reference": c.reference,
            "evidence": {"passage": paragraphs[c.id]},
        }
        for c in cases
    ]
    entries, _ = convert(rows, tighten_with=JudgeSettings(judge))
    pairs = [(entry.case.evidence, case) for entry, case in zip(entries, cases, strict=True)]
    cut = [([item.text for item in items], case) for items, case in pairs if items[0].text]
    holds = sum(any(overlaps(text, case) for text in texts) for texts, case in cut)
    only = sum(all(overlaps(text, case) for text in texts) for texts, case in cut)
    print("\n| Passages | Cut | Still hold the known sentence | Hold nothing else |\n|--:|--:|--:|--:|")
    print(f"| {len(cases)} | {len(cut)} | {holds} | {only} |")


def load(folder):
    cases = [entry.case for entry in read_test_set(folder / "cases.jsonl").entries]
    corpus = read_corpus(folder / "corpus.jsonl")
    parts = {entry.id: [*entry.text.split("\n\n"), entry.text] for entry in corpus}
    paragraphs = {
        c.id: next(p for p in parts[c.evidence[0].doc_id] if c.evidence[0].text in p) for c in cases
    }
    return cases, corpus, paragraphs


def main(data, judge=None):
    print(
        "| Language | Real questions dropped: copied, leaning, other language | Right suggestions "
        "| Stale labels caught | False alarms | Nearest passage right |\n|---|--:|--:|--:|--:|--:|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RAGSTAGE_STORE"] = f"{scratch}/store"
        for language in ("en", "de", "zh"):
            cases, corpus, paragraphs = load(Path(data) / "xquad" / language)
            cells = screening(cases, paragraphs), suggestions(cases, corpus, Path(scratch))
            print(f"| {language} | {' | '.join((*cells, *stale_labels(cases, corpus)))} |")
        if judge:
            cases, _, paragraphs = load(Path(data) / "xquad" / "en")
            tightening(cases, paragraphs, judge)


if __name__ == "__main__":
    main(*sys.argv[1:])
