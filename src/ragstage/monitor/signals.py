"""A trace's signals: the scores that need no labels, and what can be read off the trace itself."""

import math
from collections.abc import Mapping

from ragstage.metrics.metric import NOT_RECORDED
from ragstage.monitor.records import HOUR, JUDGED, LOG_LATENCY, Counted, seconds_of
from ragstage.records.run import Score
from ragstage.records.trace import Entry, Trace
from ragstage.text.refusals import is_refusal

_SHORTEST_LATENCY = 1e-3
_LARGEST_VALUE = 1e100
"""Its square must still be a number."""


def signal_scores(trace: Trace, examined: Mapping[str, Score]) -> dict[str, Score]:
    finals = [search.final for search in trace.all_searches] or [trace.context]
    known = [chunks for chunks in finals if chunks is not None]
    tops = [chunks[0].score for chunks in known if chunks and chunks[0].score is not None]
    answer = trace.answer
    scores = {
        "empty_retrieval_rate": _scored(float(not any(known)) if known else None, "retrieved chunks"),
        "top_score": _scored(sum(tops) / len(tops) if tops else None, "retrieval scores"),
        "refusal_rate": _scored(None if answer is None else float(is_refusal(answer)), "answer"),
        "error_rate": Score("scored", float(bool(trace.error))),
    }
    for name, score in examined.items():
        # The application's own failure is a signal of its own, and no failure of the scoring.
        crashed = score.status == "failed" and trace.error and score.reason == trace.error
        scores[name] = Score("skipped", reason="the request failed") if crashed else score
    return {
        name: score
        if abs(score.value or 0) < _LARGEST_VALUE
        else Score("skipped", reason="the value is too large")
        for name, score in scores.items()
    }


def counted(entry: Entry, scores: Mapping[str, Score], judge: str, earlier: Counted | None) -> Counted:
    """What the same judge found earlier stands where it could not be asked again."""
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
    hour = int(seconds_of(entry.case.metadata["time"]) // HOUR)
    return Counted(hour, entry.case.tags, judge, values)  # type: ignore[arg-type]


def _scored(value: float | None, otherwise_lacking: str) -> Score:
    return (
        Score("skipped", reason=NOT_RECORDED + otherwise_lacking) if value is None else Score("scored", value)
    )
