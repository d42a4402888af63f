"""Sheets, tables and exports: how labels get into the store and out of it."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from support.labelling import calibrated, fee_cases, fill, make_run, read_sheet, truth, write_table

from ragstage.calibration.labels.labelling import queue_for, save_label, withdraw_label
from ragstage.calibration.labels.reader import LabelRequest
from ragstage.calibration.labels.sheets import export_labels, write_sheet
from ragstage.calibration.store import LabelStore
from ragstage.errors import InputError
from ragstage.formats.spreadsheet import defused, restored
from ragstage.store.database import Database


def sheet(database, run, size, rater=None, criteria=()):
    return write_sheet(run, size, LabelRequest(criteria=criteria, rater=rater), None, database).path


def saved(database):
    return {(label.case_id, label.rater): label.value for label in LabelStore(database).labels()}


def test_from_a_sheet_to_a_corrected_gate(cli, jsonl):
    cli("run", jsonl("cases.jsonl", fee_cases()), "--judge", "exact")
    assert "labels.csv" in cli("judge", "calibrate", "latest", "--sample", 50).stdout
    assert "reference word for word" not in Path("labels.csv").read_text("utf-8")  # the judge's reason
    screen = cli("judge", "calibrate", fill("labels.csv")).stdout
    assert "It is harsh" in screen
    assert "Judge: The answer does not hold the reference" in screen
    assert max(map(len, screen.splitlines())) <= 80
    run = cli("show", "latest", "--json").json
    correctness = run["metrics"]["correctness"]
    assert correctness["high"] < correctness["corrected"]["low"] < 0.8 < correctness["corrected"]["high"]
    assert run["calibration"]["state"] == "calibrated"
    cli("gate", "--min", "correctness=0.62", status=1)
    cli("gate", "--min", "correctness=0.62", "--corrected")


@pytest.mark.parametrize(
    "text",
    [
        "=1+1",
        " =cmd|x",
        "+1",
        "-2",
        "@SUM(A1)",
        "\t=1",
        "007",
        "1e5",
        "3-4",
        "MAR1",
        "TRUE",
        "1234567890123456789",
    ],
)
def test_what_a_spreadsheet_would_run_or_convert_is_defused(text):
    assert defused(text) == f"'{text}"


@pytest.mark.parametrize("text", ["q1", "17", "It is 10%.", "'tis", "May", ""])
def test_other_text_is_left_alone(text):
    assert defused(text) == text


@given(st.text("'=+-0 7e.aM\t", max_size=8))
def test_defusing_can_be_undone(text):
    assert restored(defused(text)) == text


def test_a_sheet_is_safe_to_open(database):
    case = {"id": "007", "question": '=HYPERLINK("x")', "answer": "@all", "context": ["word " * 15_000]}
    run = make_run(database, [case], own=lambda criterion, sample: True, metrics=("faithfulness",))
    (row,) = read_sheet(sheet(database, run, 5))
    assert (row["case"], row["question"], row["answer"]) == ("'007", '\'=HYPERLINK("x")', "'@all")
    assert max(map(len, row.values())) < 32_767
    assert (row["context"] + row["context 2"] + row["context 3"]).count("word") == 15_000


@pytest.mark.parametrize("form", ["semicolons", "utf-16", "xlsx"])
def test_what_a_spreadsheet_saves_is_read_right(database, form):
    cases = [case | {"question": f"Gebühr 料金 {case['id']}?"} for case in fee_cases(20)]
    rows = read_sheet(sheet(database, make_run(database, cases), 20))
    for at, row in enumerate(rows):
        spellings = [("0", "1"), ("FALSE", "TRUE"), ("Fail ", " PASS"), ("0,0", "1,0"), ("no", "Yes")][at % 5]
        row |= {"case": str(int(row["case"].strip("'"))), "score": spellings[truth(row["answer"])]}
    rows[3]["rater"] = "Ann"
    rows.sort(key=lambda row: row["question"])
    if form == "xlsx":
        with xlsxwriter.Workbook(path := "saved.xlsx", {"strings_to_numbers": True}) as book:
            page = book.add_worksheet()
            for number, cells in enumerate(
                [["My labels"], [], list(rows[0]), *(row.values() for row in rows)]
            ):
                page.write_row(number, 0, cells)
    else:
        dialect = (
            {"encoding": "utf-8", "delimiter": ";"}
            if form == "semicolons"
            else {"encoding": "utf-16", "delimiter": "\t"}
        )
        path = write_table("saved.csv", rows, **dialect)
    calibrated(database, path)
    assert saved(database) == {(case["id"], "ann"): truth(case["answer"]) for case in cases}


def test_a_sample_continues_and_never_overwrites_a_sheet(database):
    run = make_run(database, fee_cases())
    first = {row["key"] for row in read_sheet(fill(sheet(database, run, 20)))}
    calibrated(database, "labels.csv")
    assert sheet(database, run, 20) is None
    more = {row["key"] for row in read_sheet(sheet(database, run, 30))}
    assert (len(first), len(more), first & more) == (20, 10, set())
    assert {row["key"] for row in read_sheet(sheet(database, run, 30, "Bob"))} == first | more
    with pytest.raises(InputError, match="may hold labels"):
        write_sheet(run, 50, LabelRequest(), Path("labels.csv"), database)


def test_a_sheet_asks_for_correctness_only_where_there_is_a_reference(database):
    cases = [*fee_cases(2), {"id": "bare", "question": "Fee?", "evidence": ["It is 5."], "answer": "5"}]
    run = make_run(database, cases, own=lambda criterion, sample: True if sample.reference else "answered")
    assert run.metrics["refusal_accuracy"].scored == 3
    assert sorted(row["reference"] for row in read_sheet(sheet(database, run, 10))) == ["0 euros", "1 euros"]


def test_a_sheet_stays_with_the_answers_that_it_showed(database):
    path = fill(sheet(database, make_run(database, fee_cases()), 40))
    make_run(database, [case | {"answer": "No idea."} for case in fee_cases()])
    report = calibrated(database, path)
    assert report.corrections == []
    assert report.criteria[0].judges[0].confusion[1][1] > 0  # the judge was asked about the old answers


def test_a_label_does_not_pass_to_another_context(database):
    def run_with(context):
        cases = [{"id": "q", "question": "Fee?", "answer": "Ten.", "context": [context]}]
        return make_run(database, cases, own=lambda criterion, sample: True, metrics=("faithfulness",))

    save_label(run_with("It is ten."), "q", "faithfulness", "Ann", 1, database, drawn=True)
    assert queue_for(run_with("It is ten."), "faithfulness", "ann ", 5, database).done == 1
    assert queue_for(run_with("It is nine."), "faithfulness", "ann", 5, database).done == 0


@pytest.mark.parametrize(
    ("table", "options"),
    [
        ("Case,Rater,Score\n7,Ann,0\n008,ann ,no\n007,Bob,1\n009,Bob,\n", {}),
        ("id;ann;bob\n007;0;1\n008;0;n/a\n", {"rater_columns": ("ann", "Bob")}),
        ("id,annotator,Correctness\n007,ann,0\n008,ann,0\n007,bob,1\n", {}),
        (
            "nr,who,mark\n007,ann,0\n008,ann,0\n007,bob,1\n",
            {"columns": {"case": "nr", "rater": "who", "score": "mark"}},
        ),
    ],
)
def test_any_table_with_a_case_a_rater_and_a_score(database, table, options):
    make_run(database, fee_cases(10))
    Path("t.csv").write_text(table)
    calibrated(database, "t.csv", **options)
    assert saved(database) == {("007", "ann"): 0, ("008", "ann"): 0, ("007", "bob"): 1}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (
            "case,score\n001,1\n002,4\n",
            r"t.csv, line 3: a score for correctness is 0 \(fail\) or 1 \(pass\), not 4",
        ),
        ("case,score\n001,1\n002,maybe\n", "line 3: .* not 'maybe'"),
        ("case,score\n001,1\nq9,1\n", "line 3: run .* has no case 'q9'"),
        ("case,score\n001,1\n,1\n", "line 3: has a score, and no case"),
        ("case,score\n001,1\n001,0\n", "line 3: 'human' gave case '001' another score"),
        ("case,score\nq8,1\nq9,0\n", "has no case 'q8'"),
        ("case,score,human\n001,1,0\n", "both 'score' and 'human'"),
        ("case,mark\n001,1\n", "no column of labels"),
        ("rater,score\nann,1\n", "no column of case ids"),
        ("case,score\n001,\n", "no row has a score"),
        ("case,criterion,score\n001,corectness,1\n", "line 2: .*Did you mean 'correctness'"),
        ("case,answer,score\n001,Something else,1\n", "another answer than the one labelled"),
        ("case,answerable,score\n001,perhaps,1\n", "^t.csv, line 2: (?!t.csv)"),
        ("", "holds no rows"),
    ],
)
def test_a_bad_table_names_the_cause_and_saves_nothing(database, table, message):
    make_run(database, fee_cases(10))
    Path("t.csv").write_text(table)
    with pytest.raises(InputError, match=message):
        calibrated(database, "t.csv")
    assert saved(database) == {}


def test_one_nameless_rater_does_not_overwrite_another(database):
    path = fill(sheet(database, make_run(database, fee_cases(10)), 10))
    calibrated(database, path)
    assert "0 new" in calibrated(database, path).notes[0]
    fill(path, lambda row: 1)
    with pytest.raises(InputError, match="--rater NAME"):
        calibrated(database, path)
    assert calibrated(database, path, rater="Bob").criteria[0].raters.raters == {"bob": 10, "human": 10}


def test_an_export_restores_the_labels_and_the_correction_elsewhere(database):
    cases = [case | {"answer": f" {case['answer']}\n"} for case in fee_cases()]
    run = make_run(database, cases)
    here = calibrated(database, fill(sheet(database, run, 30)))
    save_label(run, "001", "correctness", "web", 0, database, drawn=False, blind=False, note="=see")
    assert export_labels(Path("labels.jsonl"), database) == 31
    with Database("elsewhere") as other:
        make_run(other, cases)
        there = calibrated(other, "labels.jsonl")
        export_labels(Path("again.jsonl"), other)
    assert there.corrections == here.corrections != []
    assert Path("again.jsonl").read_bytes() == Path("labels.jsonl").read_bytes()


def test_an_export_wipes_nobody_s_labels_and_edited_text_is_refused(database):
    save_label(make_run(database, fee_cases(10)), "001", "correctness", "ann", 1, database, drawn=False)
    export_labels(path := Path("labels.jsonl"), database)
    line = json.loads(path.read_text())
    path.write_text(json.dumps(line | {"rater": "bob"}))
    with pytest.raises(InputError, match="an export would wipe"):
        export_labels(path, database)
    path.write_text(json.dumps(line | {"answer": "Edited."}))
    with pytest.raises(InputError, match="edited after labelling"):
        calibrated(database, str(path))


def test_a_label_can_be_changed_and_withdrawn(database):
    run = make_run(database, fee_cases(10))
    for value in (1, 0):
        save_label(run, "001", "correctness", "ann", value, database, drawn=True)
    save_label(run, "001", "correctness", "ann", 1, database, drawn=False, blind=False)
    assert saved(database) == {("001", "ann"): 0}
    withdraw_label(run, "001", "correctness", "ann", database)
    assert saved(database) == {}


def test_raters_write_at_the_same_time(database):
    run = make_run(database, fee_cases(20))

    def label_all(rater):
        with Database() as own:
            for subject in queue_for(run, "correctness", rater, 20, own).waiting:
                save_label(run, subject.case_id, "correctness", rater, 1, own, drawn=True)

    with ThreadPoolExecutor() as pool:
        list(pool.map(label_all, ["ann", "bob", "cy"]))
    assert len(saved(database)) == 60
