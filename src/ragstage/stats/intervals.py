"""95% intervals for a mean and for a paired difference.

Each end is a Bayesian bootstrap quantile of the data plus one imagined case at the bound on that side. That
case stands for the rare loss (or gain) that a sample of this size can have missed.
"""

import math

import numpy as np

from ragstage.stats.inputs import (
    Bounds,
    Floats,
    Groups,
    Ints,
    Values,
    check_paired,
    checked_bounds,
    checked_scores,
    group_numbers,
)
from ragstage.stats.posterior import Interval, interval_within, lower_margin

FEW_GROUPS = 50
"""With fewer groups than this, a report should say that its intervals rest on few independent units."""

UNSEEN_WEIGHT = 0.8
"""The weight of the imagined case. At 1, the interval on 0/1 data is Clopper-Pearson's, which over-covers."""


def mean_interval(values: Values, *, groups: Groups | None = None, bounds: Bounds = (0, 1)) -> Interval:
    """The mean of scores that lie within `bounds`. Cases of one group need not be independent."""
    bounds = checked_bounds(bounds)
    scores = checked_scores(values, "values", bounds)
    return _interval(scores, group_numbers(groups, len(scores)), bounds)


def paired_difference(
    before: Values, after: Values, *, groups: Groups | None = None, bounds: Bounds = (0, 1)
) -> Interval:
    """The mean of `after` minus `before`, for the same cases in the same order."""
    low, high = bounds = checked_bounds(bounds)
    old, new = checked_scores(before, "before", bounds), checked_scores(after, "after", bounds)
    check_paired(before=len(old), after=len(new))
    change, widest = new - old, high - low
    if math.isinf(widest) and not change.any():  # no change gives no scale, so take that of the scores
        widest = float(np.abs(old).max()) or 1.0
    return _interval(change, group_numbers(groups, len(old)), (-widest, widest))


def finite_reach(scores: Floats, bounds: Bounds) -> Bounds:
    """Where an unseen case may lie: at the bound or, without one, the scores' own range beyond them."""
    least, most = float(scores.min()), float(scores.max())
    spread = most - least or abs(most) or 1.0
    low, high = bounds
    return low if math.isfinite(low) else least - spread, high if math.isfinite(high) else most + spread


def typical_size(sizes: Floats | Ints) -> float:
    """The size of the group that a case is in, on average. An imagined group is this large."""
    return float((sizes * sizes).sum() / sizes.sum())


def _interval(scores: Floats, groups: Ints | None, bounds: Bounds) -> Interval:
    if groups is None:
        sizes, totals = np.ones(len(scores)), scores
    else:
        sizes, totals = np.bincount(groups).astype(np.float64), np.bincount(groups, scores).astype(np.float64)
    worst, best = finite_reach(scores, bounds)
    low, high = _lower_end(sizes, totals, worst), -_lower_end(sizes, -totals, -best)
    return interval_within(bounds, math.fsum(scores.tolist()) / len(scores), low, high)


def _lower_end(sizes: Floats, totals: Floats, worst: float) -> float:
    unseen_size = typical_size(sizes)
    weights = np.append(np.ones(len(sizes)), UNSEEN_WEIGHT)
    sizes, totals = np.append(sizes, unseen_size), np.append(totals, unseen_size * worst)
    cases, units = (weights * sizes).sum(), float(weights.sum())
    centre = (weights * totals).sum() / cases
    # A large group draws the centre to itself and so hides its own deviation: scale that back up.
    leverage = (1 - 1 / units) / (1 - sizes / cases)
    return float(centre - lower_margin((totals - sizes * centre) / cases * leverage, weights, units))
