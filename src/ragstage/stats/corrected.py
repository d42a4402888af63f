"""The mean that people would give, from a judge's scores on all cases and people's on a random few."""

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
from ragstage.stats.intervals import finite_reach, mean_interval
from ragstage.stats.posterior import Interval, interval_within, lower_margin

UNSEEN_WEIGHT = 0.4


def corrected_mean(
    judge: Values, human: Collection[float | None], *, groups: Groups | None = None, bounds: Bounds = (0, 1)
) -> Interval:
    """`human` is None (or NaN) where a case has no label. The labelled cases must be drawn at random."""
    bounds = checked_bounds(bounds)
    verdicts, given = checked_scores(judge, "judge", bounds), as_floats(human, "human")
    check_paired(judge=len(verdicts), human=len(given))
    labelled = np.flatnonzero(~np.isnan(given))
    if not len(labelled):
        raise InputError("human holds no label. Label a random sample of the cases; 30 or more serve well.")
    labels = checked_scores(np.where(np.isnan(given), given[labelled[0]], given), "human", bounds)[labelled]
    numbers = group_numbers(groups, len(verdicts))
    if len(labelled) == len(verdicts) or verdicts.min() == verdicts.max():
        return mean_interval(labels, groups=None if numbers is None else numbers[labelled], bounds=bounds)
    position = (verdicts - verdicts.mean()) / np.ptp(verdicts)
    worst, best = finite_reach(labels, bounds)
    low = _lower_end(position, labelled, labels, numbers, worst)
    high = -_lower_end(position, labelled, -labels, numbers, -best)
    seen = position[labelled]
    slope = 0.0 if seen.min() == seen.max() else np.cov(seen, labels, bias=True)[0, 1] / seen.var()
    mean = labels.mean() - np.clip(slope, worst - best, best - worst) * seen.mean()
    return interval_within(bounds, mean, low, high)


def _lower_end(position: Floats, labelled: Ints, labels: Floats, groups: Ints | None, worst: float) -> float:
    x = np.append(position[labelled], [position.min(), position.max()])
    y = np.append(labels, [worst, worst])
    weights = np.append(np.ones(len(labels)), [UNSEEN_WEIGHT] * 2)
    count = weights.sum()
    x_mean, y_mean = weights @ x / count, weights @ y / count
    x_spread = weights @ (x - x_mean) ** 2
    slope = weights @ ((x - x_mean) * (y - y_mean)) / x_spread
    centre = y_mean - slope * x_mean
    errors = (y - centre - slope * x) * (1 / count - x_mean * (x - x_mean) / x_spread)
    pulls = slope * position / len(position)
    pulls[labelled] += errors[:-2]
    if groups is not None:
        pulls = np.bincount(groups, pulls).astype(np.float64)
    return float(
        centre
        - lower_margin(np.append(pulls, errors[-2:]), np.append(np.ones(len(pulls)), weights[-2:]), count)
    )
