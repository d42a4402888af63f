"""The figures of a comparison's charts. Its words come from reports/comparison.py."""

import math
from typing import Any

from ragstage.compare import report as words
from ragstage.compare.records import Change, Comparison
from ragstage.metrics.names import bounds_of
from ragstage.records.run import Run
from ragstage.reports.html.charts import Scale
from ragstage.reports.html.overview import Gauge
from ragstage.reports.summary import headline_metrics

MOST_MOVES = 200


def changes(comparison: Comparison, after: Run) -> dict[str, Any]:
    """What changes.html needs."""
    telling = words.telling_metrics(comparison, headline_metrics(after))

    def relative(metric: str, change: Change) -> list[float]:
        low, high = bounds_of(metric, after.judge)
        span = high - low if math.isfinite(high) else change.before or 1
        return [value / span for value in (change.mean, change.low, change.high)]

    drawn = [
        *comparison.metrics.items(),
        *((name, change) for _, name, change in words.moved_tags(comparison)),
    ]
    reach = 1.05 * max((abs(value) for pair in drawn for value in relative(*pair)), default=0)
    scale = Scale(-reach, reach)

    def offset(metric: str, change: Change) -> Gauge:
        return Gauge(*[scale(value) for value in relative(metric, change)])

    return {
        "comparison": comparison,
        "words": words,
        "telling": telling,
        "other_changes": [name for name in comparison.metrics if name not in telling],
        "offset": offset,
        "most_moves": MOST_MOVES,
    }
