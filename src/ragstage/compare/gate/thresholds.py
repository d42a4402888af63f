"""Holding a run to fixed limits."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ragstage.calibration import UNCORRECTED
from ragstage.compare.gate.settings import EVERY_RUBRIC, GateSettings
from ragstage.compare.records import Check, Rule
from ragstage.errors import InputError, did_you_mean
from ragstage.metrics import Metric
from ragstage.metrics.names import checked_name, metric_of
from ragstage.records.run import MOST_FAILED_SHARE, CaseResult, Estimate, Run
from ragstage.reports.wording import interval, number
from ragstage.run.summarize import rows_by
from ragstage.stats import mean_interval

_ROUNDING = 1e-9
_MOST_NAMED = 20


class _RuleValues(NamedTuple):
    name: str
    values: dict[str, float]
    """By case id."""
    lacking: int
    """Cases that the metric applies to, and that have no score."""
    in_scope: int
    estimate: Estimate | None
    metric: Metric
    """With the bounds and the direction of what is measured, which may be a share of cases."""


def check_rule(rule: Rule, run: Run, settings: GateSettings) -> Iterator[Check]:
    metrics = _metrics(rule, run)
    if not metrics:
        yield Check(_name(rule, rule.metric, rule.tag), "skipped", "the run has no 1-5 rubric")
    together = [metrics] if rule.share_at_or_under is not None and metrics else [[name] for name in metrics]
    too_small = []
    for tag, cases in _cases_by_tag(rule, run).items():
        for names in together:
            measured = _measure(rule, run, names, tag, cases)
            required = settings.cases_required(measured.in_scope)
            if rule.tag == "*" and len(measured.values) < required and not measured.lacking:
                too_small.append(Check(measured.name, "skipped", f"only {len(measured.values)} scored"))
            else:
                yield _judge(rule, measured, required)
    yield from too_small[:_MOST_NAMED]
    if more := len(too_small[_MOST_NAMED:]):
        yield Check(_name(rule, rule.metric, rule.tag), "skipped", f"too few scored in {more:,} more tags")


def _metrics(rule: Rule, run: Run) -> list[str]:
    if rule.metric == EVERY_RUBRIC:
        return [
            name
            for name in run.metrics
            if name.startswith("rubric.") and metric_of(run, name).bounds == (1, 5)
        ]
    if (name := checked_name(rule.metric, run)) not in run.metrics:
        raise InputError(
            f"The gate has a rule for {rule.metric}, which run {run.id} "
            f"lacks.{did_you_mean(rule.metric, run.metrics)} "
            f"Take the rule out of ragstage.toml or the command, or run with -m default -m {rule.metric}."
        )
    return [name]


def _cases_by_tag(rule: Rule, run: Run) -> dict[str | None, Sequence[CaseResult]]:
    if not rule.tag:
        return {None: run.cases}
    known = rows_by(result.tags for result in run.cases)
    if not (known if rule.tag == "*" else rule.tag in known):
        raise InputError(
            f"The gate has a rule for the tag '{rule.tag}', which no case of run {run.id} "
            f"has.{did_you_mean(rule.tag, known)}"
        )
    return {tag: [run.cases[row] for row in rows] for tag, rows in known.items() if rule.tag in ("*", tag)}


def _name(rule: Rule, metric: str, tag: str | None) -> str:
    name = (
        metric if rule.share_at_or_under is None else f"share of {rule.metric} <= {rule.share_at_or_under:g}"
    )
    return name + " (corrected)" * rule.corrected + (f" [{tag}]" if tag else "")


def _measure(
    rule: Rule, run: Run, metrics: list[str], tag: str | None, cases: Sequence[CaseResult]
) -> _RuleValues:
    cut = rule.share_at_or_under
    values, groups, lacking = {}, [], 0
    for case in cases:
        scores = [case.scores[name] for name in metrics if name in case.scores]
        known = [score.value for score in scores if score.value is not None]
        is_low = cut is not None and any(value <= cut for value in known)
        if not is_low and any(map(case.lacks, metrics)):
            lacking += 1
        elif known:
            values[case.id] = known[0] if cut is None else float(is_low)
            groups.append(case.group)
    metric = metric_of(run, metrics[0])
    if cut is not None:
        metric = replace(metric, bounds=(0, 1), higher_is_better=False)
    bounds = metric.bounds
    name = _name(rule, metrics[0], tag)
    for limit in (rule.min, rule.max, rule.target):
        if limit is not None and not bounds[0] <= limit <= bounds[1]:
            raise InputError(
                f"The gate's limit {limit:g} for {name} is outside its scale of {bounds[0]:g} to "
                f"{bounds[1]:g}."
            )
    estimate = None
    if rule.corrected:
        estimate = _corrected(rule, run, metrics[0])
    elif values:
        raw = mean_interval(list(values.values()), groups=groups, bounds=bounds)
        estimate = Estimate(raw.mean, raw.low, raw.high)
    return _RuleValues(name, values, lacking, len(cases), estimate, metric)


def _corrected(rule: Rule, run: Run, metric: str) -> Estimate:
    if rule.tag or rule.share_at_or_under is not None:
        raise InputError(f"Only the overall mean of {metric} can be corrected, not a tag or a share.")
    if (corrected := run.metrics[metric].corrected) is None:
        for warning in run.warnings:
            if warning.startswith(f"{UNCORRECTED} for {metric}:"):
                raise InputError(warning)
        raise InputError(
            f"Run {run.id} has no corrected mean for {metric}. That needs people's labels on a random sample "
            f"of this run: ragstage judge calibrate {run.id} --sample 50"
        )
    return corrected


def _judge(rule: Rule, measured: _RuleValues, required: int) -> Check:
    name, estimate, scored = measured.name, measured.estimate, len(measured.values)
    if estimate is None or scored < required:
        reason = (
            f"only {scored} of {measured.in_scope} cases are scored, and {required} are needed (--min-cases)"
        )
        return Check(
            name, "incomplete", reason + (f"; {measured.lacking} are missing" if measured.lacking else "")
        )
    scale = measured.metric.scale(estimate.mean)
    found = f"{number(estimate.mean, scale=scale)} ({interval(estimate.low, estimate.high, scale=scale)})"
    limits = [(sign, limit) for sign, limit in ((1, rule.min), (-1, rule.max)) if limit is not None]
    # Where the mean would be if every missing score had been the lowest, or the highest, possible.
    share = measured.lacking / (scored + measured.lacking)
    reach = (
        [estimate.mean * (1 - share) + bound * share for bound in measured.metric.bounds]
        if share
        else [estimate.mean]
    )
    for sign, limit in limits:
        if all(sign * (mean - limit) < -_ROUNDING for mean in reach):
            reason = f"{found} is {'under the minimum' if sign > 0 else 'over the maximum'} {limit:g}"
            return Check(name, "fail", reason, _worst(measured, sign, limit))
    if share > MOST_FAILED_SHARE or any(
        s * (mean - limit) < -_ROUNDING for s, limit in limits for mean in reach
    ):
        return Check(
            name, "incomplete", f"{found}, but {measured.lacking} missing scores leave the outcome open"
        )
    return _within_limits(rule, measured, estimate, limits, found)


def _within_limits(
    rule: Rule, measured: _RuleValues, estimate: Estimate, limits: list[tuple[int, float]], found: str
) -> Check:
    sign = limits[0][0] if len(limits) == 1 else measured.metric.direction
    short = rule.target is not None and sign * (estimate.mean - rule.target) < -_ROUNDING
    target = f"misses the target {rule.target:g}" if short else ""
    for side, limit in limits:
        margin, doubt = (
            abs(estimate.mean - limit),
            abs(estimate.mean - (estimate.low if side > 0 else estimate.high)),
        )
        if doubt > margin and limit not in measured.metric.bounds:  # no sample can prove perfection
            needed = math.ceil(len(measured.values) * (doubt / margin) ** 2) if margin > _ROUNDING else None
            settle = f"about {needed:,} cases would settle it" if needed else "the mean is right at it"
            reason = f"{found} meets {limit:g}, but its interval does not: {settle}" + (
                f"; it {target}" if short else ""
            )
            return Check(measured.name, "inconclusive", reason, cases_needed=needed)
    if short:
        return Check(measured.name, "warn", f"{found} {target}")
    return Check(
        measured.name, "pass", f"{found} meets {rule.target if rule.target is not None else limits[0][1]:g}"
    )


def _worst(measured: _RuleValues, sign: int, limit: float) -> tuple[str, ...]:
    ids, gaps = list(measured.values), sign * (np.array(list(measured.values.values())) - limit)
    return tuple(ids[at] for at in np.argsort(gaps, kind="stable")[:_MOST_NAMED] if gaps[at] < 0)
