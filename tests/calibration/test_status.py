"""What a run says about its judge: the calibration, corrected means and warnings."""

from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace
from support.labelling import calibrated, fee_cases, fill, make_run, read_sheet, truth, write_table
from support.llm_server import LlmServer

from ragstage.calibration import load_run
from ragstage.calibration.families import shared_family
from ragstage.calibration.labels.labelling import queue_for, random_sample, save_label
from ragstage.calibration.labels.reader import LabelRequest
from ragstage.calibration.labels.sheets import write_sheet
from ragstage.calibration.status import with_current_status
from ragstage.formats.run_file import encode_run
from ragstage.records.judgement import Assessment, Claim
from ragstage.stats import corrected_mean
from ragstage.store.database import Database

RUBRIC = """
version: 1.0.0
levels: {1: a, 2: b, 3: c, 4: d, 5: e}
examples:
  - {level: 5, question: "What is fee 1?", answer: "It is 1 euros."}
"""


def label_sample(database, run, size, criterion="correctness", score=truth, skip=()):
    waiting = queue_for(run, criterion, "ann", size, database).waiting
    for at, subject in enumerate(waiting):
        if at not in skip:
            save_label(
                run, subject.case_id, criterion, "ann", score(subject.sample.answer), database, drawn=True
            )
    return {subject.case_id for subject in waiting}


def corrected(database, metric="correctness"):
    return load_run("latest", database).metrics[metric].corrected


def test_the_corrected_mean_is_the_one_stratified_by_verdict(database):
    run = make_run(database, fee_cases())
    drawn = label_sample(database, run, 40)
    failed = [truth(case.answer) for case in run.cases if case.id in drawn and not case.value("correctness")]
    assert corrected(database).mean == pytest.approx(0.5 + 0.5 * np.mean(failed))
    bare = with_current_status(replace(run, cases=[]), database)
    assert bare.metrics["correctness"].corrected == corrected(database)


def test_labels_picked_by_hand_are_kept_out(database):
    run = make_run(database, fee_cases())
    label_sample(database, run, 30)
    before = corrected(database)
    later = random_sample(run, "correctness", 100, database)[30:]
    for subject in (subject for subject in later if "words" in subject.sample.answer):
        save_label(run, subject.case_id, "correctness", "ann", 1, database, drawn=False)
    assert corrected(database) == before


def test_a_table_is_picked_by_hand_unless_it_is_declared_random_or_holds_a_drawn_sample(database):
    run = make_run(database, fee_cases())
    write_table("t.csv", [{"case": case.id, "score": truth(case.answer)} for case in run.cases[:40]])
    assert "drawn at random, and there are 0" in calibrated(database, "t.csv").corrections[0].obstacle
    assert calibrated(database, "t.csv", random=True).corrections[0].corrected.mean == pytest.approx(0.8)
    make_run(database, fee_cases(200))
    assert corrected(database) is None  # that sample stands for the first hundred only
    with Database("other") as other:
        rows = read_sheet(write_sheet(make_run(other, fee_cases()), 30, LabelRequest(), None, other).path)
        write_table("t.csv", [{"case": row["case"], "score": truth(row["answer"])} for row in rows])
        assert calibrated(other, "t.csv").corrections[0].labels == 30


def test_a_few_gaps_are_borne_and_many_are_not(database):
    run = make_run(database, fee_cases())
    label_sample(database, run, 40, skip=range(0, 40, 3))
    assert "over a tenth" in calibrated(database).corrections[0].obstacle
    label_sample(database, run, 40, skip=(0, 5))
    assert calibrated(database).corrections[0].labels == 38


def test_labels_on_the_unchanged_answers_do_not_correct_a_changed_run(database):
    label_sample(database, make_run(database, fee_cases()), 40)
    assert make_run(database, fee_cases()).metrics["correctness"].corrected
    worse = [
        case | {"answer": "A wrong turn."} if "words" in case["answer"] else case for case in fee_cases()
    ]
    run = make_run(database, worse)
    assert run.metrics["correctness"].corrected is None
    assert "sampled answers have changed" in run.warnings[-1]
    assert len(label_sample(database, run, 40)) < 20
    assert corrected(database).mean == pytest.approx(0.5)
    assert load_run(run, database).warnings == ()


def test_a_fail_corrects_the_hallucination_rate_and_only_a_share_corrects_faithfulness(database):
    def judge(criterion, sample):
        return Assessment(
            claims=(
                Claim("a", "supported"),
                Claim("b", "supported" if "It" in sample.answer else "unsupported"),
            )
        )

    cases = [case | {"context": ["Fees."]} for case in fee_cases(50)]
    run = make_run(database, cases, own=judge, metrics=("faithfulness", "hallucination_rate"))
    path = fill(write_sheet(run, 50, LabelRequest(rater="ann"), None, database).path)
    rate, share = calibrated(database, path).corrections
    assert rate.corrected.mean == pytest.approx(0.2)
    assert share.corrected is None
    assert "10 of the failed answers have no 'share'" in share.obstacle
    assert f"No corrected mean for faithfulness: {share.obstacle}." in load_run(run, database).warnings
    calibrated(
        database,
        write_table(path, [r | {"share": "" if truth(r["answer"]) else "0,5"} for r in read_sheet(path)]),
    )
    assert corrected(database, "faithfulness").mean == pytest.approx(0.9)
    assert not any("share" in warning for warning in load_run(run, database).warnings)


