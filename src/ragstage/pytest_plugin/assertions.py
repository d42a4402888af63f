"""The assertions. Each takes its keywords, with their types and help, from the function that it calls."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ParamSpec, Protocol, TypeVar, cast

from ragstage import api
from ragstage.compare.records import GateResult
from ragstage.compare.report import gate_sentence
from ragstage.compare.terminal import gate_lines
from ragstage.records.run import CaseResult
from ragstage.reports.summary import diagnosis_sentence, verdict_words
from ragstage.run.loading import RunSource

P = ParamSpec("P")
T = TypeVar("T")
Limits = Mapping[str, float] | None


class _SampleAssertion(Protocol[P]):
    def __call__(
        self, min: Limits = None, max: Limits = None, *arguments: P.args, **sample: P.kwargs
    ) -> CaseResult: ...


def _with_keywords_of(source: Callable[P, T]) -> Callable[[Callable[..., T]], Callable[P, T]]:
    """Replaces a function's `**` with the parameters of `source`, for type checkers and for help()."""

    def describe(function: Callable[..., T]) -> Callable[P, T]:
        own, theirs = inspect.signature(function), inspect.signature(source)
        named = {name: one for name, one in own.parameters.items() if one.kind is not one.VAR_KEYWORD}
        vars(function)["__signature__"] = theirs.replace(parameters=[*(theirs.parameters | named).values()])
        function.__annotations__ = source.__annotations__ | {name: named[name].annotation for name in named}
        summary, _, own_help = inspect.cleandoc(function.__doc__ or "").partition("Args:")
        their_help = inspect.cleandoc(source.__doc__ or "").partition("Args:")[2]
        function.__doc__ = f"{summary.strip()}\n\nArgs:{their_help}{own_help}"
        return function

    return describe


def _with_limits(function: Callable[P, CaseResult]) -> _SampleAssertion[P]:
    """Tells type checkers of `min` and `max`, which a `ParamSpec` alone cannot add."""
    return cast(_SampleAssertion[P], function)


@_with_keywords_of(api.gate)
def assert_gate(run: RunSource = "latest", **options: Any) -> GateResult:
    """Fails unless the run passes `ragstage.gate` with these options."""
    __tracebackhide__ = True
    run = api.load_run(run, store=options.get("store"), details=False)
    result = api.gate(run, **options)
    if not result.passed:
        lines = [f"{status:>12}  {words}" for status, words in gate_lines(result, run)]
        raise AssertionError("\n".join([f"{gate_sentence(result)} {diagnosis_sentence(run)}", *lines]))
    return result


@_with_limits
@_with_keywords_of(api.diagnose)
def assert_sample(*, min: Limits = None, max: Limits = None, **sample: Any) -> CaseResult:
    """Fails unless the sample passes, and meets any limits.

    Args:
        min, max: The lowest and the highest score allowed, by metric.
    """
    __tracebackhide__ = True
    limited = [*(min or ()), *(max or ())]
    if limited:
        sample.setdefault("metrics", ["default", *limited])
    result = api.diagnose(**sample)
    problems = list(_missing_outputs(sample))
    if result.outcome != "pass" and (result.basis or result.outcome == "error" or not limited):
        lost = f"lost at {verdict_words(result)}" if result.outcome == "fail" else result.outcome
        problems.append(f"{lost}: {result.reason or 'nothing that decides a pass was scored'}")
    problems += [*_missed_limits(result, min, 1), *_missed_limits(result, max, -1)]
    if problems:
        problems += [f"question: {result.question}", f"answer: {result.answer}"]
        raise AssertionError("\n".join(problems))
    return result


def _missing_outputs(sample: Mapping[str, object]) -> Iterator[str]:
    if "answer" in sample and sample["answer"] is None:
        yield "the answer is None"
    chunks = [sample[name] for name in ("retrieved", "context") if name in sample]
    if chunks and all(given is None for given in chunks) and sample.get("evidence"):
        yield "the chunks are None, so the evidence cannot be looked for"


def _missed_limits(result: CaseResult, limits: Limits, sign: int) -> Iterator[str]:
    for name, limit in (limits or {}).items():
        score = result.scores.get(name)
        if score is None or score.value is None:
            yield f"{name} was not scored: {score.reason if score else 'it is not among the metrics'}"
        elif not sign * (score.value - limit) >= 0:
            side = "under" if sign > 0 else "over"
            yield f"{name} is {score.value:.3f}, {side} {limit:g}. {score.reason or ''}"
