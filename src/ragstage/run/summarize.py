"""From the results of single cases to a run's means, slices and stages."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from ragstage.diagnosis.stages import summarize_stages
from ragstage.metrics import Metric, metrics_of
from ragstage.records.run import (
    FIRST_TURNS,
    FOLLOW_UPS,
    CaseResult,
    MetricSummary,
    Run,
    Score,
    Slice,
    StepLatency,
    skimmed,
)
from ragstage.stats import inputs, mean_interval

_ABSENT = Score("skipped")
_FEW_CASES = 8
"""Where a run has thousands of tags this small, most have the same scores as another."""


class ScoreTable:
    """A run's scores by metric, as arrays, so that any slice of it is quick to summarize."""

    def __init__(self, results: Sequence[CaseResult], metrics: Iterable[str]) -> None:
        self._passed = np.array([result.outcome == "pass" for result in results], dtype=bool)
        self._scores = {name: [result.scores.get(name, _ABSENT) for result in results] for name in metrics}
        self.values = {
            name: np.array([s.value for s in scores], dtype=float) for name, scores in self._scores.items()
        }
        """NaN where a case is not scored."""
        self.groups = group_numbers(results)
        self._known: dict[object, MetricSummary] = {}

    def summary(self, metric: Metric, rows: NDArray[np.intp]) -> MetricSummary:
        name = metric.name
        values = self.values[name][rows]
        scored = ~np.isnan(values)
        unscored = [self._scores[name][row] for row in rows[~scored].tolist()]
        failed = [score for score in unscored if score.status == "failed"]
        missing = [score for score in unscored if score.missing]
        reasons = Counter(score.reason for score in failed or missing or unscored).most_common(1)
        reason = reasons[0][0] if reasons else None
        counts = int(scored.sum()), len(unscored) - len(failed), len(failed)
        if not scored.any():
            return MetricSummary(None, None, None, *counts, reason, missing=len(missing))
        groups = None if self.groups is None else self.groups[rows][scored]
        estimate = mean_interval(values[scored], groups=groups, bounds=metric.bounds)
        return MetricSummary(
            estimate.mean, estimate.low, estimate.high, *counts, reason, missing=len(missing)
        )

    def slice(self, metrics: Iterable[Metric], rows: Sequence[int]) -> Slice:
        picked = np.asarray(rows, dtype=np.intp)
        is_small = len(rows) <= (_FEW_CASES if self.groups is None else 1)
        summaries = {}
        for metric in metrics:
            key = (metric.name, *map(self._scores[metric.name].__getitem__, rows)) if is_small else None
            summaries[metric.name] = self._known.get(key) or self.summary(metric, picked)
            if key:
                self._known[key] = summaries[metric.name]
        return Slice(len(picked), int(self._passed[picked].sum()), summaries)


def group_numbers(results: Sequence[CaseResult]) -> NDArray[np.intp] | None:
    """None where every case stands alone."""
    return inputs.group_numbers([result.group for result in results], len(results))


def rows_by(keys_of_each: Iterable[Iterable[str]]) -> dict[str, list[int]]:
    rows = defaultdict(list)
    for row, keys in enumerate(keys_of_each):
        for key in set(keys):
            rows[key].append(row)
    return dict(sorted(rows.items()))


def summarized(run: Run, cases: Sequence[CaseResult], timings: Iterable[Mapping[str, float]] = ()) -> Run:
    """The run with these results, and all that follows from them."""
    run = replace(run, cases=cases)
    results = skimmed(run).cases
    table, metrics = ScoreTable(results, run.metrics), metrics_of(run).values()
    tags = rows_by(result.tags for result in results)
    has_origins = any(result.origin for result in results)
    origins = rows_by([result.origin or "unmarked"] for result in results) if has_origins else {}
    has_follow_ups = any(result.follow_up for result in results)
    turns = rows_by([(FIRST_TURNS, FOLLOW_UPS)[r.follow_up]] for r in results) if has_follow_ups else {}
    return replace(
        run,
        metrics=table.slice(metrics, range(len(results))).metrics,
        stages=summarize_stages(results),
        outcomes=dict(Counter(result.outcome for result in results)),
        flags=dict(Counter(flag for result in results for flag in result.flags)),
        groups=None if table.groups is None else int(table.groups.max()) + 1,
        tags={tag: table.slice(metrics, rows) for tag, rows in tags.items()},
        origins={origin: table.slice(metrics, rows) for origin, rows in origins.items()},
        turns={turn: table.slice(metrics, rows) for turn, rows in turns.items()},
        needed_k=max((result.needed_k for result in results if result.needed_k), default=None),
        latency=_latencies(timings) or run.latency,
    )


def as_returned(run: Run) -> Run:
    """The run with the cut-offs that its lists do not reach scored on the chunks that came back.

    A gate holds these, so that a retriever's fixed top k neither stops it nor hides a drop from it.
    """
    names, cases = set[str](), []
    for result in run.cases:
        scores = {
            name: Score("scored", score.as_returned)
            for name, score in result.scores.items()
            if score.as_returned is not None
        }
        names.update(scores)
        cases.append(replace(result, scores=result.scores | scores) if scores else result)
    metrics = [metric for name, metric in metrics_of(run).items() if name in names]
    summaries = ScoreTable(cases, names).slice(metrics, range(len(cases))).metrics
    return replace(run, cases=cases, metrics=run.metrics | summaries)


def _latencies(timings: Iterable[Mapping[str, float]]) -> dict[str, StepLatency]:
    by_step = defaultdict(list)
    for case in timings:
        for step, seconds in case.items():
            by_step[step].append(seconds)
    return {
        step: StepLatency(len(seconds), *np.percentile(seconds, (50, 95)).round(6).tolist())
        for step, seconds in by_step.items()
    }
