"""Holding a run to its baseline."""

import math
from collections.abc import Iterator

import numpy as np

from ragstage.compare.comparison import definition_changed, judge_changed
from ragstage.compare.gate.settings import GateSettings
from ragstage.compare.paired import Paired, change_of
from ragstage.compare.records import Change, Check, Comparison
from ragstage.errors import InputError
from ragstage.metrics import Metric, metric_of
from ragstage.metrics.names import criterion_of, ranking_metric
from ragstage.metrics.plain import SPENDING
from ragstage.records.run import MOST_FAILED_SHARE, CaseResult, Run
from ragstage.reports.wording import interval
from ragstage.run.finding.results import NOT_FOUND
from ragstage.run.loading import paired_cases
from ragstage.run.summarize import group_numbers, rows_by
from ragstage.stats import cases_needed

DROP_THAT_MATTERS = 0.05
"""Of a metric's scale, where max_drop is not set: a gate is inconclusive while it cannot rule this out."""
_ROUNDING = 1e-9
_MOST_NAMED = 20

Pairs = list[tuple[CaseResult, CaseResult]]


def check_against(baseline: Run, run: Run, comparison: Comparison, settings: GateSettings) -> Iterator[Check]:
    if comparison.refused:
        raise judge_changed(comparison.refused, comparison.rescore_command)
    if comparison.redefined:
        raise definition_changed(comparison.redefined, comparison.rescore_command)
    yield from _check_test_set(comparison, settings)
    pairs = paired_cases(baseline, run)
    if run.judge and run.judge.unversioned and any(map(criterion_of, comparison.metrics)):
        reason = "it declares no 'identity', so an edit to what it imports or reads would go unnoticed"
        yield Check("change of judge", "skipped", reason)
    if settings.metrics:
        yield from _check_other_metrics(baseline, run, comparison, pairs)
    free = set() if settings.metrics else {metric.name for metric in SPENDING}
    for metric in (metric for metric in comparison.unshared if metric not in free):
        yield _check_unshared(metric, baseline, run, comparison, pairs)
    for metric, change in comparison.metrics.items():
        if metric not in free:
            yield _check_metric(metric_of(run, metric), change, run, pairs, settings)
    rows_of_tag = rows_by(new.tags for _, new in pairs)
    for tag, changes in comparison.tags.items():
        for metric, change in changes.items():
            if (
                change.verdict == "worse"
                and comparison.metrics[metric].verdict != "worse"
                and metric not in free
            ):
                tagged = [pairs[row] for row in rows_of_tag[tag]]
                found = metric_of(run, metric)
                reason = f"{_moved(found, change)}: {_failure(found, change, settings)}"
                yield Check(f"{metric} [{tag}] vs baseline", "fail", reason, _fell_most(found, tagged))


def _check_test_set(comparison: Comparison, settings: GateSettings) -> Iterator[Check]:
    changes = [
        f"{len(ids):,} {what}"
        for what, ids in (("removed", comparison.removed), ("edited", comparison.edited))
        if ids
    ]
    changes += ["changes outside the part that was run"] * comparison.unverified
    if changes and settings.accept_changes:
        yield Check("test set", "skipped", f"{', '.join(changes)}: accepted")
    elif changes:
        yield Check(
            "test set",
            "fail",
            f"{', '.join(changes)} since the baseline. Change the exam and the pipeline separately: "
            "write a new baseline, or pass --accept-changes",
            tuple([*comparison.removed, *comparison.edited][:_MOST_NAMED]),
        )


def _check_other_metrics(baseline: Run, run: Run, comparison: Comparison, pairs: Pairs) -> Iterator[Check]:
    """-m lets the other metrics fall. With the same settings, it does not let their scores go missing."""
    if _scoring(baseline) != _scoring(run):
        return
    for name in baseline.metrics:
        held = name in comparison.metrics or name in comparison.unshared
        if held or not (criterion_of(name) or name == f"recall@{run.k}") or name == "citation_precision":
            continue
        scored = [new for old, new in pairs if old.value(name) is not None]
        lost = [new.id for new in scored if new.lacks(name)]
        if len(lost) > MOST_FAILED_SHARE * len(pairs):
            reason = f"{len(lost):,} of the {len(scored):,} scores that the baseline has are missing"
            yield Check(f"{name} vs baseline", "incomplete", reason, tuple(lost[:_MOST_NAMED]))
            return


def _scoring(run: Run) -> object:
    return run.settings.judge.name, run.settings.metrics, run.k, run.steps


def _check_unshared(metric: str, baseline: Run, run: Run, comparison: Comparison, pairs: Pairs) -> Check:
    name = f"{metric} vs baseline"
    if not any(old.value(metric) is not None for old, _ in pairs):
        return Check(name, "skipped", "the baseline did not score it on these cases")
    if metric in run.metrics:
        return Check(
            name,
            "incomplete",
            f"no case that the baseline scored is scored now ({run.metrics[metric].reason})",
        )
    # Another k, or a reranker taken out, renames evidence metrics. The others still hold the run.
    ranking = ranking_metric(metric)
    renamed = ranking and (ranking.k == baseline.k != run.k or ranking.list in ("retrieved", "reranked"))
    if renamed and any(map(ranking_metric, comparison.metrics)):
        return Check(name, "skipped", "this run does not have it")
    raise InputError(
        f"The baseline has {metric}, and run {run.id} lacks it. Score it in this run too, or name "
        "the metrics to hold with -m."
    )


