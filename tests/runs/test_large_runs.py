"""A large run keeps its traces and details on disk, and must behave as a small one does."""

import copy
import os
import pickle
import shutil
import tempfile
import threading
import tracemalloc

import pytest

import ragstage
from ragstage.records import spool

QUOTE = "The late fee is 10%."
QUIET = {"judge": "exact", "progress": False}


def case(number, length=50):
    texts = [f"Chunk {number}.{rank} " + "é" * length for rank in range(3)] + [QUOTE] * (number % 3 > 0)
    return {
        "id": f"q{number}",
        "question": f"What is late fee {number}?",
        "reference": "10%",
        "evidence": [QUOTE],
        "tags": [f"tag{number % 2}"],
        "retrieved": [{"text": text, "metadata": {"page": number}} for text in texts],
        "answer": "It is 10%." if number % 4 else None,
    }


CASES = [case(number) for number in range(12)]


@pytest.fixture
def small_memory(monkeypatch):
    """Leaves room for the first few cases only."""
    return lambda: monkeypatch.setattr(spool, "BYTES_IN_MEMORY", 2000)


@pytest.mark.parametrize("apart", [False, True])
def test_a_spooled_run_equals_one_in_memory(small_memory, jsonl, apart):
    labels = [
        {name: row[name] for name in ("id", "question", "reference", "evidence", "tags")} for row in CASES
    ]
    given = {"cases": jsonl("cases.jsonl", labels if apart else CASES)}
    given |= {"traces": jsonl("traces.jsonl", CASES[:-1])} if apart else {}

    def runs():
        return ragstage.evaluate(**given, **QUIET), ragstage.load_run(), ragstage.rescore(**QUIET)

    expected = runs()
    small_memory()
    for run, whole in zip(runs(), expected, strict=True):
        assert isinstance(whole.cases, list)
        assert not isinstance(run.cases, list)
        assert list(run.cases) == whole.cases == run.cases
        assert (run.cases[-2], run.cases[3:9:2]) == (whole.cases[-2], whole.cases[3:9:2])
        assert (run.metrics, run.stages, run.flags) == (whole.metrics, whole.stages, whole.flags)
        assert run.cases != whole.cases[::-1]


def test_a_spooled_run_needs_neither_its_store_nor_its_folder(small_memory, workspace):
    whole = ragstage.evaluate(CASES, **QUIET)
    small_memory()
    ragstage.save_run(whole, "verdicts.json")
    assert ragstage.load_run("verdicts.json").cases == whole.cases
    run = ragstage.load_run()
    shutil.rmtree(".ragstage")
    (workspace / "elsewhere").mkdir()
    os.chdir("elsewhere")
    ragstage.save_run(run, "run.json", full=True)
    for same in (run, pickle.loads(pickle.dumps(run)), copy.deepcopy(run), ragstage.load_run("run.json")):
        assert same.cases == whole.cases
    assert ragstage.rescore(run, **QUIET).cases == whole.cases
    assert ragstage.compare(whole, run).paired == len(CASES)
    assert ragstage.import_run(run).details


def test_a_spooled_run_is_resumed_with_its_details(small_memory):
    failing = {"What is late fee 7?"}

    def answer(question):
        if question in failing:
            raise ConnectionError
        return {"answer": "10%", "context": [QUOTE, question * 20]}

    small_memory()
    labels = [{"question": row["question"], "reference": "10%", "evidence": [QUOTE]} for row in CASES]
    first = ragstage.evaluate(labels, answer, **QUIET)
    failing = {row["question"] for row in CASES} - failing
    resumed = ragstage.evaluate(labels, answer, resume=True, **QUIET)
    assert (first.outcomes, resumed.outcomes) == ({"pass": 11, "error": 1}, {"pass": 12})
    assert resumed.cases[8:] == first.cases[8:] == ragstage.load_run().cases[8:]
    assert resumed.cases[11].trace.context[1].text == "What is late fee 11?" * 20


def test_what_cannot_be_written_stays_in_memory(small_memory, monkeypatch):
    whole = ragstage.evaluate(CASES, **QUIET)
    small_memory()
    assert spool.Spool().offer(["x" * 3000, threading.Lock()]) is None
    monkeypatch.setattr(tempfile, "tempdir", "no such folder")
    assert ragstage.evaluate(CASES, **QUIET).cases == whole.cases


def test_a_spooled_run_holds_little_of_its_chunks(small_memory):
    ragstage.evaluate([case(number, 10_000) for number in range(100)], judge="none", progress=False)
    small_memory()
    tracemalloc.start()
    try:
        run = ragstage.load_run(progress=False)
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert 4 * held < sum(len(chunk.text) for result in run.cases for chunk in result.trace.retrieved)


def test_labels_do_not_bring_a_spooled_runs_details_into_memory(small_memory, jsonl, cli, monkeypatch):
    rows = [case(number) | {"answer": f"It is {10 + number % 2}%."} for number in range(60)]
    ragstage.evaluate(rows, **QUIET)
    labels = [{"id": row["id"], "correctness": number % 2} for number, row in enumerate(rows[-4:])]
    assert cli("judge", "calibrate", jsonl("labels.jsonl", labels)).returncode == 0
    whole = ragstage.load_run(progress=False)
    small_memory()
    read, reads = spool._TemporaryFile.read, []
    monkeypatch.setattr(spool._TemporaryFile, "read", lambda *where: reads.append(where) or read(*where))
    run = ragstage.load_run(progress=False)
    assert (run.calibration, run.metrics) == (whole.calibration, whole.metrics)
    assert 0 < len(reads) <= 4 * len(labels)


def test_many_small_tags_each_get_their_own_figures():
    def run(shift):
        rows = [
            case(n + shift) | {"id": f"q{n}", "question": "Fee?", "tags": [f"t{n // 2}"]} for n in range(60)
        ]
        return ragstage.evaluate(rows, judge=None, metrics="recall@5", progress=False)

    before, after = run(0), run(1)
    gate = ragstage.gate(after, min={"*:recall@5": 0.1}, baseline=before, progress=False)
    for tag, part in after.tags.items():
        old, new = ([c.value("recall@5") for c in one.cases if tag in c.tags] for one in (before, after))
        found, expected = part.metrics["recall@5"], ragstage.stats.mean_interval(new)
        assert (found.mean, found.low, found.high) == (expected.mean, expected.low, expected.high)
        found, expected = gate.comparison.tags[tag]["recall@5"], ragstage.stats.paired_difference(old, new)
        assert (found.mean, found.low, found.high) == (expected.mean, expected.low, expected.high)
    skipped = [check.reason for check in gate.checks if check.status == "skipped"]
    assert skipped == ["only 2 scored"] * 20 + ["too few scored in 10 more tags"]