def test_cases_that_repeat_each_other_share_a_label(database):
    run = make_run(database, [case | {"id": case["id"] + copy} for case in fee_cases(30) for copy in "ab"])
    (found,) = calibrated(
        database, fill(write_sheet(run, 60, LabelRequest(rater="ann"), None, database).path)
    ).corrections
    assert (found.labels, found.corrected.mean) == (60, pytest.approx(0.8))


def test_a_rubric_is_corrected_on_its_scale_without_its_examples(database):
    Path("rubrics").mkdir()
    Path("rubrics/tone.yaml").write_text(RUBRIC)

    def judge(criterion, sample):
        return 1 + 3 * truth(sample.answer) if "5" in Path("rubrics/tone.yaml").read_text() else 1

    judge.criteria = ("rubric.tone",)
    run = make_run(database, fee_cases(30), own=judge, metrics=("rubric.tone",))
    label_sample(database, run, 30, "rubric.tone", lambda answer: 1 + 4 * truth(answer))
    report = calibrated(database)
    assert report.criteria[0].judges[0].left_out == {"shown to the judge as an example": 1}
    people = [None if case.id == "001" else 1 + 4 * truth(case.answer) for case in run.cases]
    expected = corrected_mean([case.value("rubric.tone") for case in run.cases], people, bounds=(1, 5))
    assert (report.corrections[0].labels, corrected(database, "rubric.tone").low) == (29, expected.low)

    Path("rubrics/tone.yaml").write_text("version: 2.0.0\nlevels: {pass: a, fail: b}")
    run = make_run(database, fee_cases(30), own=judge, metrics=("rubric.tone",))
    assert queue_for(run, "rubric.tone", "ann", 30, database).done == 0  # 1 of 5 is no pass
    assert run.calibration.state == "stale"


def test_never_then_calibrated_then_stale(database):
    run = make_run(database, fee_cases())
    assert run.calibration.state == "never"
    label_sample(database, run, 40)
    kappa = calibrated(database).criteria[0].judges[0].consensus.kappa.value
    run = load_run("latest", database)
    assert (run.calibration.state, run.calibration.kappas) == ("calibrated", {"correctness": kappa})
    assert f"is low: kappa {kappa:.2f}" in run.warnings[0]
    assert make_run(database, fee_cases(), "judges.py:perfect").calibration.state == "stale"
    calibrated(database)
    assert load_run("latest", database).calibration.kappas == {"correctness": 1}


def test_trying_the_judge_on_a_file_does_not_replace_the_project_s_own_figure(database, jsonl):
    label_sample(database, make_run(database, fee_cases()), 40)
    calibrated(database)
    before = load_run("latest", database).calibration
    easy = [case | {"label": int("euros" in case["answer"])} for case in fee_cases(10)]
    assert calibrated(database, jsonl("easy.jsonl", easy)).criteria[0].judges[0].consensus.kappa.value == 1
    assert load_run("latest", database).calibration == before


def test_another_model_behind_the_same_name_is_stale(database):
    with LlmServer(model="tiny-1") as server:
        label_sample(
            database,
            make_run(database, fee_cases(10), "openai:tiny", server.url, metrics=("correctness",)),
            10,
        )
        calibrated(database)
        server.model = "tiny-2"
        run = make_run(database, fee_cases(12), "openai:tiny", server.url, metrics=("correctness",))
    assert run.calibration.state == "stale"


def test_a_run_file_keeps_what_it_says_in_another_store(database):
    label_sample(database, make_run(database, fee_cases()), 40)
    calibrated(database)
    run = load_run("latest", database)
    Path("run.json").write_bytes(encode_run(run))
    with Database("other") as other:
        label_sample(other, make_run(other, fee_cases(20), "judges.py:blind"), 20)
        calibrated(other)
        loaded = load_run("run.json", other)
    assert (loaded.calibration, loaded.metrics, loaded.warnings) == (
        run.calibration,
        run.metrics,
        run.warnings,
    )


def test_a_run_file_cannot_name_code_to_load(database):
    run = make_run(database, fee_cases(20))
    label_sample(database, run, 20)
    Path("planted.py").write_text("open('loaded', 'w').close()")
    settings = replace(run.settings, judge=replace(run.settings.judge, name="planted.py:judge"))
    Path("run.json").write_bytes(encode_run(replace(run, id="foreign", settings=settings)))
    assert calibrated(database, "run.json").criteria[0].cases == 20
    assert not Path("loaded").exists()


def test_a_judge_of_the_generator_s_family_is_flagged_once(database):
    with LlmServer() as server:
        cases = [case | {"model": "gpt-4o"} for case in fee_cases(2)]
        run = make_run(database, cases, "openai:o3-mini", server.url, metrics=("correctness",))
    (warning,) = load_run(run, database).warnings
    assert "one family (GPT) with the generator gpt-4o" in warning


@pytest.mark.parametrize(
    ("judge", "generator", "family"),
    [
        ("anthropic:claude-x", "us.anthropic.claude-3-haiku", "Claude"),
        ("openai:llama3.1:8b", "meta-llama/Llama-2-7b-chat", "Llama"),
        ("openai:gemma3", "Gemini 2.5", "Gemini"),
        ("openai:acme-7", "vendor/Acme-7", "acme-7"),
        ("openai:qwen3", "gpt-4o", None),
        ("openai:llama3", "ollama/phi4", None),
        ("openai:gpt-4o", "solo1", None),
        ("local", "local", None),
    ],
)
def test_families(judge, generator, family):
    assert shared_family([judge], generator) == family