def _check_metric(metric: Metric, change: Change, run: Run, pairs: Pairs, settings: GateSettings) -> Check:
    name, moved = f"{metric.name} vs baseline", _moved(metric, change)
    if failure := _failure(metric, change, settings):
        return Check(name, "fail", f"{moved}: {failure}", _fell_most(metric, pairs))
    expected = [(old, new) for old, new in pairs if old.value(metric.name) is not None]
    # A metric that applies to few cases is no reason to stop; one that has lost its cases is.
    if len(pairs) < settings.cases_required(len(run.cases)) or 2 * change.pairs < len(expected):
        reason = f"only {change.pairs} cases are scored in both runs, which is too few"
        return Check(name, "incomplete", reason)
    paired, lacking = _at_worst(metric, run, expected)
    if lacking and (
        lacking > MOST_FAILED_SHARE * len(expected)
        or np.isinf(paired.after).any()  # without a bound, one missing score could outweigh the rest
        or _failure(metric, change_of(paired, change.level), settings)
    ):
        return Check(name, "incomplete", f"{moved}, but {lacking} missing scores leave the outcome open")
    sign = metric.direction
    drop, largest = -sign * change.mean, max(-sign * change.low, -sign * change.high)
    margin = settings.max_drop or DROP_THAT_MATTERS * paired.scale
    if drop > _ROUNDING and largest > margin:
        needed = _cases_to_settle(paired, change, drop, largest, margin)
        cases = f"{needed:,} cases" + ", from more groups," * (paired.units is not None)
        size = f"{largest:.2f}" if largest >= 0.01 else f"{largest:.2g}"
        loss = "drop" if metric.higher_is_better else "rise"
        reason = f"{moved} may be noise, or a {loss} of {size}: about {cases} would settle it"
        return Check(name, "inconclusive", reason, _fell_most(metric, pairs), needed)
    return Check(name, "pass", moved)


def _failure(metric: Metric, change: Change, settings: GateSettings) -> str | None:
    if change.verdict == "worse":
        return "a significant drop" if metric.direction > 0 else "a significant rise"
    if settings.max_drop is not None and -metric.direction * change.mean > settings.max_drop + _ROUNDING:
        return f"past max_drop {settings.max_drop:g}"
    return None


def _at_worst(metric: Metric, run: Run, expected: Pairs) -> tuple[Paired, int]:
    """The pairs with each failed or missing score at its worst, and how many of those there are."""
    kept = [
        (old, new)
        for old, new in expected
        if new.value(metric.name) is not None
        or new.lacks(metric.name)
        or (metric.ranking and NOT_FOUND in new.flags)
    ]
    before = np.array([old.value(metric.name) for old, _ in kept], dtype=float)
    after = np.array([new.value(metric.name) for _, new in kept], dtype=float)
    lacking = np.isnan(after)
    after[lacking] = run.settings.timeout if metric.name == "latency" else metric.worst
    groups = group_numbers([new for _, new in kept])
    paired = Paired(metric.name, before, after, groups, metric.bounds, direction=metric.direction)
    return paired, int(lacking.sum())


def _cases_to_settle(paired: Paired, change: Change, drop: float, largest: float, margin: float) -> int:
    """To show that a drop of the size seen is real, or else that it is under the margin."""
    noise = min(1.0, float((paired.gains**2).sum()) / len(paired.before) / paired.scale**2)
    needed = cases_needed(min(1.0, drop / paired.scale), noise=noise, alpha=2 * change.level)
    if margin - drop > _ROUNDING:
        needed = min(needed, math.ceil(change.pairs * ((largest - drop) / (margin - drop)) ** 2))
    if paired.units is not None:  # however large the drop, it takes this many groups to be significant
        groups = math.ceil(-math.log2(change.level))
        needed = max(needed, math.ceil(change.pairs * groups / len(np.unique(paired.units))))
    return max(needed, change.pairs + 1)


def _moved(metric: Metric, change: Change) -> str:
    scale = metric.scale(max(abs(change.before), abs(change.after)))
    means = interval(change.before, change.after, scale=scale)
    return f"{means} ({interval(change.low, change.high, signed=True, scale=scale)})"


def _fell_most(metric: Metric, pairs: Pairs) -> tuple[str, ...]:
    gains = {
        new.id: metric.direction * (after - before)
        for old, new in pairs
        if (before := old.value(metric.name)) is not None and (after := new.value(metric.name)) is not None
    }
    return tuple(case for case in sorted(gains, key=gains.__getitem__)[:_MOST_NAMED] if gains[case] < 0)
