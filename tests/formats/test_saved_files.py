"""A file as people save it gives the same cases as a clean one."""

import csv
import gzip
import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from ragstage.errors import InputError
from ragstage.formats.cases import case_to_row, read_test_set
from ragstage.formats.run_file import read_run
from ragstage.formats.tables import read_rows
from ragstage.records.case import Case, Evidence, Turn

CASES = [
    Case(
        "007",
        "What’s the café fee, in €?",
        ("10%",),
        evidence=(Evidence("It is 10%; no more."),),
        tags=("a", "b"),
    ),
    Case("8", 'Is "it"\nopen?', ("no",), answerable=False, pinned=True),
]
ROWS = [case_to_row(case) for case in CASES]
HEADER = ["id", "question", "reference", "evidence", "tags", "answerable", "pinned"]
CELLS = [
    ["007", CASES[0].question, "10%", '["It is 10%; no more."]', "a, b", "", "no"],
    ["8", CASES[1].question, "no", "", "NaN", "FALSE", "Yes"],
]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def sheet(rows=None, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows([HEADER, *CELLS] if rows is None else rows)
    return text.getvalue()


def read(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return [entry.case for entry in read_test_set(name).entries]


def workbook(name, **sheets):
    with xlsxwriter.Workbook(name) as book:
        for title, rows in sheets.items():
            page = book.add_worksheet(title)
            for number, row in enumerate(rows):
                page.write_row(number, 1, row)
    return name


SAVED = {
    "plain.csv": sheet(),
    "semicolons.csv": sheet(delimiter=";"),
    "declared.csv": "sep=;\r\n" + sheet(delimiter=";"),
    "tabs.tsv": sheet(delimiter="\t"),
    "unicode_text.txt": sheet(delimiter="\t").encode("utf-16"),
    "marked.CSV": sheet().encode("utf-8-sig"),
    "wider.csv": sheet().encode("utf-32"),
    "title.csv": sheet([["Questions, by Ana"], ["Group", "Sales"], [], HEADER, [""] * 7, *CELLS, []]),
    "header.csv": sheet([[f" {name.upper()} " for name in HEADER], *CELLS]),
    "trailing.csv": sheet([HEADER, *([*row, ""] for row in CELLS)]),
    "twice.csv": sheet([HEADER, CELLS[0], HEADER, CELLS[1]]),
    "python.csv": sheet(
        [HEADER, [*CELLS[0][:3], "['It is 10%; no more.']", "['a', 'b']", "", "0"], CELLS[1]]
    ),
    "bare.csv": sheet([HEADER, [*CELLS[0][:3], "It is 10%; no more.", "[a; b]", "", ""], CELLS[1]]),
    "packed.csv.gz": gzip.compress(sheet().encode()),
    "plain.jsonl": LINES,
    "packed.jsonl.gz": gzip.compress(LINES.encode()),
    "crlf.jsonl": "\r\n" + LINES.replace("\n", "\r\n\r\n"),
    "cr.jsonl": LINES.replace("\n", "\r"),
    "marked.jsonl": LINES.encode("utf-8-sig"),
    "wide.jsonl": LINES.encode("utf-16"),
    "comment.jsonl": "// checked in May\n" + LINES,
    "nan.jsonl": LINES.replace('"pinned"', '"group": NaN, "pinned"'),
    "indented.jsonl": "".join(json.dumps(row, indent=2) for row in ROWS),
    "no_ending": LINES,
    "lines.json": LINES,
    "list.json": json.dumps(ROWS, indent=1),
    "wrapped.json": json.dumps({"id": "set-1", "name": "Ours", "cases": ROWS}),
    "by_id.json": json.dumps({row["id"]: {k: v for k, v in row.items() if k != "id"} for row in ROWS}),
    "split.json": pd.DataFrame(ROWS).to_json(orient="split"),
    "list.yaml": yaml.safe_dump(ROWS),
    "wrapped.yml.gz": gzip.compress(yaml.safe_dump({"tests": ROWS}).encode()),
    "documents.yaml": yaml.safe_dump_all(ROWS),
}


@pytest.mark.parametrize("name", SAVED)
def test_text_formats(name):
    assert read(name, SAVED[name]) == CASES


def test_parquet_and_excel_gzipped_or_not():
    pl.DataFrame(ROWS).write_parquet("cases.parquet")
    workbook("cases.xlsx", Notes=[["Read me"]], Cases=[["Our test set"], [], HEADER, [], *CELLS])
    for name in ("cases.parquet", "cases.xlsx"):
        assert read(name, Path(name).read_bytes()) == CASES
        assert read(f"{name}.gz", gzip.compress(Path(name).read_bytes())) == CASES


def test_excel_numbers_read_as_the_sheet_shows_them():
    with xlsxwriter.Workbook("cases.xlsx") as book:
        page = book.add_worksheet()
        page.write_row(0, 0, ["id", "question", "reference"])
        for row, (value, code) in enumerate(
            [(0.1, "0%"), (0.125, "0.0%"), (12, "0"), (45000, "yyyy-mm-dd"), (0.125, "0%;[Red]-0%")], 1
        ):
            page.write(row, 0, row, book.add_format({"num_format": "000"}))
            page.write(row, 1, f"Question {row}")
            page.write(row, 2, value, book.add_format({"num_format": code}))
    cases = [entry.case for entry in read_test_set("cases.xlsx").entries]
    assert [case.id for case in cases] == ["001", "002", "003", "004", "005"]
    assert [case.reference[0] for case in cases] == ["10%", "12.5%", "12", "2023-03-15", "13%"]


def test_two_sheets_that_fit_must_be_chosen_between():
    workbook("book.xlsx", May=[["question"], ["a"]], June=[["question"], ["b"]])
    with pytest.raises(InputError, match=r"book\.xlsx#May"):
        read_test_set("book.xlsx")
    assert read_test_set("book.xlsx#June").entries[0].case.question == "b"


def test_yaml_keeps_what_was_typed():
    (case,) = read(
        "c.yaml", "- id: 007\n  question: 12:30\n  reference: [no, 1.10, 2024-01-02]\n  inputs: {k: 0.50}"
    )
    assert (case.id, case.question, case.inputs) == ("007", "12:30", {"k": 0.5})
    assert case.reference == ("no", "1.10", "2024-01-02")


def test_text_that_only_looks_like_a_list_stays_text():
    header = ["question", "reference", "evidence", "keywords"]
    (case,) = read("c.csv", sheet([header, ["q", "[1, 2]", "[1] See the terms [2]", "10,000, fee"]]))
    assert (case.reference, case.keywords) == (("[1, 2]",), ("10,000", "fee"))
    assert case.evidence == (Evidence("[1] See the terms [2]"),)
    assert read("c.csv", "question,facts\nq,[a] is due [b]")[0].facts == ("[a] is due [b]",)
    assert read("c.jsonl", json.dumps({"question": "q", "reference": '["a"]'}))[0].reference == ('["a"]',)


def test_half_an_emoji_does_not_lose_the_line():
    assert read("c.jsonl", '{"question": "cut \\ud83d"}')[0].question == "cut \ufffd"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.csv", "question,reference\nWhy, now?,x\n", "line 2: has more cells than the header"),
        ("c.csv", "question,reference,tags\nWhy, now?,x,\nb,y,\n", "line 2: has more cells than the header"),
        ("c.csv", 'question\na\n"open\nb\n', "line 3: a cell opens with a double quote"),
        ("c.csv", "question,question\na,b\n", "line 1: two columns are named 'question'"),
        ("c.csv", "question,Question\na,b\n", "'question' and 'Question' are one field"),
        ("c.csv", 'question,evidence\nq,"[\'cut sho"\n', "line 2: 'evidence' starts like a list"),
        ("c.csv", 'question,answer,latency\nq,a,"1,500"\n', "line 2: 'latency' must be a number"),
        ("c.csv", "question\nJaká je pojišťovna?".encode("cp1250"), "Save it as UTF-8"),
        ("c.jsonl", '{"user_input": [{"content": "Hi"}], "reference": "r"}', "must be text"),
        ("c.csv", "user_input\n[{'content': 'Hi'}]", "'user_input' must be text"),
        ("c.csv", "question\nКакой штраф за просрочку?".encode("cp1251"), "Save it as UTF-8"),
        ("c.json", '[{"question": "a"},\n{"question": "b"}', "cut short"),
        ("c.yaml", "- question: a\n  question: b\n", "line 2: not valid YAML: 'question' is given twice"),
        ("c.yaml", "- question: !!python/name:len x\n", "line 1: not valid YAML"),
        ("c.jsonl.gz", gzip.compress(LINES.encode())[:-20], "gzip data is damaged"),
        ("c.xlsx", b"PK\x03\x04 not a workbook", "damaged"),
        ("c.parquet", b"PAR1 and no more", "cannot be read as Parquet"),
    ],
)
def test_a_file_that_is_ambiguous_or_damaged_names_the_cause(name, content, message):
    with pytest.raises(InputError, match=f"^{name}.*{message}"):
        read(name, content)


