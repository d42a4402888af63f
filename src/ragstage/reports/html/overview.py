"""The figures of a run's charts. Its words come from reports/summary.py, as those of every report do."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ragstage.calibration.agreement.records import GOOD_AGREEMENT
from ragstage.diagnosis.advice import mean_of, next_step, worst_stage
from ragstage.metrics.names import bounds_of, ranking_metric
from ragstage.records.run import Estimate, MetricSummary, Outcome, Run, Slice
from ragstage.reports import summary
from ragstage.reports.html.charts import (
    LineChart,
    Point,
    Scale,
    Series,
    Tick,
    line_chart,
    round_ticks,
    thinned,
)
from ragstage.reports.wording import percent
from ragstage.stats.inputs import Floats

MOST_SLICES = 200
_BINS = 10
_OTHER_LOSSES: dict[Outcome, tuple[str, str]] = {
    "error": ("crashed", "mend the pipeline's error"),
    "unjudged": ("unjudged", "no score decides it"),
}
_LIST_NAMES = {"retrieved": "retriever", "reranked": "reranker", "final": "final list", "context": "prompt"}


class Step(NamedTuple):
    """A bar of the waterfall, from `start` to `end` in percent of all cases."""

    name: str
    kind: str
    cases: int
    start: float
    end: float
    filter: str = ""
    wins_back: str = ""
    remark: str = ""


class Gauge(NamedTuple):
    """A mean and its interval, in percent of the metric's range."""

    at: float
    low: float
    high: float


class Column(NamedTuple):
    label: str
    cases: int
    height: float


class Histogram(NamedTuple):
    metric: str
    columns: list[Column]
    edges: list[Tick]
    """Empty where each column is one value."""


def overview(run: Run, distributions: Sequence[Histogram]) -> dict[str, Any]:
    """What overview.html needs."""
    headline = summary.headline_metrics(run)

    def gauge(metric: str, value: MetricSummary | Estimate | None) -> Gauge | None:
        scale = Scale(*bounds_of(metric, run.judge))
        if value is None or value.mean is None or math.isinf(scale.high):
            return None
        return Gauge(scale(value.mean), scale(value.low or 0), scale(value.high or 0))

    return {
        "run": run,
        "summary": summary,
        "advice": next_step(run),
        "worst": worst_stage(run),
        "waterfall": waterfall(run),
        "headline": headline,
        "other_metrics": [name for name in run.metrics if name not in headline],
        "gauge": gauge,
        "good_agreement": GOOD_AGREEMENT,
        "recall_by_stage": recall_by_stage(run),
        "recall_by_k": recall_by_k(run),
        "distributions": distributions,
        "tags": _worst_first(run.tags),
        "origins": _worst_first(run.origins) if len(run.origins) > 1 else [],
    }


def waterfall(run: Run) -> list[Step]:
    losses: list[tuple[str, int, str, str, str]] = [
        (loss.stage, loss.cases, loss.stage, loss.wins_back, loss.details or loss.fix)
        for loss in summary.losses(run)
    ]
    # An unjudged case whose evidence went missing already stands at its stage.
    traced = sum(stage.cases for stage in run.stages.values()) - run.outcomes.get("fail", 0)
    losses += [
        (name, cases, outcome, "", remark)
        for outcome, (name, remark) in _OTHER_LOSSES.items()
        if (cases := run.outcomes.get(outcome, 0) - traced * (outcome == "unjudged"))
    ]
    share, left = Scale(0, max(run.total, 1)), run.total
    steps = [Step("all cases", "total", left, 0, share(left))]
    for name, cases, *words in losses:
        steps.append(Step(name, "lost", cases, share(left - cases), share(left), *words))
        left -= cases
    passed = run.outcomes.get("pass", 0)
    name = "right answers" if summary.passes_are_right(run) else "pass"
    return [*steps, Step(name, "good", passed, 0, share(passed), "pass")]


