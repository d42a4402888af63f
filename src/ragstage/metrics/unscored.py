"""Scores that say why there is no number."""

from functools import cache

from ragstage.records.run import Score
from ragstage.records.trace import Trace

NO_EVIDENCE = Score("skipped", reason="the case has no evidence labels")
NO_SEARCH = Score("skipped", reason="the case brings its own context")
NOT_RECORDED = "the trace has no "


def not_recorded(what: str, trace: Trace) -> Score:
    """Failed where a crash is why the trace lacks it, and else skipped."""
    return Score("failed", reason=trace.error) if trace.error else _skipped(what)


@cache
def _skipped(what: str) -> Score:
    return Score("skipped", reason=NOT_RECORDED + what, missing=True)
