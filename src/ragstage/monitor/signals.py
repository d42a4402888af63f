"""A trace's signals: the scores that need no labels, and what can be read off the trace itself."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from ragstage.metrics.metric import NOT_RECORDED, Metric
from ragstage.metrics.names import FIXED_NAMES
from ragstage.monitor.records import FEEDBACK, HOUR, LOG_LATENCY, Part, TraceSignals, seconds_of
from ragstage.records.case import Case
from ragstage.records.run import Score
from ragstage.records.trace import Chunk, Entry, Trace
from ragstage.text.refusals import is_refusal

_SHORTEST_LATENCY = 1e-3


class Signal(NamedTuple):
    """A metric that is watched in production."""

    metric: Metric
    part: Part
    heading: str
    """Its short name, for a narrow column."""
    two_sided: bool = False
    """Whether a move in either direction raises an alert."""

    @property
    def worse(self) -> Literal["down", "up", "either"]:
        return "either" if self.two_sided else "down" if self.metric.higher_is_better else "up"

    @property
    def bounded(self) -> bool:
        return self.metric.bounds == (0, 1)

    def bounds_given(self, count: float, total: float, squares: float) -> tuple[float, float]:
        """Feedback is a share if it is thumbs, and not if it is stars. Its sums tell which."""
        is_share = self.metric.name == FEEDBACK and squares <= total + 1e-6 and total <= count + 1e-6
        return (0, 1) if is_share else self.metric.bounds


def _final_lists(trace: Trace) -> list[Sequence[Chunk]]:
    finals = [search.final for search in trace.all_searches] or [trace.context]
    return [chunks for chunks in finals if chunks is not None]


def _is_empty(case: Case, trace: Trace) -> bool | Score:
    lists = _final_lists(trace)
    return not any(lists) if lists else Score("skipped", reason=NOT_RECORDED + "retrieved chunks")


def _top_score(case: Case, trace: Trace) -> float | Score:
    tops = [chunks[0].score for chunks in _final_lists(trace) if chunks and chunks[0].score is not None]
    return sum(tops) / len(tops) if tops else Score("skipped", reason=NOT_RECORDED + "retrieval scores")


_EMPTY = Metric("empty_retrieval_rate", _is_empty, higher_is_better=False)
_TOP_SCORE = Metric("top_score", _top_score, bounds=(-math.inf, math.inf))
_REFUSALS = Metric(
    "refusal_rate",
    lambda case, trace: is_refusal(trace.answer or ""),
    higher_is_better=False,
    needs=("answer",),
)
_ERRORS = Metric("error_rate", lambda case, trace: bool(trace.error), higher_is_better=False)
_FEEDBACK = Metric(FEEDBACK, lambda case, trace: None, bounds=(0, math.inf))
"""The store adds it to a trace's scores, since it may come long after them."""
SIGNALS = {
    signal.metric.name: signal
    for signal in (
        Signal(FIXED_NAMES["context_precision"], "retrieval", "prec"),
        Signal(_EMPTY, "retrieval", "empty"),
        Signal(_TOP_SCORE, "retrieval", "top", two_sided=True),  # it may be a similarity or a distance
        Signal(FIXED_NAMES["faithfulness"], "generation", "faith"),
        Signal(FIXED_NAMES["hallucination_rate"], "generation", "hall"),
        Signal(FIXED_NAMES["answer_relevance"], "generation", "relev"),
        Signal(_REFUSALS, "generation", "refus"),
        Signal(_FEEDBACK, "generation", "user"),
        Signal(FIXED_NAMES["latency"], "service", "secs"),
        Signal(_ERRORS, "service", "err"),
    )
}
JUDGED = tuple(name for name, signal in SIGNALS.items() if signal.metric.criterion)


def signal_scores(trace: Trace, examined: Mapping[str, Score]) -> dict[str, Score]:
    """`examined` holds the scores of the signals that are built-in metrics."""
    case = Case("", "")
    scores = {m.name: m.score(case, trace) for m in (_EMPTY, _TOP_SCORE, _REFUSALS, _ERRORS)}
    for name, score in (scores | dict(examined)).items():
        # Only a judge's failure is a failure of the scoring. The application's own is a signal.
        if score.status == "failed" and trace.error and score.reason == trace.error:
            score = Score("skipped", reason="the request failed")
        elif score.status == "failed" and name not in JUDGED:
            score = Score("skipped", reason=score.reason)
        scores[name] = score
    return scores


def trace_signals(
    entry: Entry, scores: Mapping[str, Score], judge: str, earlier: TraceSignals | None
) -> TraceSignals:
    """Returns what a trace adds to the sums. Earlier scores by the same judge fill in for missing ones."""
    values = {
        name: ("failed" if score.status == "failed" else "skipped")
        if score.value is None
        else float(score.value)
        for name, score in scores.items()
    }
    if earlier and earlier.judge == judge:
        kept = (name for name in JUDGED if name in scores and scores[name].judge is None)
        values |= {name: earlier.values[name] for name in kept if isinstance(earlier.values.get(name), float)}
    if isinstance(latency := values.get("latency"), float):
        values[LOG_LATENCY] = math.log(max(latency, _SHORTEST_LATENCY))
    hour = int(seconds_of(str(entry.case.metadata["time"])) // HOUR)
    return TraceSignals(hour, entry.case.tags, judge, values)  # type: ignore[arg-type]
