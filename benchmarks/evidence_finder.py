"""How well evidence is found from questions and references alone.

python benchmarks/evidence_finder.py stages DATA [--sample N] [--language en] [--no-corpus]
python benchmarks/evidence_finder.py long [--set tuning]
python benchmarks/evidence_finder.py speed DATA

`long` searches the descriptions of the installed packages that constraints.txt pins.
"""

import argparse
import json
import os
import random
import re
import resource
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections import Counter
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, metadata
from pathlib import Path

from xquad_bot import Bot, cut, read_lines

import ragstage
from ragstage.formats.cases import read_test_set
from ragstage.judges.exact import ExactJudge
from ragstage.judges.registry import open_judge
from ragstage.records.settings import JudgeSettings
from ragstage.store.cache import ReplyCache
from ragstage.store.database import Database
from ragstage.testset.label import label

HERE = Path(__file__).parent


def descriptions():
    texts = {}
    for name in re.findall(r"(?m)^([\w.-]+)==", (HERE.parent / "constraints.txt").read_text()):
        with suppress(PackageNotFoundError):
            texts[name.lower().replace("_", "-") + ".md"] = metadata(name).get_payload()
    return {name: text for name, text in texts.items() if text.strip()}


def long_cases(name):
    lines = (HERE / "long_references" / f"{name}.txt").read_text().splitlines()
    for number, line in enumerate(line for line in lines if not line.startswith("#")):
        package, ranges, question, reference = line.split(" :: ")
        bounds = [list(map(int, part.split("-"))) for part in ranges.split(",")]
        right = {at for ends in bounds for at in range(ends[0], ends[-1] + 1)}
        yield {"id": f"{name}{number}", "question": question, "reference": reference}, f"{package}.md", right


def labelled(cases, texts, judge, scratch):
    corpus = [{"id": name, "doc_id": name, "text": text} for name, text in texts.items()]
    done = label(cases, corpus, out := scratch / "labelled.jsonl", judge=JudgeSettings(judge), force=True)
    return [entry.case for entry in read_test_set(out).entries], done


def long(options, scratch):
    """An item is right if one of its quotes lies on a line that was marked as supporting the reference."""
    texts, rows, counts = descriptions(), list(long_cases(options.set)), Counter()
    absent = {row[1] for row in rows if options.absent}
    searched = {name: text for name, text in texts.items() if name not in absent}
    cases, done = labelled([row[0] for row in rows], searched, options.judge, scratch)

    def is_right(quote, document, right):
        text = texts[document]
        starts = [
            text.count("\n", 0, found.start()) + 1 for found in re.finditer(re.escape(quote.text), text)
        ]
        return any(right.intersection(range(at, at + quote.text.count("\n") + 1)) for at in starts)

    for case, (_, document, right) in zip(cases, rows, strict=True):
        marks = [[is_right(quote, document, right) for quote in item.alternatives] for item in case.evidence]
        note = case.metadata.get("why_unlabelled")
        counts.update(items=sum(map(any, marks)), quotes=sum(map(sum, marks)), all=sum(map(len, marks)))
        counts.update(partly=bool(note and marks))
        if options.verbose and (note or not all(map(all, marks))):
            wrong = [
                item.describe() for item, mark in zip(case.evidence, marks, strict=True) if not all(mark)
            ]
            print(case.id, case.question, case.reference, note, *wrong, sep="\n   ")
    print(
        f"{done.labelled} of {len(cases)} cases labelled ({counts['partly']} in part), "
        f"{dict(Counter(case.status for case in done.unlabelled))}; right: {counts['items']} of {done.items} "
        f"items, {counts['quotes']} of {counts['all']} quotes; {len(texts)} documents"
    )


class ExactAnswers:
    """Judges answers by exact match, and leaves the evidence to another judge."""

    criteria = ("correctness", "retrieval")

    def __init__(self, name):
        self.identity, self._finder = name, open_judge(JudgeSettings(name), ReplyCache(Database()))

    async def assess(self, criterion, sample):
        return await (self._finder if criterion == "retrieval" else ExactJudge()).assess(criterion, sample)


