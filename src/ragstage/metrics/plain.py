"""Built-in metrics that need neither evidence nor a judge."""

import math

from ragstage.metrics.metric import Metric
from ragstage.metrics.quotes import Quote
from ragstage.records.case import Case
from ragstage.records.run import Score
from ragstage.records.trace import Trace
from ragstage.text.wrappers import without_reasoning


def _keywords(case: Case, trace: Trace) -> Score:
    answer = without_reasoning(trace.answer or "").text
    absent = [keyword for keyword in case.keywords if not Quote(keyword).appears_in(answer)]
    reason = f"missing: {', '.join(absent)}" if absent else None
    return Score("scored", 1 - len(absent) / len(case.keywords), reason)


PLAIN = (
    Metric(
        "keywords",
        _keywords,
        description="The share of the case's keywords that are in the answer",
        needs=("keywords", "answer"),
        shown_in="headline",
    ),
    Metric(
        "latency",
        lambda case, trace: round(trace.latency or 0, 6),
        bounds=(0, math.inf),
        higher_is_better=False,
        description="The seconds spent in the pipeline's steps",
        needs=("latency",),
        unit="s",
        shown_in="details",
        repeatable=False,
    ),
)
"""In the order of a report. A run scores each by default if its inputs meet the metric's needs."""
