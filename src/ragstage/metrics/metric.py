"""The definition of a metric, which built-in metrics and users' own share."""

import math
import re
from collections.abc import Awaitable, Callable
from dataclasses import KW_ONLY, dataclass
from typing import Literal, NamedTuple, SupportsFloat

from ragstage.errors import InputError, did_you_mean
from ragstage.metrics.citations import citations_in
from ragstage.records.case import Case
from ragstage.records.judgement import Assessment
from ragstage.records.run import Score
from ragstage.records.trace import Trace

Value = SupportsFloat | Score | None
MetricFunction = Callable[[Case, Trace], Value | Awaitable[Value]]
ValueAndReason = tuple[float | None, str]
"""A value with its reason. Without a value, the metric does not apply."""

LARGEST_VALUE = 1e100
"""Intervals need a value's square to be a number too."""
NOT_RECORDED = "the trace has no "
LABELS: dict[str, Callable[[Case], object]] = {
    "evidence": lambda case: case.evidence,
    "reference": lambda case: case.reference or case.facts,
    "expected answer": lambda case: case.reference or case.facts or case.answerable is not None,
    "answerability": lambda case: case.expects_answer is not None or case.evidence,
    "keywords": lambda case: case.keywords,
}
"""What a metric may need of a case, and how to tell that the case has it."""
OUTPUTS: dict[str, Callable[[Trace], object]] = {
    "answer": lambda trace: trace.answer is not None,
    "context": lambda trace: trace.context is not None or trace.all_searches,
    "citations": citations_in,
    "reranked": lambda trace: any(None not in (s.retrieved, s.reranked) for s in trace.all_searches),
    "latency": lambda trace: trace.latency is not None and not trace.error,
    "tokens": lambda trace: trace.tokens is not None and not trace.error,
    "cost": lambda trace: trace.cost is not None and not trace.error,
    "searches": lambda trace: (trace.searches or trace.watched) and not trace.error,
}
"""The same for a trace."""
_ROUNDING = 1e-9
_NAME = re.compile(r"[^\W\d][\w.@-]{0,63}")


class RankingMetric(NamedTuple):
    """The function of a metric that is computed from ranks, for many cases at once."""

    measure: str
    k: float
    list: str
    """The list of chunks: retrieved, reranked, context or final."""


class FromJudge(NamedTuple):
    """The function of a metric that is computed from a judge's assessment."""

    criterion: str
    formula: Callable[[Assessment, Case, Trace], ValueAndReason]


