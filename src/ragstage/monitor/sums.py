"""A 95% interval for a mean where only the count, the sum and the sum of squares were kept."""

import math

from ragstage.stats.inputs import Bounds
from ragstage.stats.intervals import UNSEEN_WEIGHT
from ragstage.stats.posterior import TAIL, Interval, beta_quantile, interval_within, student_quantile


def interval_of_sums(count: int, total: float, squares: float, bounds: Bounds) -> Interval:
    """Returns the interval of `mean_interval` if `bounds` are 0 and 1, and Student's otherwise."""
    mean = total / count
    if bounds == (0, 1):
        mirrored = count - total, count - 2 * total + squares
        return interval_within(
            bounds, mean, _lower_end(count, total, squares), 1 - _lower_end(count, *mirrored)
        )
    if count == 1:
        return interval_within(bounds, mean, mean - (abs(mean) or 1), mean + (abs(mean) or 1))
    margin = student_quantile(count - 1) * math.sqrt(max(squares / count - mean**2, 0) / (count - 1))
    return interval_within(bounds, mean, mean - margin, mean + margin)


def _lower_end(count: int, total: float, squares: float) -> float:
    """Returns the lower end of a beta distribution with the bootstrap's mean and variance, and an added 0."""
    weight = count + UNSEEN_WEIGHT
    mean = total / weight
    if mean < 1e-6:
        return 0.0
    variance = max(squares / weight - mean**2, 1e-12) / (weight + 1)
    size = mean * (1 - mean) / variance - 1
    return beta_quantile(mean * size, (1 - mean) * size, TAIL)