def test_a_run_file_that_powershell_saved():
    kept = Path(__file__).parents[1] / "fixtures/format-1/baseline.json"
    Path("run.json").write_text(kept.read_text("utf-8"), "utf-16")
    assert read_run(Path("run.json")) == read_run(kept)


def test_a_list_in_a_cell_keeps_the_zero_that_ends_a_version():
    (case,) = read("c.csv", 'question,keywords,reference\nWhich?,"[1.10, 1.2, 7.0]","[1.10, 2.50]"\n')
    assert (case.keywords, case.reference) == (("1.10", "1.2", "7"), ("[1.10, 2.50]",))


def test_rows_know_their_places():
    Path("labels.csv").write_text('Labels\n\ncase;verdict;\n"a\nb";yes;note\n\nc;no\n')
    for expected in (["Verdict"], []):
        assert [row[:2] for row in read_rows("labels.csv", expected)] == [
            ({"case": "a\nb", "verdict": "yes", "column 3": "note"}, "labels.csv, line 4"),
            ({"case": "c", "verdict": "no"}, "labels.csv, line 7"),
        ]


def test_plain_json_lines_load_no_table_library():
    Path("c.jsonl").write_text(LINES, "utf-8")
    script = "import sys; from ragstage.formats.cases import *; read_test_set('c.jsonl'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"polars", "numpy", "yaml"} & set(loaded.split())