def recall_by_stage(run: Run) -> list[tuple[str, str]]:
    """Each place with the metric that measures it, in pipeline order."""
    k = run.k
    if mean_of(run, f"retrieved.recall@{k}") is not None or mean_of(run, "retrieved.recall") is not None:
        places = [
            ("All retrieved", "retrieved.recall"),
            (f"Retriever's top {k}", f"retrieved.recall@{k}"),
            (f"Reranker's top {k}", f"recall@{k}"),
        ]
    else:
        deepest = max((cut for cut, _ in _recalls(run).get("final", ())), default=k)
        places = [(f"Top {cut}", f"recall@{cut}") for cut in dict.fromkeys((max(deepest, k), k))]
    places.append(("In the prompt", "context.recall"))
    return [(place, metric) for place, metric in places if mean_of(run, metric) is not None]


def recall_by_k(run: Run) -> LineChart | None:
    recalls = _recalls(run)
    cuts = sorted({cut for points in recalls.values() for cut, _ in points})
    if len(cuts) < 2:
        return None
    series = [
        Series(
            _LIST_NAMES[name],
            [Point(math.log(cut), value.mean, value.low, value.high, f"k = {cut}") for cut, value in points],
        )
        for name, points in recalls.items()
    ]
    ticks = thinned([Tick(math.log(cut), str(cut)) for cut in cuts], 8)
    return line_chart("Evidence recall against k", series, ticks, spell=percent)


def charted_metrics(run: Run) -> list[str]:
    """Those whose distribution is drawn: the headline ones, less those that another one tells as well."""
    names = summary.headline_metrics(run)
    if not run.settings.metrics and f"recall@{run.k}" in names:
        names = [name for name in names if not ranking_metric(name) or name in (f"recall@{run.k}", "mrr")]
    return names + [name for name in run.metrics if name == "latency" and name not in names]


def histograms(run: Run, scores: Mapping[str, Floats]) -> list[Histogram]:
    """`scores` holds each metric's values, with NaN for a case that it did not score."""
    scored = {name: scores[name][~np.isnan(scores[name])] for name in charted_metrics(run)}
    return [_histogram(name, values, run) for name, values in scored.items() if len(values)]


def _histogram(metric: str, values: Floats, run: Run) -> Histogram:
    low, high = bounds_of(metric, run.judge)
    edges: list[Tick] = []
    if high - low <= _BINS and not (values % 1).any():
        levels = range(int(low), int(high) + 1)
        labels, counts = list(map(str, levels)), [int((values == level).sum()) for level in levels]
    else:
        high = round_ticks(low, float(values.max()))[-1] if math.isinf(high) else high
        width = (high - low) / _BINS
        # The nudge puts 0.3 into the bin that starts at 0.3, which floats alone would not.
        bins = np.clip(((values - low) / width + 1e-9).astype(int), 0, _BINS - 1)
        counts = np.bincount(bins, minlength=_BINS).tolist()
        labels = [f"{low + at * width:.3g} to {low + (at + 1) * width:.3g}" for at in range(_BINS)]
        unit = " s" * (metric == "latency")
        edges = [Tick(at, f"{low + (high - low) * at / 100:.3g}{unit}") for at in (0, 50, 100)]
    tallest = max(*counts, 1)
    columns = [Column(label, n, round(100 * n / tallest, 1)) for label, n in zip(labels, counts, strict=True)]
    return Histogram(metric, columns, edges)


def _recalls(run: Run) -> dict[str, list[tuple[int, MetricSummary]]]:
    """By list, the final one first: the recall at each cut-off that was scored."""
    found: dict[str, list[tuple[int, MetricSummary]]] = {"final": []}
    for name, value in run.metrics.items():
        metric = ranking_metric(name)
        if metric and metric.measure == "recall" and "@" in name and value.mean is not None:
            found.setdefault(metric.list, []).append((int(metric.k), value))
    return {name: sorted(points, key=lambda point: point[0]) for name, points in found.items() if points}


def _worst_first(slices: Mapping[str, Slice]) -> list[tuple[str, Slice]]:
    return sorted(slices.items(), key=lambda item: item[1].passed / item[1].cases)[:MOST_SLICES]