def stages(options, scratch):
    """Both runs have one judge and one pipeline, so the same cases fail, and only the evidence differs."""
    folder = Path(options.data, "xquad", options.language)
    documents, cases = read_lines(folder / "corpus.jsonl"), read_lines(folder / "cases.jsonl")
    random.Random(0).shuffle(cases)
    cases = cases[options.skip :][: options.sample]
    bare = [{name: value for name, value in case.items() if name != "evidence"} for case in cases]
    judge = "exact" if options.judge in ("exact", "none") else ExactAnswers(options.judge)
    settings = {"judge": judge, "metrics": ["correctness", "recall@5"], "progress": False}
    for size in (200, 500):
        if options.no_corpus:  # or the second size would be held to what the first found
            os.environ["RAGSTAGE_STORE"] += f"-{size}"
        bot = Bot(cut(documents, size))
        corpus = {} if options.no_corpus else {"corpus": documents}
        true, found = (ragstage.evaluate(rows, bot, **corpus, **settings) for rows in (cases, bare))
        pairs = [(a, b) for a, b in zip(true.cases, found.cases, strict=True) if a.outcome == "fail"]
        others = Counter(f"{a.stage} as {b.stage}" for a, b in pairs if a.stage != b.stage)
        recalls = " and ".join(f"{run.metrics['recall@5'].mean:.3f}" for run in (true, found))
        print(
            f"{size} characters: {len(pairs) - others.total()} of {len(pairs)} failed cases agree "
            f"({1 - others.total() / len(pairs):.1%}); recall@5 {recalls}; {dict(others.most_common())}"
        )
    print(*found.warnings)


def speed(options, scratch):
    """Half long and half short references. Python sources of installed packages fill the corpus to 30 MB."""
    folder, texts = Path(options.data, "xquad/en"), descriptions()
    texts |= {document["id"]: document["text"] for document in read_lines(folder / "corpus.jsonl")}
    size = sum(map(len, texts.values()))
    for number, path in enumerate(sorted(Path(sysconfig.get_path("purelib")).rglob("*.py"))):
        if size < 30_000_000 and path.stat().st_size < 300_000:
            texts[f"{number}-{path.stem}.txt"] = text = path.read_text("utf-8", "replace")
            size += len(text)
    short = random.Random(0).sample(read_lines(folder / "cases.jsonl"), 100)
    cases = [row[0] for row in long_cases("held_out")] + [case | {"evidence": None} for case in short]
    corpus = [{"id": name, "doc_id": name, "text": text} for name, text in texts.items()]
    for name, rows in (("cases", cases), ("corpus", corpus)):
        (scratch / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    command = f"testset label cases.jsonl --corpus corpus.jsonl --judge {options.judge}".split()
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "ragstage", *command], cwd=scratch, check=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{len(cases)} cases, {size / 1e6:.0f} MB: {time.perf_counter() - started:.0f} s, "
        f"{used.ru_utime + used.ru_stime:.0f} s of CPU, {used.ru_maxrss / 1000:.0f} MB"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=("stages", "long", "speed"))
    parser.add_argument("data", nargs="?")
    parser.add_argument("--judge", default="local")
    parser.add_argument("--set", default="held_out")
    parser.add_argument("--language", default="en")
    parser.add_argument("--sample", type=int)
    parser.add_argument("--skip", type=int, default=300, help="The first 300 of the shuffle were for tuning.")
    parser.add_argument("--no-corpus", action="store_true")
    parser.add_argument(
        "--absent", action="store_true", help="Leave out the documents that have the answers."
    )
    parser.add_argument("--verbose", action="store_true")
    parser.add_argument("--store", help="A store to reuse, for its cached judgements.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RAGSTAGE_STORE"] = options.store or f"{scratch}/store"
        globals()[options.measure](options, Path(scratch))
