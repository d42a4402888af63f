"""What the first release wrote opens whole, with the right values. Mend the code, never the fixtures."""

import shutil
from pathlib import Path

import msgspec
import pytest
from support.stored import assert_holds_all_of, opened_store

import ragstage
from ragstage.calibration.store import LabelStore
from ragstage.formats.cache_file import read_cache_file
from ragstage.monitor.overview import overview
from ragstage.monitor.store.traces import WatchedTraces
from ragstage.store.cache import ReplyCache
from ragstage.triage.store import TriageStore

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"
VERDICTS = {
    "pier": ("pass", None),
    "ferry": ("pass", None),
    "bikes": ("fail", "ranking"),
    "dogs": ("fail", "generation"),
    "cafe": ("fail", "retrieval"),
    "moon": ("pass", None),
}


@pytest.fixture
def database():
    with opened_store(FIXTURES) as opened:
        yield opened


def verdicts(run):
    return {case.id: (case.outcome, case.stage) for case in run.cases}


@pytest.mark.parametrize("name", ["run.json", "full.json", "baseline.json"])
def test_a_run_file(name):
    run = ragstage.load_run(FIXTURES / name)
    assert_holds_all_of(run, FIXTURES / name)
    assert verdicts(run) == VERDICTS
    assert [run.metrics[metric].mean for metric in ("recall@1", "mrr", "correctness")] == [0.6, 0.7, 0.5]


def test_a_full_run_file_is_scored_again():
    assert (
        verdicts(ragstage.rescore(FIXTURES / "full.json", judge="exact", metrics="correctness")) == VERDICTS
    )


def test_the_stored_run(database):
    run = ragstage.load_run("previous")
    # Corrected means are not stored: today's method works them out from the labels, here on every case.
    labelled = ragstage.stats.mean_interval([1, 1, 0, 1, 0, 0], groups=[1, 2, "deck", "deck", 3, 4])
    ends = {("metrics", "correctness", "corrected", end): getattr(labelled, end) for end in ("low", "high")}
    assert_holds_all_of(run, FIXTURES / "full.json", but=["warnings"], recomputed=ends)
    bikes = run.cases[2]
    assert [chunk.text for chunk in bikes.trace.retrieved][1] == "Bikes travel on the lower deck."
    assert (bikes.control.right, bikes.repair.right) == (False, True)
    assert run.metrics["correctness"].corrected.mean == pytest.approx(0.5)


def test_the_killed_run_resumes_and_its_cases_match_the_baselines(database):
    killed = ragstage.load_run()
    assert (killed.status, [case.id for case in killed.cases]) == ("running", ["pier", "ferry"])
    shutil.copytree(FIXTURES, Path(), dirs_exist_ok=True)
    run = ragstage.evaluate("cases.jsonl", "app.py", judge="app.py:judge", k=1, resume=True)
    assert (run.id, verdicts(run)) == (killed.id, VERDICTS)
    baseline = ragstage.load_run("baseline.json")
    assert {case.fingerprint for case in run.cases} == {case.fingerprint for case in baseline.cases}


def test_what_people_put_in(database):
    labels, triage = LabelStore(database), TriageStore(database)
    passed = {"pier": 1, "ferry": 1, "dogs": 1, "bikes": 0, "cafe": 0, "moon": 0}
    assert {label.case_id: label.value for label in labels.labels() if label.drawn} == passed
    subjects = labels.subjects([label.key for label in labels.labels()]).values()
    assert {subject.case_id: subject.sample.answer for subject in subjects}["ferry"] == "渡轮票价是四欧元。"
    (calibration,) = labels.calibrations()
    assert calibration.kappa.value == pytest.approx(1 / 3)  # 4 of 6 agree, and half would by chance
    assert labels.pinned().judge == "app.py:judge"
    (filing,) = triage.filings(ragstage.load_run("previous").id)["bikes"]
    names = {category.number: category.name for category in triage.categories()}
    assert (names[filing.category], filing.note) == ("Timetable", "ranked second")


def test_the_monitored_traces(database):
    report = overview(database, "day", None, None)
    assert [period.metrics["faithfulness"].mean for period in report.periods] == [0.5, 1]
    assert (report.traces, report.metrics["latency"].mean, list(report.tags)) == (4, 2.5, ["pier"])
    traces = WatchedTraces(database)
    scored = traces.scored([key for (key,) in database.rows("SELECT key FROM watched")])
    assert sorted(entry.trace.answer for entry, _ in scored.values()) == [
        "At noon.",
        *["The pier opens at six."] * 3,
    ]
    assert [position.lines for position in traces.positions().values()] == [4]


def test_the_cached_replies(database):
    saved = dict(read_cache_file(FIXTURES / "replies.jsonl"))
    assert len(saved) == 16 and dict(ReplyCache(database).items()) == saved
    labels = {msgspec.json.decode(reply, type=ragstage.Assessment).label for reply in saved.values()}
    assert labels == {"correct", "wrong", "refused", None}
