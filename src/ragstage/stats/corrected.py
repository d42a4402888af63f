"""Corrects a judge's mean score with people's labels on a random sample of the cases."""

import math
from collections.abc import Collection

import numpy as np

from ragstage.errors import InputError
from ragstage.stats.inputs import (
    Bounds,
    Floats,
    Groups,
    Ints,
    Values,
    as_floats,
    check_paired,
    checked_bounds,
    checked_scores,
    group_numbers,
)
from ragstage.stats.intervals import UNSEEN_WEIGHT, case_weight, finite_reach, mean_interval
from ragstage.stats.posterior import Interval, interval_within, lower_margin


def corrected_mean(
    judge: Values, human: Collection[float | None], *, groups: Groups | None = None, bounds: Bounds = (0, 1)
) -> Interval:
    """Estimates the mean that people would give to all cases, with its 95% interval.

    `human` is None (or NaN) where a case has no label. The labelled cases must be drawn at random.
    A line fitted from the judge's score to the label is read at the judge's mean over all cases. For a 0/1
    judge, that is the mean stratified by its verdict. `groups` and `bounds` are as for `mean_interval`.
    """
    bounds = checked_bounds(bounds)
    scores, given = checked_scores(judge, "judge", bounds), as_floats(human, "human")
    check_paired(judge=len(scores), human=len(given))
    labelled = np.flatnonzero(~np.isnan(given))
    if not len(labelled):
        raise InputError("human holds no label. Label a random sample of the cases; 30 or more serve well.")
    # The gaps are filled for the check alone, so that an error gives the index that the caller knows.
    labels = checked_scores(np.where(np.isnan(given), scores, given), "human", bounds)[labelled]
    numbers = group_numbers(groups, len(scores))
    if len(labelled) == len(scores) or scores.min() == scores.max():
        return mean_interval(labels, groups=None if numbers is None else numbers[labelled], bounds=bounds)
    position = (scores - scores.min()) / np.ptp(scores)
    worst, best = finite_reach(labels, bounds)
    seen = position[labelled]
    slope = _slope(seen, labels, best - worst)
    label_groups = None if numbers is None else numbers[labelled]
    worth = case_weight(position, numbers), case_weight(labels - slope * seen, label_groups)
    low = _lower_end(position, labelled, labels, worst, *worth)
    high = -_lower_end(position, labelled, -labels, -best, *worth)
    return interval_within(bounds, labels.mean() + slope * (position.mean() - seen.mean()), low, high)


def _slope(seen: Floats, labels: Floats, steepest: float) -> float:
    variance = seen.var()
    slope = np.mean((seen - seen.mean()) * labels) / variance if variance > 1e-12 else 0.0
    # Labels on a narrow band of the judge's scores can give any slope at all.
    return float(np.clip(slope, -steepest, steepest))


def _lower_end(
    position: Floats, labelled: Ints, labels: Floats, worst: float, per_case: float, per_label: float
) -> float:
    """Returns the lower end of the interval.

    `position` is the judge's score, scaled to run from 0 to 1. The last two arguments are `case_weight`s.
    The imagined case has the worst label. Half of it has the judge's lowest score and half its highest, so
    the interval also allows for errors of a kind that the labels happen not to show.
    """
    ends, halves = np.array([0.0, 1.0]), np.full(2, UNSEEN_WEIGHT / 2)
    cases = per_case * len(position) + UNSEEN_WEIGHT
    target = (per_case * position.sum() + halves[1]) / cases

    x, y = np.append(position[labelled], ends), np.append(labels, [worst, worst])
    weights = np.append(np.full(len(labels), per_label), halves)
    x_mean, y_mean = np.average(x, weights=weights), np.average(y, weights=weights)
    x, y = x - x_mean, y - y_mean
    x_spread = (weights * x * x).sum()
    slope = (weights * x * y).sum() / x_spread

    # Each case has influence through the judge's mean, and each label through the fitted line too.
    by_label = (y - slope * x) * (1 / weights.sum() + (target - x_mean) * x / x_spread)
    # All influences get a label's weight below, so a case's is rescaled to keep its share of the variance.
    seen = slope * (position - target) / cases * math.sqrt(per_case / per_label)
    seen[labelled] += by_label[:-2]
    unseen = by_label[-2:] + slope * (ends - target) / cases
    every_weight = np.append(np.full(len(seen), per_label), halves)
    margin = lower_margin(np.append(seen, unseen), every_weight, float(weights.sum()))
    return float(y_mean + slope * (target - x_mean) - margin)
