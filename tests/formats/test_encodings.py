"""Unicode is read as it is, and any other encoding only where it is named."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ragstage
from ragstage.cli.main import app
from ragstage.commands.config import subcommands
from ragstage.errors import InputError
from ragstage.formats.cases import read_test_set
from ragstage.formats.encoding import decode, reading_as
from ragstage.formats.rubrics import read_rubrics, shipped_rubric_files
from ragstage.records.case import Case
from ragstage.testset.files import add_case

FACT = "Poplatek za zpoždění činí pět procent."
ROW = {"id": "a", "question": "Jaký je poplatek?", "evidence": FACT}


def save(name, text, encoding="cp1250"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(text.encode(encoding))
    return name


def line(row):
    return json.dumps(row, ensure_ascii=False) + "\n"


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")),
    st.sampled_from(["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]),
    st.sampled_from([None, "cp1250", "shift_jis", "utf-16-le"]),
)
def test_unicode_is_read_as_itself_whatever_is_named(text, encoding, named):
    with reading_as(named):
        assert decode(f"\ufeff{text}".encode(encoding), "f") == text
        assert decode(text.encode(), "f") == text


@pytest.mark.parametrize(
    ("encoding", "question"),
    [("cp1250", "Členství?"), ("cp1252", "¿Qué año?"), ("cp1251", "Какой штраф?"), ("cp932", "料金表は?")],
)
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.csv", "question\r\nWhy?\r\n@\r\n"),
        ("c.tsv", "question\rWhy?\r@\r"),
        ("c.jsonl", '{"question": "Why?"}\n\n{"question": "@"}\n'),
        ("c.json", '[\n{"question": "Why?"},\n{"question": "@"}]'),
        ("c.yaml", "# cases\n- question: Why?\n- question: '@'\n"),
    ],
)
def test_a_legacy_file_is_refused_at_its_line_until_its_encoding_is_named(name, text, encoding, question):
    save(name, text.replace("@", question), encoding)
    with pytest.raises(InputError, match=f"^{name}, line 3: is not UTF-8.*--encoding"):
        read_test_set(name)
    with reading_as(encoding):
        assert [entry.case.question for entry in read_test_set(name).entries] == ["Why?", question]


def test_a_legacy_line_that_is_valid_utf8_by_chance_is_read_as_its_file_is():
    assert "MŮŽE".encode("cp1250").decode() != "MŮŽE"
    save("c.jsonl", line({"question": "MŮŽE"}) + line(ROW))
    with reading_as("cp1250"):
        assert read_test_set("c.jsonl").entries[0].case.question == "MŮŽE"


def test_a_wrong_name_and_a_damaged_unicode_file_are_refused():
    for name in ("windows-125", "base64", ""):
        with pytest.raises(InputError, match="There is no encoding"):
            ragstage.evaluate([ROW], judge="none", encoding=name)
    with reading_as("cp1250"):
        with pytest.raises(InputError, match=r"f, line 2: is not valid utf-8\. Save it as UTF-8\.$"):
            decode("a\n".encode("utf-8-sig") + b"\xe9", "f")
        with pytest.raises(InputError, match=r"f, line 2: is not valid cp1250.*another --encoding"):
            decode(b"a\n\x81", "f")


@pytest.mark.usefixtures("in_process")
def test_a_run_reads_legacy_files_beside_utf8_and_remembers_how(cli):
    save("cases.jsonl", line(ROW))
    save("traces.jsonl", line({"id": "a", "retrieved": [{"id": "old.md"}, {"id": "new.md"}]}), "utf-8")
    save("docs/old.md", "Členství je zdarma.")
    save("docs/new.md", FACT, "utf-8")
    files = {"traces": "traces.jsonl", "corpus": "docs", "judge": "none", "metrics": ["mrr"]}
    assert ragstage.evaluate("cases.jsonl", **files, encoding="cp1250").metrics["mrr"].mean == 0.5
    with pytest.raises(InputError, match="line 1: is not UTF-8"):
        ragstage.evaluate("cases.jsonl", **files)

    Path("ragstage.toml").write_text('encoding = "windows-1250"\njudge = "none"\ncorpus = "docs"')
    assert (
        cli("run", "cases.jsonl", "--traces", "traces.jsonl", "--json").json["metrics"]["mrr"]["mean"] == 0.5
    )
    Path("ragstage.toml").unlink()
    assert ragstage.rescore(judge="none").metrics["mrr"].mean == 0.5
    cli("testset", "add", "latest", "a")
    assert json.loads(Path("cases.jsonl").read_text("cp1250")) == ROW | {"pinned": True}


def test_qrels_and_rubrics():
    save("qrels", "q 0 a 0\nq 0 člen 1\n")
    save("run", "q Q0 a 1 2 x\nq Q0 člen 2 1 x\n", "utf-8")
    with pytest.raises(InputError, match="qrels, line 2: is not UTF-8"):
        ragstage.score_retrieval("qrels", "run")
    assert (
        ragstage.score_retrieval("qrels", "run", "mrr", encoding="cp1250").runs[0].metrics["mrr"].mean == 0.5
    )
    save("rubrics/own.md", shipped_rubric_files()[0].read_text("utf-8") + FACT)
    with reading_as("cp1250"):
        assert any(FACT in rubric.instructions for rubric in read_rubrics(None).values())


def test_a_log_is_read_again_once_its_encoding_is_named(cli):
    rows = [{"id": "a", "question": "Why?"}, {"id": "b", "question": FACT}]
    save("log.jsonl", "".join(line(row | {"time": "2026-05-01", "answer": "Yes."}) for row in rows))
    assert "line 2: is not UTF-8" in cli("monitor", "log.jsonl", "--judge", "none").stderr
    intake = cli("monitor", "log.jsonl", "--judge", "none", "--encoding", "cp1250", "--json").json["intake"]
    assert (intake["lines"], intake.get("bad_lines", 0)) == (2, 0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1250"])
def test_an_edit_keeps_the_encoding(encoding):
    path = Path(save("c.jsonl", line(ROW), encoding))
    with reading_as("cp1250"):
        add_case(path, Case("b", "Členství?"))
    added = line({"id": "b", "question": "Členství?", "pinned": True})
    assert path.read_bytes() == (line(ROW) + added).encode(encoding)


def test_an_edit_that_the_encoding_cannot_hold_is_refused():
    path = Path(save("c.jsonl", line(ROW)))
    with reading_as("cp1250"), pytest.raises(InputError, match="Save it as UTF-8"):
        add_case(path, Case("b", "滞纳金?"))
    assert path.read_text("cp1250") == line(ROW)


def test_every_command_that_names_a_text_file_takes_the_option():
    def leaves(command):
        return [leaf for sub in subcommands(command).values() for leaf in leaves(sub)] or [command]

    for command in leaves(app):  # the --to of push is a URL
        names = {parameter.name for parameter in command.params}
        if (
            names & {"cases", "corpus", "logs", "qrels", "sources", "rubrics", "to"}
            and command.name != "push"
        ):
            assert "encoding" in names, command.name
