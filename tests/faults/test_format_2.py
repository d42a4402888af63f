"""What the second release writes opens whole. Mend the code, never the fixtures."""

import json
from pathlib import Path

import pytest
from support.stored import assert_holds_all_of, opened_store

import ragstage
from ragstage.calibration.labels.sheets import export_labels
from ragstage.calibration.store import LabelStore
from ragstage.monitor.store.browsing import TraceBrowser
from ragstage.store.runs import RunStore
from ragstage.sweep.store import SweepStore

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-2"


@pytest.fixture
def database():
    with opened_store(FIXTURES) as opened:
        yield opened


@pytest.mark.parametrize("name", ["full.json", "baseline.json"])
def test_a_run_file(name):
    run = ragstage.load_run(FIXTURES / name)
    assert_holds_all_of(run, FIXTURES / name)
    assert (run.format, run.definitions["words"].higher_is_better) == (2, False)
    assert {case.id: case.value("words") for case in run.cases} == {"pool": 6, "towels": 5, "sauna": 6}


@pytest.mark.parametrize(("higher_is_better", "written"), [(True, 1), (False, 2)])
def test_only_what_the_first_release_would_misread_has_format_2(higher_is_better, written):
    metric = ragstage.Metric("rude", lambda case, trace: 0, higher_is_better=higher_is_better)
    assert (
        ragstage.evaluate([{"question": "Why?", "answer": "So."}], judge=None, metrics=metric).format
        == written
    )


def test_the_stored_runs_and_sweep(database):
    assert_holds_all_of(ragstage.load_run(), FIXTURES / "full.json", but=["warnings", "calibration"])
    assert [run.note for run in RunStore(database).headers()] == [None, "from CI"]
    sweep = SweepStore(database).require("sweep")
    assert_holds_all_of(sweep, FIXTURES / "sweep.json")
    assert [ragstage.load_run(trial.run).metrics["correctness"].mean for trial in sweep.trials] == [1, 0]


def test_the_labels_and_the_judges_verdicts(database):
    export_labels(Path("labels.jsonl"), database)
    now, then = (path.read_bytes().splitlines() for path in (Path("labels.jsonl"), FIXTURES / "labels.jsonl"))
    for line, written in zip(now, then, strict=True):
        assert_holds_all_of(json.loads(line), written)
    (verdicts,) = LabelStore(database).verdicts()
    assert_holds_all_of(verdicts, database.value("SELECT verdicts FROM verdicts"))
    assert ragstage.load_run().calibration.kappas == {"correctness": 1}


def test_the_monitored_trace(database):
    traces = TraceBrowser(database)
    (trace,) = traces.load(traces.named("t1"))
    for column in ("entry", "counted", "verdict"):
        assert_holds_all_of(getattr(trace, column), database.value(f"SELECT {column} FROM watched"))
    assert (trace.verdict.result.detail, trace.counted.values["feedback"]) == ("unsupported", 0)