@dataclass(frozen=True)
class Metric:
    """A score for each case, with all that reports, comparisons and gates need to know about it.

    Args:
        name: Its name in reports, options and gate rules.
        function: Takes a case and its trace, and returns a number, a bool, or None to skip the case. It may
            be async. To give a reason too, return `Score("scored", value, reason)`.
        bounds: The lowest and the highest possible value. Use `math.inf` or None where there is no bound.
        higher_is_better: False for a metric such as a cost or an error rate.
        description: What the metric measures, in one line.
        needs: What the case or trace must have, such as "answer", "context", "reference" or "evidence".
            A case without it is skipped, and the function is not called.
        unit: Follows a value in charts, such as "s".
        version: Runs are compared on this metric only if they have the same version. By default it is a
            hash of the function's code.
        shown_in: The briefest place that shows it: a run's "details", its "headline", or the "history" too.
        repeatable: False if the value depends on the machine. Such a metric stays out of baselines, and is
            compared only when it is named.
    """

    name: str
    function: MetricFunction | FromJudge | RankingMetric
    bounds: tuple[float, float] = (0, 1)
    higher_is_better: bool = True
    _: KW_ONLY
    description: str = ""
    needs: tuple[str, ...] = ()
    unit: str = ""
    version: str | None = None
    shown_in: Literal["details", "headline", "history"] = "history"
    repeatable: bool = True

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and (_NAME.fullmatch(self.name) or self.criterion)):
            raise InputError(
                f"A metric cannot be named {self.name!r}. Use up to 64 letters, digits, _ . @ and -, "
                'starting with a letter, as in Metric("answer_length", function).'
            )
        if not (callable(self.function) or self.criterion or self.ranking):
            raise InputError(f"The metric {self.name} needs a function(case, trace), not {self.function!r}.")
        if self.higher_is_better not in (True, False):
            raise InputError(f"higher_is_better of the metric {self.name} must be True or False.")
        if self.shown_in not in ("details", "headline", "history"):
            raise InputError(
                f"shown_in of the metric {self.name} must be 'details', 'headline' or 'history'."
            )
        needs = (self.needs,) if isinstance(self.needs, str) else tuple(self.needs)
        for need in (need for need in needs if need not in LABELS | OUTPUTS):
            raise InputError(
                f"The metric {self.name} cannot need '{need}'.{did_you_mean(need, LABELS | OUTPUTS)} "
                f"Choose from {', '.join(LABELS | OUTPUTS)}."
            )
        object.__setattr__(self, "needs", needs)
        object.__setattr__(self, "bounds", self._checked_bounds())

    def _checked_bounds(self) -> tuple[float, float]:
        try:
            given = zip(self.bounds or (None, None), (-math.inf, math.inf), strict=True)
            low, high = (endless if bound is None else float(bound) for bound, endless in given)
        except (TypeError, ValueError):
            low = high = math.nan
        if not low < high:
            raise InputError(
                f"The bounds of the metric {self.name} must be its lowest and its highest value, such as "
                f"(0, 1) or (0, math.inf), not {self.bounds!r}."
            )
        return -math.inf if low < -LARGEST_VALUE else low, math.inf if high > LARGEST_VALUE else high

    @property
    def criterion(self) -> str | None:
        """What a judge must assess for this metric; None if it needs no judge."""
        return self.function.criterion if isinstance(self.function, FromJudge) else None

    @property
    def ranking(self) -> RankingMetric | None:
        return self.function if isinstance(self.function, RankingMetric) else None

    @property
    def direction(self) -> int:
        """1 if higher is better, and else -1."""
        return 1 if self.higher_is_better else -1

    @property
    def worst(self) -> float:
        return self.bounds[not self.higher_is_better]

    def scale(self, typical: float) -> float:
        """The width of the bounds. Where that is endless, the size of a `typical` value takes its place."""
        width = self.bounds[1] - self.bounds[0]
        return width if math.isfinite(width) else abs(typical) or 1.0

    def unmet_need(self, case: Case, trace: Trace) -> Score | None:
        """The score of a case that lacks something which this metric needs."""
        for need in self.needs:
            if need in LABELS and not LABELS[need](case):
                return Score("skipped", reason=f"the case has no {need}")
        lacking = next((need for need in self.needs if need in OUTPUTS and not OUTPUTS[need](trace)), None)
        return not_recorded(lacking, trace) if lacking else None

    def score(self, case: Case, trace: Trace) -> Score:
        """Scores one case with a sync function(case, trace)."""
        assert callable(self.function)
        return self.unmet_need(case, trace) or self.as_score(self.function(case, trace))

    def as_score(self, returned: object) -> Score:
        """Turns what the function returned into a score, which is failed unless it is a number in bounds."""
        given = returned.value if isinstance(returned, Score) else returned
        reason = str(returned.reason) if isinstance(returned, Score) and returned.reason else None
        if isinstance(returned, Score) and returned.status != "scored":
            status: Literal["skipped", "failed"] = "skipped" if returned.status == "skipped" else "failed"
            return Score(status, reason=reason, missing=bool(returned.missing))
        if given is None:
            return Score("skipped", reason="the metric does not apply to the case")
        if isinstance(given, str | bytes) or not hasattr(given, "__float__") or getattr(given, "shape", None):
            problem = f"a value of type {type(given).__name__}, and not a number, a bool or None"
        elif not abs(value := float(given)) < LARGEST_VALUE:
            problem = "NaN" if math.isnan(value) else f"{value:g}, which is too large"
        elif not self.bounds[0] - _ROUNDING <= value <= self.bounds[1] + _ROUNDING:
            problem = f"{value:g}, which is outside its bounds of {self.bounds[0]:g} to {self.bounds[1]:g}"
        else:
            return Score("scored", min(max(value, self.bounds[0]), self.bounds[1]), reason)
        return Score("failed", reason=f"{self.name} returned {problem}")


def not_recorded(what: str, trace: Trace) -> Score:
    """The score of a trace that lacks an input: failed if a crash is the cause, and else skipped."""
    if trace.error:
        return Score("failed", reason=trace.error)
    return Score("skipped", reason=NOT_RECORDED + what, missing=True)