texts = st.text(min_size=1).map(str.strip).filter(bool)
plain_items = st.one_of(
    st.builds(Evidence, text=texts, doc_id=st.none() | texts, grade=st.integers(0, 3)),
    st.builds(Evidence, passage=texts),
    st.builds(Evidence, chunk_id=texts),
    st.builds(Evidence, doc_id=texts, start=st.integers(0, 9), end=st.integers(10, 99)),
)


def tuples(items, least=0):
    return st.lists(items, min_size=least, max_size=2, unique=True).map(tuple)


@settings(max_examples=60)
@given(
    st.builds(
        Case,
        id=texts,
        question=texts,
        reference=tuples(texts),
        facts=tuples(texts),
        evidence=tuples(plain_items | st.builds(Evidence, any=tuples(plain_items, 1))),
        answerable=st.none() | st.booleans(),
        tags=tuples(texts),
        history=tuples(st.builds(Turn, st.just("user"), texts)),
        inputs=st.dictionaries(texts, st.integers(0, 9), max_size=2),
        given_context=st.none() | tuples(texts),
        metadata=st.dictionaries(
            texts | st.sampled_from(["answer", "refrence", "metadata"]), texts, max_size=3
        ),
    )
)
def test_any_case_survives_being_written(case):
    test_set = read_test_set([json.loads(json.dumps(case_to_row(case)))])
    assert (test_set.entries[0].case, test_set.entries[0].trace, test_set.notices) == (case, None, [])


@settings(max_examples=250)
@given(st.sampled_from([name for name in SAVED if isinstance(SAVED[name], str)]), st.data())
def test_damage_never_causes_a_traceback(name, data):
    text = SAVED[name]
    start = data.draw(st.integers(0, len(text)))
    insert = data.draw(st.text('[]{}",;:\n\\ *&!-0\x00', max_size=3))
    try:
        cases = read(name, text[:start] + insert + text[start + data.draw(st.integers(0, 6)) :])
    except InputError as error:
        assert name in str(error)
    else:
        assert all(case.question for case in cases)


@pytest.mark.parametrize("strict", [False, True])
def test_excel_formulas_and_times_read_as_the_sheet_shows_them(strict):
    with xlsxwriter.Workbook("book.xlsx") as book:
        page = book.add_worksheet()
        page.write_column("A1", ["reference", "a\r\nFirst_x0020_Name", 0.1 + 0.2, True])
        page.write_formula("A5", "=1/10", book.add_format({"num_format": "0%"}), 0.1)
        page.write("A6", 0.4375, book.add_format({"num_format": "hh:mm"}))
    with zipfile.ZipFile("book.xlsx") as saved, zipfile.ZipFile("copy.xlsx", "w") as copy:
        for member in saved.namelist():
            content = saved.read(member)
            for part in (b"spreadsheetml", b"officeDocument") if strict else ():
                content = content.replace(
                    b"schemas.openxmlformats.org/%b/2006/" % part, b"purl.oclc.org/ooxml/%b/" % part
                )
            copy.writestr(member, content)
    cells = [row.values["reference"] for row in read_rows("copy.xlsx")]
    assert cells == ["a\r\nFirst_x0020_Name", "0.3", "true", "10%", "10:30:00"]


def test_a_formula_error_is_refused_in_a_field_and_ignored_elsewhere():
    with xlsxwriter.Workbook("book.xlsx") as book:
        for title, column in (("notes", "C2"), ("reference", "B2")):
            page = book.add_worksheet(title)
            page.write_row("A1", ["question", "reference", "notes"])
            page.write_row("A2", ["Which error is it?", "#N/A"])
            page.write_formula(column, "=1/0", None, "#DIV/0!")
    (entry,) = read_test_set("book.xlsx#notes").entries
    assert (entry.case.reference, entry.case.metadata) == (("#N/A",), {})
    with pytest.raises(InputError, match="row 2: 'reference' shows #DIV/0!"):
        read_test_set("book.xlsx#reference")


def test_an_opendocument_sheet():
    cells = (
        'office:value-type="string"><text:p>question</text:p></table:table-cell>',
        'office:value-type="float" office:value="7"/>',
    )
    rows = "".join(f"<table:table-row><table:table-cell {cell}</table:table-row>" for cell in cells)
    with zipfile.ZipFile("book.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="S">{rows}</table:table>')
    assert read_test_set("book.ods").entries[0].case.question == "7"
