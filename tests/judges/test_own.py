import asyncio
import functools
import sys
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace
from support.judging import SAMPLE, MemoryCache, assess, assess_all

from ragstage.errors import InputError
from ragstage.judges.registry import open_judge
from ragstage.records.judgement import Assessment, Claim, Usage
from ragstage.records.settings import JudgeSettings


class Counting:
    identity = "1"

    def __init__(self, *results):
        self.results, self.calls = results, 0

    async def assess(self, criterion, sample):
        self.calls += 1
        await asyncio.sleep(0)
        return self.results[self.calls - 1]


@pytest.mark.parametrize(
    ("criterion", "returned", "expected"),
    [
        ("correctness", True, Assessment(label="correct")),
        ("correctness", np.False_, Assessment(label="wrong")),
        ("correctness", "refused", Assessment(label="refused")),
        ("correctness", {"label": "wrong", "reason": "No."}, Assessment(label="wrong", reason="No.")),
        ("correctness", None, Assessment("skipped", "the judge gave no verdict")),
        ("faithfulness", False, Assessment(claims=(Claim(SAMPLE.answer, "unsupported", None, 0, 42),))),
        ("answer_relevance", np.float32(0.5), Assessment(value=0.5)),
        ("retrieval", [0, 3], Assessment(grades=(0, 3))),
        ("pairwise", Assessment(label="tie"), Assessment(label="tie")),
    ],
)
def test_what_a_judge_may_return(criterion, returned, expected):
    assert assess(criterion, own=lambda criterion, sample: returned) == expected


@pytest.mark.parametrize(
    ("criterion", "returned"),
    [
        ("correctness", "yes"),
        ("correctness", 0.7),
        ("correctness", {"score": 1}),
        ("correctness", object()),
        ("faithfulness", 0.2),
        ("faithfulness", Assessment(claims=(Claim("x", "supported", chunks=(2,)),))),
        ("faithfulness", Assessment(claims=(Claim("x", "fine"),))),
        ("answer_relevance", float("nan")),
        ("answer_relevance", 4),
        ("retrieval", [3]),
        ("retrieval", True),
    ],
)
def test_anything_else_is_a_failure(criterion, returned):
    result = assess(criterion, own=lambda criterion, sample: returned)
    assert (result.status, result.value, result.label) == ("failed", None, None)


@pytest.mark.parametrize(("answer", "label"), [("I don't know.", "refused"), ("Size 42.", "answered")])
def test_a_bool_does_not_turn_a_refusal_into_an_answer(answer, label):
    sample = replace(SAMPLE, answer=answer, reference=())
    assert assess("correctness", sample, own=lambda criterion, sample: True).label == label


def test_what_a_judge_raises_is_a_failure_with_its_place():
    result = assess("correctness", own=lambda criterion, sample: 1 / 0)
    assert result.status == "failed"
    assert "ZeroDivisionError" in result.reason and "test_own.py" in result.reason


def test_verdicts_are_cached_and_failures_are_not():
    cache, judge = MemoryCache(), Counting("nonsense", Assessment(label="correct", usage=Usage(calls=1)))
    assert assess("correctness", own=judge, cache=cache).status == "failed"
    results = assess_all([("correctness", SAMPLE)] * 3, own=judge, cache=cache)
    assert [result.usage for result in results] == [Usage(calls=1), Usage(cached=1), Usage(cached=1)]
    assert (assess("correctness", own=judge, cache=cache).label, judge.calls) == ("correct", 2)


def test_a_judge_can_score_a_rubric_on_its_scale():
    judge = Counting(4, 6)
    judge.criteria = ["rubric.retrieval"]
    assert assess("rubric.retrieval", own=judge).value == 4
    assert "not from 1 to 5" in assess("rubric.retrieval", own=judge).reason
    judge.criteria = ["faithfullness"]
    with pytest.raises(InputError, match="Did you mean 'faithfulness'"):
        assess("faithfulness", own=judge)


@pytest.mark.parametrize("thing", [3, lambda sample: True])
def test_what_is_no_judge_is_refused(thing):
    with pytest.raises(InputError, match=r"takes \(criterion, sample\)"):
        assess("correctness", own=thing)


def test_a_judge_with_no_identity_is_never_cached():
    def closing_over(least):
        return lambda criterion, sample: len(sample.answer) > least

    def taking(least, criterion, sample):
        return len(sample.answer) > least

    cache = MemoryCache()
    for make in (closing_over, lambda least: functools.partial(taking, least)):
        labels = [assess("correctness", own=make(least), cache=cache).label for least in (1, 99, 1)]
        assert labels == ["correct", "wrong", "correct"]
    assert cache == {}


def test_two_judges_that_declare_the_same_version_share_no_verdict():
    def kind(criterion, sample):
        return True

    def strict(criterion, sample):
        return False

    cache = MemoryCache()
    kind.identity = strict.identity = "1"
    assert [assess("correctness", own=own, cache=cache).label for own in (kind, strict)] == [
        "correct",
        "wrong",
    ]


def test_an_identity_that_is_a_method_is_refused():
    judge = Counting(True)
    judge.identity = lambda: "1"
    with pytest.raises(InputError, match="is a function"):
        assess("correctness", own=judge)


def test_a_key_in_what_a_judge_raises_is_not_kept(monkeypatch):
    monkeypatch.setenv("VENDOR_API_KEY", "k3y-0123456789")
    reason = assess("correctness", own=lambda criterion, sample: int("k3y-0123456789")).reason
    assert "***" in reason and "k3y" not in reason


JUDGE = """
from pathlib import Path

def retrieve(query, k):
    return ["unrelated"]

def judge(criterion, sample):
    return Path("prompt" + ".txt").read_text() == "kind"
"""


@pytest.mark.parametrize(
    ("declared", "before", "after", "changes"),
    [
        ("", '== "kind"', '!= "strict"', True),
        ("", '["unrelated"]', '[\n"edited"]', False),
        ('judge.identity = "1"', '== "kind"', 'in ["kind"]', False),
        ('judge.identity = "1"', '"1"', '"22"', True),
    ],
)
def test_the_identity_follows_the_version_or_else_the_source(monkeypatch, declared, before, after, changes):
    monkeypatch.setattr(sys, "path", list(sys.path))
    infos = []
    for text in (JUDGE + declared, (JUDGE + declared).replace(before, after)):
        Path("mine.py").write_text(text)
        infos.append(open_judge(JudgeSettings("mine.py:judge"), MemoryCache()).info)
    assert (infos[0].identity != infos[1].identity, infos[1].unversioned) == (changes, not declared)


def test_an_edited_prompt_file_gives_new_verdicts_and_runs_still_compare(cli, jsonl):
    Path("mine.py").write_text(JUDGE)
    cases = jsonl("cases.jsonl", [{"question": "Fee?", "reference": "10%", "answer": "A tenth."}])
    runs = []
    for prompt in ("kind", "strict"):
        Path("prompt.txt").write_text(prompt)
        runs.append(cli("run", cases, "--judge", "mine.py:judge", "-m", "correctness", "--json").json)
    assert [run["metrics"]["correctness"]["mean"] for run in runs] == [1, 0]
    assert runs[0]["judge"] == runs[1]["judge"] and runs[0]["judge"]["unversioned"]
