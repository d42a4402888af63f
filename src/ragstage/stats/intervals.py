"""95% intervals for a mean and for a paired difference.

Each end is a Bayesian bootstrap quantile of the data plus one imagined case at the bound on that side. That
case stands for the rare loss (or gain) that a sample of this size can have missed. Grouped cases count
for less than one case each, by as much as the cases of a group are seen to move together.
"""

import math
from functools import lru_cache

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
from ragstage.stats.posterior import Interval, interval_within, lower_margin, student_quantile

FEW_GROUPS = 20
"""Fewer groups than this cannot show how much noise the cases of a group share."""

UNSEEN_WEIGHT = 0.8
"""The weight of the imagined case. At 1, the interval on 0/1 data is Clopper-Pearson's, which over-covers."""

_ROUNDING = 1e-9
_MOST_CACHED_SCORES = 32

_PRIOR_CASES = 0.2
"""How many of the most extreme cases are assumed to move with their whole group, whatever the data show."""


def mean_interval(values: Values, *, groups: Groups | None = None, bounds: Bounds = (0, 1)) -> Interval:
    """The mean of `values` within `bounds`. Cases that share one of the `groups` need not be independent."""
    bounds = checked_bounds(bounds)
    scores = checked_scores(values, "values", bounds)
    return _interval(scores, group_numbers(groups, len(scores)), bounds)


def paired_difference(
    before: Values, after: Values, *, groups: Groups | None = None, bounds: Bounds = (0, 1)
) -> Interval:
    """The mean of `after` minus `before`, for the same cases in the same order.

    `groups` and `bounds` are as for `mean_interval`.
    """
    low, high = bounds = checked_bounds(bounds)
    old, new = checked_scores(before, "before", bounds), checked_scores(after, "after", bounds)
    check_paired(before=len(old), after=len(new))
    change, widest = new - old, high - low
    if math.isinf(widest) and not change.any():  # no change gives no scale, so take that of the scores
        widest = float(np.abs(old).max()) or 1.0
    return _interval(change, group_numbers(groups, len(old)), (-widest, widest))


def finite_reach(scores: Floats, bounds: Bounds) -> Bounds:
    """Returns finite bounds. An infinite one becomes the scores' extreme, extended by their range."""
    least, most = float(scores.min()), float(scores.max())
    spread = most - least or abs(most) or 1.0
    low, high = bounds
    return low if math.isfinite(low) else least - spread, high if math.isfinite(high) else most + spread


def typical_size(sizes: Floats | Ints) -> float:
    """The size of the group that a case is in, on average."""
    return float((sizes * sizes).sum() / sizes.sum())


def case_weight(scores: Floats, groups: Ints | None) -> float:
    """Returns the weight of each case: the effective sample size divided by the real one.

    That is one over the design effect, times a squared ratio of t quantiles because few groups measure the
    design effect poorly. The cases of a group are together worth at least one case.
    """
    if groups is None:
        return 1.0
    cases, sizes = len(scores), np.bincount(groups)
    size = typical_size(sizes)
    if sizes.max() in (1, cases) or np.ptp(scores) == 0:
        return 1 / size
    deviations = scores - scores.mean()
    deviations /= np.abs(deviations).max()
    # A large group draws the mean to itself and so hides its own deviation: scale that back up.
    shared = (np.bincount(groups, deviations) ** 2 / (1 - sizes / cases)).sum()
    alone = (deviations @ deviations) / (1 - 1 / cases)
    design_effect = max(1.0, (shared + _PRIOR_CASES * size) / (alone + _PRIOR_CASES))
    penalty = (student_quantile(max(cases / size - 1, 1)) / student_quantile(cases - 1)) ** 2
    return 1 / min(float(design_effect * penalty), size)


def _interval(scores: Floats, groups: Ints | None, bounds: Bounds) -> Interval:
    if groups is None and len(scores) <= _MOST_CACHED_SCORES:
        return _small_interval(scores.tobytes(), bounds)
    return _computed_interval(scores, groups, bounds)


@lru_cache(maxsize=4096)
def _small_interval(scores: bytes, bounds: Bounds) -> Interval:
    """Where a run has many small tags, most of them have the same scores as another."""
    return _computed_interval(np.frombuffer(scores), None, bounds)


def _computed_interval(scores: Floats, groups: Ints | None, bounds: Bounds) -> Interval:
    mean = math.fsum(scores.tolist()) / len(scores)
    worst, best = finite_reach(scores, bounds)
    if np.ptp(scores) <= _ROUNDING * (best - worst):  # a rounding error shows nothing of the spread
        scores = np.full(len(scores), mean)
    weight = case_weight(scores, groups)
    low, high = _lower_end(scores, weight, worst), -_lower_end(-scores, weight, -best)
    return interval_within(bounds, mean, low, high)


def _lower_end(scores: Floats, weight: float, worst: float) -> float:
    if np.ptp(scores):
        # The imagined unit stands for 1 / weight cases: one at the bound, and the rest as low as any seen.
        worst += (1 - weight) * (scores.min() - worst)
    weights, scores = np.append(np.full(len(scores), weight), UNSEEN_WEIGHT), np.append(scores, worst)
    units = float(weights.sum())
    centre = (weights * scores).sum() / units
    return float(centre - lower_margin((scores - centre) / units, weights, units))
