import asyncio
import functools
import subprocess
import sys
from copy import deepcopy
from dataclasses import dataclass
from decimal import Decimal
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


def test_arguments_and_closures_are_part_of_the_identity():
    class Threshold:
        def __init__(self, least):
            self._least = least

        def assess(self, criterion, sample):
            return len(sample.answer) > self._least

    @dataclass(slots=True)
    class Slotted:
        _least: int

    @dataclass(slots=True)
    class Heir(Slotted):
        assess = Threshold.assess

    def closing_over(least):
        return lambda criterion, sample: len(sample.answer) > least

    def taking(least, criterion, sample):
        return len(sample.answer) > least

    cache = MemoryCache()
    for make in (Threshold, Heir, closing_over, lambda least: functools.partial(taking, least)):
        labels = [assess("correctness", own=make(least), cache=cache).label for least in (1, 99, 1)]
        assert labels == ["correct", "wrong", "correct"]
    assert len(cache) == 8


@pytest.mark.parametrize(
    ("before", "after"),
    [(([], ["x"]), (["x"], [])), (Decimal("0.5"), Decimal("0.6")), (np.zeros(2), np.ones(2))],
)
def test_any_value_that_a_judge_holds_is_part_of_its_identity(before, after):
    def identity(held):
        return open_judge(JudgeSettings(), MemoryCache(), lambda criterion, sample: held).info.identity

    assert identity(before) == identity(deepcopy(before)) != identity(after)


def test_a_key_in_what_a_judge_raises_is_not_kept(monkeypatch):
    monkeypatch.setenv("VENDOR_API_KEY", "k3y-0123456789")
    reason = assess("correctness", own=lambda criterion, sample: int("k3y-0123456789")).reason
    assert "[key]" in reason and "k3y" not in reason


FILES = {
    "mine.py": """
import functools, re
import rules
from rules import LIMIT

def retrieve(query, k):
    return ["unrelated"]

@functools.cache
def shortest():
    return 2

class Judge:
    words = {"alpha", "beta", "gamma"}
    pattern = re.compile("first")

    def assess(self, criterion, sample):
        import late
        prompt = open("prompt.txt").read()
        return rules.holds(prompt) and late.WEIGHT > LIMIT > shortest() and criterion in {"a", "b", "c"}
""",
    "rules.py": "LIMIT = 3\ndef holds(text):\n    return 'fee' in text\n",
    "late.py": "WEIGHT = 5\n",
    "prompt.txt": "Be strict.",
}


def identity_now():
    for name in ("rules", "late"):
        sys.modules.pop(name, None)
    return open_judge(JudgeSettings("mine.py:Judge"), MemoryCache()).info.identity


@pytest.fixture
def files(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for name, text in FILES.items():
        Path(name).write_text(text)


@pytest.mark.parametrize(
    ("file", "before", "after", "changes"),
    [
        ("mine.py", "> LIMIT", "< LIMIT", True),
        ("mine.py", "return 2", "return 1", True),
        ("mine.py", "gamma", "delta", True),
        ("mine.py", "first", "other", True),
        ("rules.py", "fee", "tax", True),
        ("rules.py", "3", "4", True),
        ("late.py", "5", "6", True),
        ("prompt.txt", "strict", "kind", True),
        ("mine.py", '["unrelated"]', '[\n"edited"]  # with a comment', False),
    ],
)
def test_an_edit_makes_a_new_judge_if_the_judge_uses_it(files, file, before, after, changes):
    first = identity_now()
    Path(file).write_text(FILES[file].replace(before, after))
    assert (identity_now() != first) == changes


def test_the_identity_is_the_same_in_another_process(files):
    code = (
        "from ragstage.judges.registry import JudgeSettings, open_judge;"
        "print(open_judge(JudgeSettings('mine.py:Judge'), {}).info.identity)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == identity_now()
