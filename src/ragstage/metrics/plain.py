"""Built-in metrics that need neither evidence nor a judge."""

import math

from ragstage.metrics.metric import Metric, MetricFunction
from ragstage.metrics.quotes import Quote
from ragstage.records.case import Case
from ragstage.records.run import Score
from ragstage.records.trace import Trace
from ragstage.text.prompts import letters
from ragstage.text.wrappers import without_reasoning


def _keywords(case: Case, trace: Trace) -> Score:
    answer = without_reasoning(trace.answer or "").text
    absent = [keyword for keyword in case.keywords if not Quote(keyword).appears_in(answer)]
    reason = f"missing: {', '.join(absent)}" if absent else None
    return Score("scored", 1 - len(absent) / len(case.keywords), reason)


def repeated_queries(trace: Trace) -> list[str]:
    """The queries that were searched for again. In a watched app, another retriever may be asked the same."""
    seen, repeated = set(), []
    for search in trace.all_searches:
        found = frozenset(chunk.text or chunk.id for chunk in search.retrieved or () if trace.watched)
        if search.query and (key := (letters(search.query), found)) in seen:
            repeated.append(search.query)
        elif search.query:
            seen.add(key)
    return repeated


def _searches(case: Case, trace: Trace) -> Score:
    made = [search for search in trace.all_searches if search.query or search.final]
    repeated = ", ".join(f'"{query}"' for query in dict.fromkeys(repeated_queries(trace)))
    return Score("scored", len(trace.searches or made), f"repeated: {repeated}" if repeated else None)


def _spending(name: str, function: MetricFunction, description: str, unit: str = "") -> Metric:
    return Metric(
        name,
        function,
        (0, math.inf),
        False,
        description=description,
        needs=(name,),
        unit=unit,
        shown_in="headline",
    )


SPENDING = (
    _spending(
        "tokens", lambda case, trace: trace.tokens, "The tokens that the pipeline's models read and wrote"
    ),
    _spending("cost", lambda case, trace: trace.cost, "What those tokens cost, in US dollars", "USD"),
    _spending("searches", _searches, "The number of searches"),
)
"""What a case spends. A better pipeline may spend more, so a gate holds these to a baseline only by name."""
PLAIN = (
    Metric(
        "keywords",
        _keywords,
        description="The share of the case's keywords that are in the answer",
        needs=("keywords", "answer"),
        shown_in="headline",
    ),
    *SPENDING,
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
