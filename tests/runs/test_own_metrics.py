import asyncio
import json
import math
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import ragstage
from ragstage import InputError, Metric, Score, stats
from ragstage.formats.python import load_object
from ragstage.metrics.code_version import code_version
from ragstage.reports.html import render_report

FILE = """
import math
from ragstage import Metric

SEPARATOR = [" "]

def count(text):
    return len(text.split(SEPARATOR[0]))  # words

words = Metric("Words", lambda case, trace: count(trace.answer), (0, math.inf), higher_is_better=False)
"""


def cases(words=3, count=30):
    return [
        {"id": f"c{n}", "question": f"q{n}?", "answer": " ".join(["w"] * (words + n % 4)), "tags": ["t"]}
        for n in range(count)
    ]


def words(case, trace):
    return len(trace.answer.split())


def run(metrics, **shape):
    return ragstage.evaluate(cases(**shape), metrics=metrics, judge="none")


def score_of(returned, **options):
    metric = Metric("mine", lambda case, trace: returned(), **options)
    return run(metric, count=1).cases[0].scores["mine"]


def test_functions_objects_and_names_mix():
    async def is_short(case, trace):
        await asyncio.sleep(0)
        return None if case.id == "c0" else words(case, trace) < 5

    rows = [row | {"keywords": ["w"]} for row in cases()]
    found = ragstage.evaluate(rows, metrics=["default", is_short, Metric("n", words, (0, 10))], judge="none")
    assert list(found.metrics) == ["keywords", "is_short", "n"]
    assert (found.metrics["is_short"].mean, found.metrics["is_short"].skipped) == (15 / 29, 1)
    expected = stats.mean_interval([3 + n % 4 for n in range(30)], bounds=(0, 10))
    assert (found.metrics["n"].low, found.metrics["n"].high) == (expected.low, expected.high)


@pytest.mark.parametrize(
    ("returned", "cause"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: sys.exit(3), "SystemExit"),
        (lambda: math.nan, "NaN"),
        (lambda: math.inf, "too large"),
        (lambda: 10**400, "OverflowError"),
        (lambda: "0.5", "type str"),
        (lambda: np.ones(1), "type ndarray"),
        (lambda: 1.5, "outside its bounds of 0 to 1"),
        (lambda: Score("scored", -1.0), "outside its bounds"),
    ],
)
def test_a_bad_value_is_a_failed_score_with_its_cause(returned, cause):
    score = score_of(returned)
    assert (score.status, score.value) == ("failed", None) and cause in score.reason


def test_numbers_of_any_kind_count():
    values = (True, np.bool_(False), np.float32(0.5), 1 + 1e-12)
    assert [score_of(lambda value=value: value).value for value in values] == [1, 0, 0.5, 1]
    assert score_of(lambda: 1 / 0, needs=("reference",)).status == "skipped"


@pytest.mark.parametrize(
    "metrics",
    [
        *(
            lambda name=name: Metric(name, words)
            for name in ("", "a,b", "=1", "MRR", "recall@3", "answer", "default")
        ),
        lambda: lambda case, trace: 1,
        lambda: [Metric("a", words), Metric("A", partial(words))],
        lambda: Metric("a", words, (1, 0)),
        lambda: Metric("a", lambda answer: 1),
        lambda: [3],
    ],
)
def test_a_bad_definition_is_refused_before_the_run(metrics):
    with pytest.raises(InputError, match=r"(?i)metric"):
        run(metrics())


@pytest.mark.parametrize("sign", [1, -1])
def test_direction_decides_what_is_worse_also_without_bounds(sign):
    metric = Metric(
        "n", lambda case, trace: sign * words(case, trace), (None, None), higher_is_better=sign < 0
    )
    short, long = run(metric), run(metric, words=6)
    assert ragstage.compare(short, long).metrics["n"].verdict == "worse"
    assert (ragstage.gate(long, baseline=short).status, ragstage.gate(short, baseline=long).status) == (
        "fail",
        "pass",
    )
    assert "</html>" in render_report(long)


def test_a_failed_score_of_an_unbounded_metric_is_not_fine():
    def measure(case, trace):
        return math.nan if case.id == "c0" and words(case, trace) == 2 else words(case, trace)

    metric = Metric("n", measure, (0, math.inf), higher_is_better=False)
    assert ragstage.gate(run(metric, words=2), baseline=run(metric)).status == "incomplete"


def test_a_stored_run_needs_no_code_and_a_changed_definition_is_not_compared(cli, jsonl):
    Path("mine.py").write_text(FILE)
    command = ["run", jsonl("cases.jsonl", cases()), "--judge", "none", "-m", "mine.py:words", "--json"]
    first = json.loads(cli(*command).stdout)["id"]
    Path("mine.py").write_text(FILE.replace("len(text", "1 + len(text"))
    second = json.loads(cli(*command).stdout)["id"]
    with pytest.raises(InputError, match=r"(?s)definition of Words.*-m mine\.py:words"):
        ragstage.gate(second, baseline=first)
    assert "M = a metric's definition changed" in " ".join(cli("history").stdout.split())
    again = ragstage.rescore(first, judge="none", metrics="mine.py:words")
    assert ragstage.compare(again, second).metrics["Words"].verdict == "same"

    Path("mine.py").unlink()
    assert ragstage.rescore(first, judge="none").metrics["Words"].mean == pytest.approx(3 + 43 / 30)
    cli("baseline", first, "--out", "baseline.json")
    assert "over the maximum 4" in cli("gate", "baseline.json", "--max", "words=4", status=1).stdout


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("# words", "", True),
        ("def count(text):", '\n\ndef count(text):\n    """Counts."""', True),
        ("import math", "import math\nOTHER = 3", True),
        ('[" "]', '[","]', False),
        ("len(", "2 * len(", False),
        ("trace.answer", "case.question", False),
    ],
)
def test_the_version_follows_what_the_code_computes(old, new, same):
    Path("a.py").write_text(FILE)
    Path("b.py").write_text(FILE.replace(old, new))
    versions = {code_version(load_object(f"{name}.py:words").function) for name in "ab"}
    assert (len(versions) == 1) == same


def test_the_version_follows_bound_settings_and_not_counters():
    def under(limit):
        calls, seen = 0, []

        def metric(case, trace):
            nonlocal calls
            calls += 1
            seen.append(case)
            return calls and limit

        return metric

    used = under(1)
    used(None, None)
    assert code_version(used) == code_version(under(1)) != code_version(under(2))
    assert code_version(partial(used, 1)) != code_version(partial(used, 2))
