import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace
from support.judging import SAMPLE, MemoryCache, assess
from support.llm_server import LlmServer

from ragstage.errors import InputError
from ragstage.formats.rubrics import read_rubrics, shipped_rubric_files, unversioned_changes
from ragstage.judges.registry import open_judge
from ragstage.records.base import digest
from ragstage.records.settings import JudgeSettings

FIELDS = """version: 1.10.0
inputs: [question, answer]
levels:
  pass: It greets the reader, as in a café.
  fail: It does not.
examples:
  - {level: fail, question: Open?, answer: no, explanation: Curt.}
"""
MARKDOWN = f"---\n{FIELDS}---\nRate the tone.\n"


def write(text, name="tone.md", encoding="utf-8"):
    Path("rubrics").mkdir(exist_ok=True)
    Path("rubrics", name).write_bytes(text.encode(encoding))


def info(name="openai:tiny"):
    return open_judge(JudgeSettings(name, "http://127.0.0.1/v1"), MemoryCache()).info


def test_the_shipped_rubrics_have_three_examples_a_level_and_copying_them_changes_nothing():
    shipped = info()
    assert set(shipped.rubrics) == {"retrieval", "faithfulness", "correctness"}
    assert all(rubric.examples == dict.fromkeys("12345", 3) for rubric in shipped.rubrics.values())
    shutil.copytree(shipped_rubric_files()[0].parent, "rubrics")
    write("Notes on our rubrics.", "README.md")
    assert info() == shipped


def test_a_new_criterion_needs_only_a_file():
    write(MARKDOWN)
    with LlmServer() as server:
        values = [assess("rubric.tone", replace(SAMPLE, answer=text), server).value for text in ("Hi", "bad")]
    assert values == [1, 0]
    assert list(server.calls[0].data) == ["question", "answer"]
    for part in ("Rate the tone.", "fail: It does not.", '"answer":"no"', '"level":"fail"'):
        assert part in server.calls[0].system
    tone = info().rubrics["tone"]
    assert (tone.version, tone.low, tone.high) == ("1.10.0", 0, 1)
    assert tone.example_keys == (digest("Open?", "no"),)


def test_a_level_off_the_scale_is_no_score_and_a_missing_reference_is_a_skip():
    with LlmServer(lambda call: {"explanation": "", "level": 7}) as server:
        assert "not from 1 to 5" in assess("rubric.correctness", SAMPLE, server).reason
        assert assess("rubric.correctness", replace(SAMPLE, reference=()), server).status == "skipped"


@pytest.mark.parametrize(
    ("text", "name", "encoding"),
    [
        (FIELDS + "instructions: Rate the tone.", "tone.yaml", "utf-8"),
        (FIELDS + "instructions: Rate the tone.\nname: tone\nscale: Pass / Fail", "other.YML", "utf-8"),
        ("\n" + MARKDOWN.replace("\n", " \r\n"), "tone.md", "utf-8-sig"),
        (MARKDOWN.replace(" ", "\xa0"), "tone.md", "utf-8"),
        (MARKDOWN.replace("  ", "\t"), "tone.md", "utf-8"),
        (MARKDOWN, "tone.md", "utf-16"),
        (MARKDOWN, "tone.md", "utf-32"),
        (MARKDOWN.replace("levels", "Levels").replace("pass:", "PASS:"), "tone.md", "utf-8"),
        (MARKDOWN.replace("[question, answer]", "Answer, question"), "tone.md", "utf-8"),
    ],
)
def test_a_file_as_people_save_it_is_the_same_rubric(text, name, encoding):
    write(MARKDOWN)
    clean = read_rubrics(None)
    Path("rubrics/tone.md").unlink()
    write(text, name, encoding)
    assert read_rubrics("rubrics") == clean


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ("1.10.0", "1.10", "version of three numbers"),
        ("  fail: It does not.\n", "", "level fail needs a description"),
        ("  fail:", "  pass:", "line 6.*given twice"),
        ("  fail:", "  3:", "level 3 is not one of fail, pass"),
        ("It does not.", "Curt: no greeting", "line 6"),
        ("examples", "exampels", "Did you mean 'examples'"),
        ("level: fail", "level: 2", "example 1 needs a 'level'"),
        ("question: Open?", "context: Open", "example 1 has 'context'"),
        ("[question,", "[contexts,", "Did you mean 'context'"),
        ("inputs", "scale: 1-10\ninputs", "1-5 or pass/fail"),
        ("---\nversion", "# Tone\nversion", "between lines of ---"),
    ],
)
def test_a_bad_rubric_names_the_file_and_the_cause(before, after, message):
    write(MARKDOWN.replace(before, after))
    with pytest.raises(InputError, match=rf"tone\.md.*{message}"):
        read_rubrics(None)


def test_a_missing_folder_and_a_name_used_twice_are_errors():
    with pytest.raises(InputError, match="no such folder"):
        read_rubrics("rubrics")
    write(MARKDOWN)
    write(FIELDS, "tone.yaml")
    with pytest.raises(InputError, match="as well"):
        read_rubrics(None)


@pytest.mark.parametrize(
    ("before", "after"), [("the tone", "the mood"), ("greets", "hails"), ("Curt", "Rude")]
)
def test_any_edit_makes_a_new_judge_and_a_warning_until_the_version_changes(before, after):
    write(MARKDOWN)
    first = info()
    assert unversioned_changes([first], info()) == []
    assert info("openai:other").identity != first.identity
    write(MARKDOWN.replace(before, after))
    assert info().identity != first.identity
    (warning,) = unversioned_changes([first, first], info())
    assert "'tone'" in warning and "1.10.0" in warning
    write(MARKDOWN.replace(before, after).replace("1.10.0", "1.11.0"))
    assert unversioned_changes([first], info()) == []
