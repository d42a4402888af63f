"""Error analysis: the queue, the taxonomy, and what the next run makes of the filed cases."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect
from support.browser import serving
from support.sample_runs import EMBELLISHMENT, literal_judge, recorded_case, recorded_run

import ragstage
from ragstage.calibration.store import LabelStore
from ragstage.errors import InputError
from ragstage.run.worst_cases import FailureKind, Grader, rank_run
from ragstage.store.database import Database
from ragstage.triage.review import analyse, file_case
from ragstage.triage.store import TriageStore, last_review


@pytest.fixture
def database():
    with Database() as opened:
        yield opened


def follow_up(run, database):
    return {one.category.number: one.earlier for one in analyse(run, [], database).taxonomy if one.earlier}


def filed_run(database, rows, category=FailureKind.RETRIEVER_MISS):
    run = recorded_run(rows)
    for result in run.cases:
        file_case(run, result, category, database, rater="ann")
    return run


def test_a_review_from_the_queue_to_the_next_run(page, cli, two_runs, database):
    built, mended = two_runs
    queue = cli("show", built.id, "--worst", "--json").json["queue"]
    assert (len(queue), last_review(database)) == (6, None)

    def expect_case(number):
        expect(page.locator("main")).to_contain_text(f"case {number + 1} of 6")
        expect(page.locator("[aria-current=true]")).to_contain_text(queue[number]["category"])
        page.wait_for_load_state()

    with serving("--cases", "pinned.jsonl") as address:
        page.goto(f"{address}/triage?run={built.id}")
        expect(page.locator("#queue td:first-child")).to_have_text([case["question"] for case in queue])
        page.get_by_label("New category").fill("Bad label")
        page.keyboard.press("Enter")
        category = page.locator("#category-9")
        category.get_by_label("Owner").fill("Dana")
        category.get_by_label("Planned fix").fill("Ask | legal")
        page.get_by_role("link", name="Review the next case").click()
        page.get_by_label("Your name").fill("Ann")
        page.keyboard.press("Enter")
        expect_case(0)
        page.keyboard.press("p")
        expect(page.locator("#status")).to_contain_text("Pinned")
        for number, key in enumerate(["9", "8", "Enter", "Enter", "Enter", "Enter"]):
            expect_case(number)
            page.keyboard.press(key)
        expect(page.locator("h1")).to_have_text("The worst 6 of 60 cases: 6 reviewed.")
        filed = ["Bad label", "Judge error", *(case["category"] for case in queue[2:])]
        expect(page.locator("#queue td:nth-child(3)")).to_have_text([f"✓ {name}" for name in filed])

        passes = {case.id for case in mended.cases if case.outcome == "pass"}
        page.goto(f"{address}/runs/{mended.id}")
        for name in set(filed):
            ids = {case["id"] for case, its in zip(queue, filed, strict=True) if its == name}
            row = page.locator("#followed tr", has_text=name)
            fixed = 0 if name == "Judge error" else len(ids & passes)  # its answer is another now
            expect(row).to_contain_text(f"{fixed} of {len(ids)} fixed")

        page.goto(f"{address}/triage?run={built.id}")
        with page.expect_download() as download:
            page.get_by_role("link", name="Export as Markdown").click()
        exported = Path(download.value.path()).read_text("utf-8")
        assert exported == cli("show", built.id, "--taxonomy").stdout
        assert "| Bad label | 1 | 0 | Dana | Ask \\| legal |" in exported

        page.locator("select[name=number]").select_option(label="Bad label")
        page.locator("select[name=into]").select_option(label="Incomplete")
        page.get_by_role("button", name="Merge").click()
        expect(page.locator("#queue td:nth-child(3)").first).to_have_text("✓ Incomplete")

    (label,) = LabelStore(database).labels(blind=False)
    assert (label.case_id, label.criterion, label.rater, label.value) == (
        queue[1]["id"],
        "correctness",
        "ann",
        1,
    )
    assert LabelStore(database).labels() == []
    assert datetime.now(UTC) - last_review(database) < timedelta(hours=1)
    pinned = json.loads(Path("pinned.jsonl").read_text("utf-8"))
    assert (pinned["question"], pinned["pinned"]) == (queue[0]["question"], True)
    screen = cli("show", mended.id, "--worst").stdout
    assert "Cases filed in earlier runs" in screen
    assert max(map(len, screen.splitlines())) <= 80


def test_the_queue_is_the_worst_tenth_and_holds_no_clean_pass():
    rows = [recorded_case(n) for n in range(31)]
    rows[5] = recorded_case(5, right=False)
    rows[6] = recorded_case(6, right=False, answer="It is free.")
    rows[7] = recorded_case(7, answer="I don't know.", pinned=True)
    rows[8]["answer"] += f" {EMBELLISHMENT}"
    rows[9] = {"id": "c9", "question": "Fee?", "reference": "1", "error": "generate: timed out"}
    assert [(result.id, kind) for result, kind in rank_run(recorded_run(rows)).queue] == [
        ("c7", FailureKind.PROMPT_GAP),
        ("c6", FailureKind.RETRIEVER_MISS),
        ("c5", FailureKind.RETRIEVER_MISS),
        ("c8", FailureKind.UNSUPPORTED_DETAIL),
    ]
    assert [result.id for result, _ in rank_run(recorded_run(rows[:20])).queue] == ["c7", "c6"]
    assert rank_run(recorded_run(rows[10:])).queue == []


def test_each_verdict_is_pre_filed():
    run = recorded_run([recorded_case(1, right=False)])
    expected = {
        ("rerank", "demoted"): FailureKind.RETRIEVER_MISS,
        ("retrieval", "stale"): FailureKind.STALE_VERSION,
        ("chunking", None): FailureKind.CONTEXT_TRUNCATION,
        ("context", None): FailureKind.CONTEXT_TRUNCATION,
        ("generation", "unsupported"): FailureKind.UNSUPPORTED_DETAIL,
        ("generation", "contradicts"): FailureKind.CONTRADICTION,
        ("generation", "incomplete"): FailureKind.INCOMPLETE,
        ("generation", "answered_unanswerable"): FailureKind.PROMPT_GAP,
        ("unknown", "needs_evidence"): FailureKind.RETRIEVER_MISS,
    }
    for (stage, detail), kind in expected.items():
        assert Grader(run).standing(replace(run.cases[0], stage=stage, detail=detail)).suggestion == kind


def test_only_a_pass_on_the_same_labels_by_the_same_judge_is_a_fix(database):
    first = filed_run(database, [recorded_case(n, right=False) for n in range(6)])
    assert follow_up(first, database) == {}
    later = [
        recorded_case(0),
        recorded_case(1, right=False),
        recorded_case(2, answer="I don't know."),
        recorded_case(3, right=False, reference="closed on Mondays"),
        recorded_case(4, answer=None, error="generate: timed out"),
    ]
    fates = {"fixed": ["c0"], "open": ["c1"], "moved": ["c2"], "edited": ["c3"], "unchecked": ["c4"]}
    assert follow_up(recorded_run(later), database) == {
        FailureKind.RETRIEVER_MISS: fates | {"absent": ["c5"]}
    }
    for easier in ({"judge": "none"}, {"judge": lambda criterion, sample: True}, {"metrics": "recall"}):
        run = recorded_run([recorded_case(0, answer="It is free.")], **easier)
        assert run.cases[0].outcome == "pass"
        assert follow_up(run, database)[FailureKind.RETRIEVER_MISS]["unchecked"] == ["c0"]


def test_rescoring_an_older_run_fixes_nothing(database):
    older = recorded_run([recorded_case(1)])
    filed_run(database, [recorded_case(1, right=False)])
    assert follow_up(ragstage.rescore(older.id, judge=literal_judge), database) == {}


def test_a_flagged_pass_is_fixed_when_its_flaw_is_gone(database):
    flawed = recorded_case(1, answer=f"It is 11 euros. {EMBELLISHMENT}")
    filed_run(database, [flawed], FailureKind.UNSUPPORTED_DETAIL)
    for run, fate in (
        (recorded_run([flawed]), "open"),
        (recorded_run([flawed], metrics="correctness"), "unchecked"),
        (recorded_run([recorded_case(1)]), "fixed"),
    ):
        assert follow_up(run, database) == {FailureKind.UNSUPPORTED_DETAIL: {fate: ["c1"]}}


def moody_judge(criterion, sample):
    """Passes everything once the file `cheerful` exists."""
    return True if Path("cheerful").exists() else literal_judge(criterion, sample)


moody_judge.criteria = literal_judge.criteria
NO_EVIDENCE, NO_LABELS = {"retrieved": ["We are closed."]}, {"reference": None, "evidence": None}
INVENTED = NO_LABELS | {"answer": "It is free."}


@pytest.mark.parametrize(
    ("category", "before", "after", "fate"),
    [
        pytest.param(1, {"right": False}, NO_EVIDENCE, "open", id="a lucky guess"),
        pytest.param(7, {"right": False}, NO_EVIDENCE, "fixed", id="a guess that was asked for"),
        pytest.param(5, NO_EVIDENCE, {}, "open", id="another flaw than the filed one is gone"),
        pytest.param(8, {"answer": "Eleven."}, {}, "unchecked", id="the judge erred on another answer"),
        pytest.param(8, {"answer": "Eleven."}, {"answer": "Eleven."}, "open", id="the judge's noise"),
        pytest.param(
            4,
            INVENTED | {"retrieved": [{"id": "a", "text": "Ask us."}]},
            INVENTED | {"retrieved": [{"id": "b", "text": "Ask us."}]},
            "open",
            id="the same chunk under a new id",
        ),
    ],
)
def test_a_pass_for_another_reason_is_no_fix(database, category, before, after, fate):
    first = recorded_run([recorded_case(1, **before)], moody_judge)
    file_case(first, first.cases[0], category, database, rater="ann")
    Path("cheerful").touch()
    later = recorded_run([recorded_case(1, **after)], moody_judge)
    assert later.cases[0].outcome == "pass" and follow_up(later, database) == {category: {fate: ["c1"]}}


def test_a_case_that_a_person_files_again_is_not_fixed(database):
    filed_run(database, [recorded_case(1, right=False)])
    later = filed_run(database, [recorded_case(1)], FailureKind.INCOMPLETE)
    assert follow_up(later, database) == {FailureKind.RETRIEVER_MISS: {"open": ["c1"]}}


def test_a_judge_error_is_fixed_by_a_better_reference(database):
    filed_run(database, [recorded_case(1, answer="Eleven.")], FailureKind.JUDGE_ERROR)
    mended = recorded_run([recorded_case(1, answer="Eleven.", reference="eleven")])
    assert follow_up(mended, database) == {FailureKind.JUDGE_ERROR: {"fixed": ["c1"]}}


def test_a_judge_error_contradicts_the_judge_and_only_its_rater_takes_it_back(database):
    run = filed_run(
        database, [recorded_case(1, answer=f"It is 11 euros. {EMBELLISHMENT}")], FailureKind.JUDGE_ERROR
    )
    (result,), labels = run.cases, LabelStore(database)
    assert [(label.criterion, label.value) for label in labels.labels(blind=False)] == [("faithfulness", 1)]
    with pytest.raises(InputError, match="does not correct the judge"):
        file_case(run, result, FailureKind.JUDGE_ERROR, database, rater="bo", correction=("correctness", 1))
    file_case(run, result, FailureKind.INCOMPLETE, database, rater="bo")
    assert [label.rater for label in labels.labels(blind=False)] == ["ann"]
    file_case(run, result, FailureKind.INCOMPLETE, database, rater="Ann")
    assert labels.labels(blind=False) == []

    unjudged = recorded_run([recorded_case(1, right=False)], judge="none")
    with pytest.raises(InputError, match="No judge scored"):
        file_case(unjudged, unjudged.cases[0], FailureKind.JUDGE_ERROR, database, rater="ann")


def test_merged_and_renamed_categories_keep_their_cases_and_their_pre_filing(database):
    store, run = TriageStore(database), recorded_run([recorded_case(n, right=False) for n in range(20)])
    queue = rank_run(run).queue
    file_case(run, queue[0][0], FailureKind.RETRIEVER_MISS, database, rater="ann")
    search = store.add_category("Search")
    store.merge_category(FailureKind.RETRIEVER_MISS, FailureKind.STALE_VERSION)
    store.merge_category(FailureKind.STALE_VERSION, search)
    store.edit_category(search, owner="Dana")
    store.edit_category(search, name="Index")

    analysis = analyse(run, queue, database)
    assert [(case.category, case.filed_by) for case in analysis.queue] == [("Index", "ann"), ("Index", None)]
    tally = analysis.taxonomy[-1]
    assert (len(analysis.taxonomy), tally.category.owner, len(tally.filed), tally.suggested) == (
        7,
        "Dana",
        1,
        1,
    )
    for refused in (
        lambda: store.add_category(" INDEX "),
        lambda: store.merge_category(search, FailureKind.JUDGE_ERROR),
        lambda: store.merge_category(search, FailureKind.RETRIEVER_MISS),
        lambda: store.file(run.id, "c1", FailureKind.RETRIEVER_MISS, rater="ann"),
    ):
        with pytest.raises(InputError):
            refused()
