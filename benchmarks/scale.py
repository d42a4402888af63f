"""Times every command and the Python API as whole processes, at several sizes, with peak memory.

python benchmarks/scale.py [--sizes 100 10000 100000] [--runs 1000] [--only WORD ...] [--cpu]

Later rows read what earlier ones saved, so with --only keep "recorded" and "rescore" among the words.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from synthetic import documents, traces, write_rows
from timing import environment, measured, python

APP = """
CHUNKS = [{"id": f"c{n}", "text": f"Fee {n} is {n} euros, and is due within thirty days."} for n in range(99)]

def retrieve(query, k):
    return CHUNKS[:k]

def generate(question, chunks):
    return " ".join(chunk["text"] for chunk in chunks)

def judge(criterion, sample):
    return sample.reference[0] in sample.answer

judge.criteria, judge.identity = ["correctness"], "1"
"""
FILL_STORE = """
import sys, ragstage, synthetic
cases = list(synthetic.traces(100))
for _ in range(int(sys.argv[1])):
    ragstage.evaluate(cases, judge="none", metrics="recall@5")
"""
SCORE_EACH = """
import ragstage
for n in range({size}):
    ragstage.score(question="What is the fee?", answer=f"It is {{n}}.", reference="7", judge="exact")
"""
SHAPES = {
    "chunks from a pool": {"pool": 5000},
    "French": {"script": "french"},
    "Russian": {"script": "russian"},
    "Chinese": {"script": "chinese", "length": 200},
    "500 tags, 2,000 groups": {"tags": 500, "groups": 2000},
}
HEAVY_SHAPES = {"20 quotes each": {"items": 20}, "100 chunks each": {"chunks": 100}}
SIZES_FOR_SHAPES = range(1000, 10_001)
"""Rows that vary an earlier one run at these sizes only, to keep the whole within minutes."""


def steps(folder, size):
    """Each row's name and command. Files are written just before the row that needs them."""
    write_rows(folder / "cases.jsonl", traces(size))
    yield "run, recorded traces", "run cases.jsonl --judge none"
    yield "rescore, exact judge", "rescore --judge exact"
    yield from reading_steps()
    yield "testset add", "testset add latest q7 --to added.jsonl"
    yield "judge calibrate --sample 100", "judge calibrate --sample 100"
    if (folder / "labels.csv").exists():
        fill_in(folder / "labels.csv")
    yield "judge calibrate SHEET", "judge calibrate labels.csv --judge exact"
    yield "judge bias", "judge bias --judge exact"
    yield "show, with labels", "show"
    yield "Python: load_run", python("import ragstage; ragstage.load_run()")
    yield "Python: rescore", python("import ragstage; ragstage.rescore(judge='exact')")
    yield "Python: compare", python("import ragstage; ragstage.compare('previous', 'latest')")

    write_rows(folder / "plain.jsonl", ({**case, "retrieved": None} for case in traces(size, chunks=2)))
    yield "testset check", "testset check plain.jsonl"
    yield "testset convert", "testset convert plain.jsonl --out converted.jsonl"
    yield "testset mine", "testset mine plain.jsonl"

    (folder / "app.py").write_text(APP)
    write_rows(folder / "live.jsonl", map(live_case, range(size)))
    yield "run, live pipeline, own judge", "run live.jsonl --pipeline app.py --judge app.py:judge"
    yield "cache save", "cache save replies.jsonl"
    write_rows(folder / "pairs.jsonl", map(pair, range(size)))
    yield "judge pairwise", "judge pairwise pairs.jsonl --judge exact"
    yield "Python: evaluate", python("import ragstage; ragstage.evaluate('cases.jsonl', judge='none')")
    yield "Python: score, for a tenth of the cases", python(SCORE_EACH.format(size=size // 10))
    if size in SIZES_FOR_SHAPES:
        yield from shape_steps(folder, size)


def reading_steps():
    for command in ("show", "show latest q7", "show --worst", "compare", "baseline", "history", "checklist"):
        yield command.replace("latest q7", "RUN CASE"), command
    yield "gate --baseline", "gate --baseline baseline.json --min recall@5=0.1"
    for ending in ("html", "md", "xml", "csv"):
        yield f"report, .{ending}", f"report --out report.{ending}"


def shape_steps(folder, size):
    write_rows(folder / "corpus.jsonl", documents(30))
    yield "run, 30 MB corpus", "run cases.jsonl --judge none --corpus corpus.jsonl"
    yield "testset check, 30 MB corpus", "testset check plain.jsonl --corpus corpus.jsonl"
    for name, shape in SHAPES.items():
        write_rows(folder / "shape.jsonl", traces(size, **shape))
        yield f"run, {name}", "run shape.jsonl --judge none"
    write_rows(folder / "shape.jsonl", traces(size, tags=size))
    yield "run, a tag for each case", "run shape.jsonl --judge none --out tags.json"
    yield "gate --baseline, a tag for each case", "gate --baseline tags.json --min *:recall@5=0.1"
    for name, shape in HEAVY_SHAPES.items():
        write_rows(folder / "shape.jsonl", traces(size // 10, **shape))
        yield f"run, a tenth of the cases with {name}", "run shape.jsonl --judge none"


def live_case(number):
    fee = number % 6  # the sixth is not retrieved, so it is probed
    return {
        "question": f"Fee {fee}, {number}?",
        "reference": f"is {fee} euros",
        "evidence": [f"Fee {fee} is"],
    }


def pair(number):
    answers = {"answer_a": f"It is {number % 7}.", "answer_b": f"It is {number % 5}."}
    return {"question": f"What is fee {number}?", "reference": "3", **answers}


def fill_in(sheet):
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        rows = [row | {"score": int(n % 3 > 0), "rater": "ann"} for n, row in enumerate(csv.DictReader(file))]
    with sheet.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def full_store_steps(folder, runs):
    fill = [sys.executable, "-c", FILL_STORE, str(runs)]
    subprocess.run(fill, cwd=Path(__file__).parent, env=environment(folder / ".ragstage"), check=True)
    yield from steps(folder, 100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 10_000, 100_000])
    parser.add_argument("--runs", type=int, default=1000, help="earlier runs in the store of the last column")
    parser.add_argument("--only", nargs="+", default=[""], help="rows whose name holds one of these words")
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a machine that is busy")
    options = parser.parse_args()
    columns = [(f"{size:,} cases", steps, size) for size in options.sizes]
    if options.runs:
        columns.append((f"100 cases, {options.runs:,} runs in the store", full_store_steps, options.runs))
    cells = defaultdict(dict)
    for column, steps_of, size in columns:
        with tempfile.TemporaryDirectory() as folder:
            for name, command in steps_of(Path(folder), size):
                if any(word in name for word in options.only):
                    cells[name][column] = measured(command, Path(folder), options.cpu)
                    print(f"{column}: {name}: {cells[name][column]}", file=sys.stderr)
    headers = [column for column, _, _ in columns]
    print(f"| Command | {' | '.join(headers)} |\n|---|{'--:|' * len(headers)}")
    for name, row in cells.items():
        print(f"| {name} | {' | '.join(row.get(header, '') for header in headers)} |")


if __name__ == "__main__":
    main()
