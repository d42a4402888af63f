"""Measuring a judge on a file that brings its own answers or verdicts."""

import pytest
from support.labelling import calibrated, fee_cases, make_run, truth, write_table
from support.llm_server import LlmServer

from ragstage.calibration.labels.loading import label_set
from ragstage.calibration.labels.reader import LabelRequest
from ragstage.calibration.store import LabelStore
from ragstage.errors import InputError


def labelled(how_many=40):
    return [case | {"label": truth(case["answer"])} for case in fee_cases(how_many)]


@pytest.mark.usefixtures("in_process")
def test_one_command_measures_a_judge_and_pays_once(cli, jsonl, database):
    with LlmServer() as server:
        command = (
            "judge",
            "calibrate",
            jsonl("a.jsonl", labelled()),
            "--judge",
            "openai:tiny",
            "--base-url",
            server.url,
        )
        (judge,) = cli(*command, "--json").json["criteria"][0]["judges"]
        assert "1 call (40 more from the cache)" in cli(*command).stdout
    assert (judge["confusion"], judge["leaning"], len(server.calls)) == ([[8, 0], [12, 20]], "harsh", 41)
    (entry,) = LabelStore(database).calibrations()
    assert (entry.judge, entry.identity, entry.kappa.value) == (
        "openai:tiny",
        judge["identity"],
        pytest.approx(0.4),
    )
    assert entry.time
    assert LabelStore(database).labels() == []


@pytest.mark.usefixtures("in_process")
def test_a_failing_judge_is_incomplete_and_not_logged(cli, jsonl, database):
    done = cli("judge", "calibrate", jsonl("a.jsonl", labelled()), "--judge", "judges.py:broken", status=3)
    assert "failed on 40 of 40" in done.stderr
    assert LabelStore(database).calibrations() == []


@pytest.mark.parametrize(
    ("row", "criterion"),
    [
        ({"context": ["Ten."], "answer": "Ten.", "label": 1}, "faithfulness"),
        (
            {"user_input": "Fee?", "retrieved_contexts": ["Ten."], "response": "Ten.", "label": True},
            "faithfulness",
        ),
        ({"question": "Fee?", "reference": ["Ten"], "answer": "Ten.", "human": "correct"}, "correctness"),
        ({"question": "Fee?", "context": ["Ten."], "grade": 3}, "retrieval"),
    ],
)
def test_the_columns_tell_the_criterion(database, jsonl, row, criterion):
    found = label_set(LabelRequest([jsonl("a.jsonl", [row])]), database)
    ((item,),) = found.rated.values()
    assert (item.subject.criterion, item.ratings) == (criterion, {"human": found.scales[criterion].bounds[1]})


@pytest.mark.usefixtures("in_process")
def test_one_class_and_one_rater_are_undefined_with_the_reason(cli, jsonl):
    path = jsonl("a.jsonl", [case | {"label": 1} for case in fee_cases(10)])
    screen = " ".join(cli("judge", "calibrate", path, "--judge", "exact").stdout.split())
    assert "Kappa is undefined where the labels are all of one class" in screen
    assert "alpha are undefined: there is only one rater" in screen


def test_raters_who_disagree_point_at_the_rubric(database, jsonl):
    rows = [
        case | {"raters": {"ann": case["label"], "bob": n % 2, "cy": None}}
        for n, case in enumerate(labelled())
    ]
    (found,) = calibrated(
        database, jsonl("a.jsonl", rows), rater_columns=["raters"], judge="judges.py:perfect"
    ).criteria
    assert {name: round(a.kappa.value, 6) for name, a in found.judges[0].by_rater.items()} == {
        "ann": 1,
        "bob": 0,
    }
    assert "fix the rubric before the judge" in found.advice[0]


def test_stored_verdicts_off_the_scale_are_counted_and_a_scale_can_be_given(database):
    verdicts = [(1, 1), (2, 2), (3, 3), (3, 5), (2, "error"), (1, "")]
    path = write_table(
        "v.csv", [{"id": n, "human": human, "judge": judge} for n, (human, judge) in enumerate(verdicts)]
    )
    (judge,) = calibrated(database, path).criteria[0].judges
    assert (judge.consensus.cases, sum(judge.left_out.values())) == (3, 3)
    assert calibrated(database, path, scale=(1, 5)).criteria[0].judges[0].consensus.cases == 4
    with pytest.raises(InputError, match="Did you mean 'judge'"):
        calibrated(database, path, judge="juge")


def test_a_judge_that_cannot_assess_the_criterion_says_so(database, jsonl):
    with pytest.raises(InputError, match="exact cannot assess faithfulness"):
        calibrated(
            database, jsonl("a.jsonl", [{"context": ["Ten."], "answer": "Ten.", "label": 1}]), judge="exact"
        )


def test_with_a_run_named_the_file_labels_that_run(database, jsonl):
    make_run(database, fee_cases(40))
    report = calibrated(database, "latest", jsonl("a.jsonl", labelled()))
    assert report.corrections[0].corrected.mean == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("file", "criterion", "cases"),
    [
        ("faithfulness/report/wice.jsonl.gz", "faithfulness", 358),
        ("correctness/report/evouna_trivia.jsonl.gz", "correctness", 1230),
        ("relevance/dl19_pairs.jsonl.gz", "retrieval", 3831),
        ("contrast.jsonl", "faithfulness", 29),
    ],
)
def test_public_files_are_read_as_they_are(public_data, database, file, criterion, cases):
    rated = label_set(LabelRequest([str(public_data / file)]), database).rated
    assert sum(item.subject is not None for item in rated[criterion]) == cases


def test_verdicts_from_1_to_5_are_not_set_against_pass_and_fail(database):
    write_table("t.csv", [{"id": n, "human": n % 2, "judge": 1 + n % 5} for n in range(10)])
    with pytest.raises(InputError, match="--scale 0-5"):
        calibrated(database, "t.csv")


@pytest.mark.usefixtures("in_process")
def test_the_next_command_reads_the_file_in_the_same_way(cli):
    write_table("my t.csv", [{"id": n, "ann": n % 2, "judge": n % 2} for n in range(10)])
    screen = cli("judge", "calibrate", "my t.csv", "--rater-column", "ann").stdout
    assert screen.endswith("ragstage judge bias 'my t.csv' --rater-column ann --judge judge\n")
