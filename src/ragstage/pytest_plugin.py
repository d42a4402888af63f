"""Two assertions for pytest, as functions and as fixtures of the same names.

pytest loads this module in every project that has ragstage installed, so it imports nothing until it is used.
"""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from ragstage.compare.records import GateResult
    from ragstage.records.run import CaseResult


def assert_gate(run: Any = "latest", **options: Any) -> "GateResult":
    """Fails unless the run passes `ragstage.gate` with these options."""
    __tracebackhide__ = True
    from ragstage import api
    from ragstage.compare.report import gate_sentence
    from ragstage.compare.terminal import gate_lines
    from ragstage.reports.summary import diagnosis_sentence

    run = api.load_run(run, store=options.get("store"), details=False)
    result = api.gate(run, **options)
    if not result.passed:
        lines = [f"{status:>12}  {words}" for status, words in gate_lines(result, run)]
        raise AssertionError("\n".join([f"{gate_sentence(result)} {diagnosis_sentence(run)}", *lines]))
    return result


def assert_sample(
    *, min: Mapping[str, float] | None = None, max: Mapping[str, float] | None = None, **sample: Any
) -> "CaseResult":
    """Fails unless the sample, as `ragstage.score` takes it, passes and meets any limits by metric."""
    __tracebackhide__ = True
    from ragstage import api
    from ragstage.reports.summary import verdict_words

    limits = [
        (name, sign, limit) for sign, given in ((1, min), (-1, max)) for name, limit in (given or {}).items()
    ]
    if limits:
        sample.setdefault("metrics", ["default", *(name for name, _, _ in limits)])
    result = api.diagnose(**sample)
    problems = []
    if "answer" in sample and sample["answer"] is None:
        problems.append("the answer is None")
    chunks = [sample[name] for name in ("retrieved", "context") if name in sample]
    if chunks and all(given is None for given in chunks) and sample.get("evidence"):
        problems.append("the chunks are None, so the evidence cannot be looked for")
    if result.outcome != "pass" and (result.basis or result.outcome == "error" or not limits):
        lost = f"lost at {verdict_words(result)}" if result.outcome == "fail" else result.outcome
        problems.append(f"{lost}: {result.reason or 'nothing that decides a pass was scored'}")
    for name, sign, limit in limits:
        score = result.scores.get(name)
        if score is None or score.value is None:
            problems.append(
                f"{name} was not scored: {score.reason if score else 'it is not among the metrics'}"
            )
        elif sign * (score.value - limit) < 0:
            problems.append(
                f"{name} is {score.value:.3f}, {'under' if sign > 0 else 'over'} {limit:g}. "
                f"{score.reason or ''}"
            )
    if problems:
        raise AssertionError(
            "\n".join([*problems, f"question: {result.question}", f"answer: {result.answer}"])
        )
    return result


@pytest.fixture(name="assert_gate")
def _assert_gate_fixture() -> Callable[..., "GateResult"]:
    return assert_gate


@pytest.fixture(name="assert_sample")
def _assert_sample_fixture() -> Callable[..., "CaseResult"]:
    return assert_sample
