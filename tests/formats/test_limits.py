import gzip
import json
import zipfile
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter

from ragstage.errors import InputError
from ragstage.formats import limits
from ragstage.formats.cases import read_test_set
from ragstage.formats.corpus import read_corpus

MEGABYTE = limits.MEGABYTE


@pytest.fixture
def small_allowance(monkeypatch):
    monkeypatch.setattr(limits, "FREE_UNPACKED_BYTES", MEGABYTE)


@pytest.mark.parametrize(
    ("name", "template"),
    [("c.jsonl", '{"question": "%s"}\n'), ("c.json", '[{"question": "%s"}]'), ("c.csv", "question\n%s\n")],
)
def test_record_size(name, template):
    Path(name).write_text(template % ("x" * MEGABYTE))
    assert len(read_test_set(name).entries[0].case.question) == MEGABYTE
    Path(name).write_text(template % ("x" * (limits.MAX_RECORD_BYTES + 1)))
    with pytest.raises(InputError, match=r"line \d: the record is larger than 32 MB"):
        read_test_set(name)


@pytest.mark.parametrize("name", ["c.jsonl", "c.json", "c.yaml"])
@pytest.mark.parametrize("depth", [70, 200_000])
def test_nesting(name, depth):
    Path(name).write_text('{"question": "q", "notes": %s}' % ("[" * depth + "]" * depth))
    with pytest.raises(InputError, match="nested more than 64 levels"):
        read_test_set(name)
    Path(name).write_text('{"question": "q", "notes": %s}' % ("[" * 50 + "]" * 50))
    assert read_test_set(name).entries


def test_nested_alternatives():
    item = "quote"
    for _ in range(100):
        item = {"any": [item]}
    with pytest.raises(InputError, match=r"^cases, item 1: 'evidence' item 1: 'any' is nested more"):
        read_test_set([{"question": "q", "evidence": [item]}])


def test_a_gzip_bomb_at_the_real_limit():
    Path("c.jsonl.gz").write_bytes(gzip.compress(b"\n" * MEGABYTE) * 2000)
    with pytest.raises(InputError, match="unpacks to more than 256 MB"):
        read_test_set("c.jsonl.gz")


def test_a_file_that_packs_like_a_bomb_is_read_whole_within_the_limit():
    row = json.dumps({"question": "q" * 100_000}) + "\n"
    Path("c.jsonl.gz").write_bytes(gzip.compress(row.encode() * 300))
    assert len(read_test_set("c.jsonl.gz", repeats=True).entries) == 300


def test_a_large_file_that_packs_as_text_does_is_no_bomb(small_allowance):
    rows = "".join(json.dumps({"question": f"Question {n * 7919} " * 20}) + "\n" for n in range(5000))
    Path("c.jsonl.gz").write_bytes(gzip.compress(rows.encode()))
    assert len(rows) > MEGABYTE
    assert len(read_test_set("c.jsonl.gz").entries) == 5000


@pytest.mark.parametrize(("name", "read"), [("c.xlsx", read_test_set), ("c.docx", read_corpus)])
def test_a_zip_bomb(small_allowance, name, read):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("part.xml", " " * 2 * MEGABYTE)
    with pytest.raises(InputError, match="unpacks to more than"):
        read(name)


def test_a_parquet_bomb(small_allowance):
    pl.DataFrame({"question": ["q" * 10_000] * 1000}).write_parquet("c.parquet")
    with pytest.raises(InputError, match="unpacks to more than"):
        read_test_set("c.parquet")


def test_a_stray_cell_in_the_far_corner():
    with xlsxwriter.Workbook("c.xlsx") as book:
        page = book.add_worksheet()
        page.write_column("A1", ["question", "q"])
        page.write("ZZ40000", "x")
    with pytest.raises(InputError, match="reaches row 40,000 and column 702"):
        read_test_set("c.xlsx")


def test_yaml_aliases_work_until_they_are_a_bomb():
    Path("c.yaml").write_text("- &base {question: a, tags: [t]}\n- {<<: *base, question: b}\n")
    assert [entry.case.tags for entry in read_test_set("c.yaml").entries] == [("t",), ("t",)]
    levels = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]" for n in range(1, 12)]
    for text in ("\n".join(["question: q", "l0: &l0 [x]", *levels]), "question: q\nloop: &loop [*loop]"):
        Path("c.yaml").write_text(text)
        with pytest.raises(InputError, match="aliases stand for more than"):
            read_test_set("c.yaml")
