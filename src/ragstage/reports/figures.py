"""The numbers behind a run's charts."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ragstage.diagnosis.advice import main_recall, mean_of, own_k, worst_stage
from ragstage.metrics import Metric, metric_of, metrics_of
from ragstage.metrics.names import ranking_metric
from ragstage.records.run import MetricSummary, Outcome, Run
from ragstage.reports import summary
from ragstage.reports.charts import (
    Axis,
    ChartPoint,
    LineChart,
    LineSeries,
    Tick,
    line_chart,
    round_ticks,
    thinned,
)
from ragstage.reports.wording import percent
from ragstage.stats.inputs import Floats

_BINS = 10
_OTHER_LOSSES: dict[Outcome, tuple[str, str]] = {
    "error": ("crashed", "the pipeline's error"),
    "unjudged": ("unjudged", "no score decides it"),
}
_LIST_NAMES = {"retrieved": "retriever", "reranked": "reranker", "final": "final list", "context": "prompt"}


class WaterfallBar(NamedTuple):
    """A bar of the waterfall, from `start` to `end` in percent of all cases."""

    name: str
    kind: str
    cases: int
    start: float
    end: float
    filter: str = ""
    wins_back: str = ""
    how: str = ""
    fix: str = ""
    is_worst: bool = False


class HistogramBin(NamedTuple):
    label: str
    cases: int
    height: float


class Histogram(NamedTuple):
    metric: str
    columns: list[HistogramBin]
    edges: list[Tick]
    """Empty where each column is one value."""


def waterfall(run: Run) -> list[WaterfallBar]:
    losses: list[tuple[str, int, str, str, str, str]] = [
        (loss.stage, loss.cases, loss.stage, loss.wins_back, loss.how, loss.fix)
        for loss in summary.losses(run)
    ]
    # An unjudged case whose evidence went missing already stands at its stage.
    traced = sum(stage.cases for stage in run.stages.values()) - run.outcomes.get("fail", 0)
    losses += [
        (name, cases, outcome, "", how, "")
        for outcome, (name, how) in _OTHER_LOSSES.items()
        if (cases := run.outcomes.get(outcome, 0) - traced * (outcome == "unjudged"))
    ]
    share, left, worst = Axis(0, max(run.total, 1)), run.total, worst_stage(run)
    steps = [WaterfallBar("all cases", "total", left, 0, share(left))]
    for name, cases, filter_by, wins_back, how, fix in losses:
        steps.append(
            WaterfallBar(
                name,
                "lost",
                cases,
                share(left - cases),
                share(left),
                filter_by,
                wins_back,
                how,
                fix,
                name == worst,
            )
        )
        left -= cases
    passed = run.outcomes.get("pass", 0)
    name = "right answers" if summary.passes_are_right(run) else "pass"
    return [*steps, WaterfallBar(name, "good", passed, 0, share(passed), "pass")]


def recall_by_stage(run: Run) -> list[tuple[str, str, float]]:
    """Returns each step of the pipeline in order, with the metric that measures it and its mean."""
    k = run.k
    if mean_of(run, f"retrieved.recall@{k}") is not None or mean_of(run, "retrieved.recall") is not None:
        places = [
            ("All retrieved", "retrieved.recall"),
            (f"Retriever's top {k}", f"retrieved.recall@{k}"),
            (f"Reranker's top {k}", f"recall@{k}"),
        ]
        if own_k(run):  # the app's own k is not among the cut-offs
            places = places[:1]
    else:
        deepest = max((cut for cut, _ in _recalls(run).get("final", ())), default=k)
        places = [(f"Top {cut}", f"recall@{cut}") for cut in dict.fromkeys((max(deepest, k), k))]
    places.append(("In the prompt", "context.recall"))
    return [(place, name, mean) for place, name in places if (mean := mean_of(run, name)) is not None]


def recall_by_k(run: Run) -> LineChart | None:
    recalls = _recalls(run)
    cuts = sorted({cut for points in recalls.values() for cut, _ in points})
    if len(cuts) < 2:
        return None
    series = [
        LineSeries(
            _LIST_NAMES[name],
            [
                ChartPoint(math.log(cut), value.mean, value.low, value.high, f"k = {cut}")
                for cut, value in points
            ],
        )
        for name, points in recalls.items()
    ]
    ticks = thinned([Tick(math.log(cut), str(cut)) for cut in cuts], 8)
    return line_chart("Evidence recall against k", series, ticks, spell=percent)


def charted_metrics(run: Run) -> list[str]:
    """Returns the metrics whose distribution is drawn: the headline ones, without near duplicates."""
    names = summary.headline_metrics(run)
    if not run.settings.metrics and main_recall(run) in names:
        names = [name for name in names if not ranking_metric(name) or name in (main_recall(run), "mrr")]
    return names + [name for name, metric in metrics_of(run).items() if metric.unit and name not in names]


def histograms(run: Run, scores: Mapping[str, Floats]) -> list[Histogram]:
    """`scores` holds each metric's values, with NaN for a case that it did not score."""
    scored = {name: scores[name][~np.isnan(scores[name])] for name in charted_metrics(run)}
    return [_histogram(metric_of(run, name), values) for name, values in scored.items() if len(values)]


def _histogram(metric: Metric, values: Floats) -> Histogram:
    low, high = metric.bounds
    edges: list[Tick] = []
    if high - low <= _BINS and not (np.append(values, (low, high)) % 1).any():
        levels = range(int(low), int(high) + 1)
        labels, counts = list(map(str, levels)), [int((values == level).sum()) for level in levels]
    else:
        ticks = round_ticks(low if math.isfinite(low) else float(values.min()), float(values.max()))
        low, high = low if math.isfinite(low) else ticks[0], high if math.isfinite(high) else ticks[-1]
        width = (high - low) / _BINS or 1
        # The nudge puts 0.3 into the bin that starts at 0.3, which floats alone would not.
        bins = np.clip(((values - low) / width + 1e-9).astype(int), 0, _BINS - 1)
        counts = np.bincount(bins, minlength=_BINS).tolist()
        labels = [f"{low + at * width:.3g} to {low + (at + 1) * width:.3g}" for at in range(_BINS)]
        edges = [
            Tick(at, f"{low + (high - low) * at / 100:.4g} {metric.unit}".strip()) for at in (0, 50, 100)
        ]
    tallest = max(*counts, 1)
    columns = [
        HistogramBin(label, n, round(100 * n / tallest, 1)) for label, n in zip(labels, counts, strict=True)
    ]
    return Histogram(metric.name, columns, edges)


def _recalls(run: Run) -> dict[str, list[tuple[int, MetricSummary]]]:
    """By list, the final one first: the recall at each cut-off that was scored."""
    found: dict[str, list[tuple[int, MetricSummary]]] = {"final": []}
    for name, value in run.metrics.items():
        metric = ranking_metric(name)
        if metric and metric.measure == "recall" and "@" in name and value.mean is not None:
            found.setdefault(metric.list, []).append((int(metric.k), value))
    return {name: sorted(points, key=lambda point: point[0]) for name, points in found.items() if points}
