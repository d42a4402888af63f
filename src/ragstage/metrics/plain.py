"""Metrics that need neither evidence nor a judge."""

from collections.abc import Callable

from ragstage.metrics.quotes import Quote
from ragstage.metrics.unscored import not_recorded
from ragstage.records.case import Case
from ragstage.records.run import Score
from ragstage.records.trace import Trace


def keywords(case: Case, trace: Trace) -> Score:
    if not case.keywords:
        return Score("skipped", reason="the case has no keywords")
    if trace.answer is None:
        return not_recorded("answer", trace)
    absent = [keyword for keyword in case.keywords if not Quote(keyword).stands_in(trace.answer)]
    reason = f"missing: {', '.join(absent)}" if absent else None
    return Score("scored", 1 - len(absent) / len(case.keywords), reason)


def latency(case: Case, trace: Trace) -> Score:
    if trace.latency is None or trace.error:
        return not_recorded("latency", trace)
    return Score("scored", round(trace.latency, 6))


PLAIN_METRICS: dict[str, Callable[[Case, Trace], Score]] = {"keywords": keywords, "latency": latency}
