"""The effect of one thing on a score, with another held fixed."""

import math

import numpy as np

from ragstage.stats.agreement import UndefinedError
from ragstage.stats.inputs import Floats, Groups, group_numbers
from ragstage.stats.intervals import UNSEEN_WEIGHT
from ragstage.stats.posterior import Interval, student_quantile

_FEWEST_UNITS = 5


def slope_within(
    cause: Floats, scores: Floats, strata: Floats, *, span: float, groups: Groups | None = None
) -> Interval:
    """The least-squares slope of the scores on the cause, with an intercept for each stratum.

    The variance is a jackknife over groups, plus one imagined score that is off by `span`, the width of the
    scale: scores that happen not to vary do not prove that there is no effect.
    """
    numbers = group_numbers(groups, len(scores))
    numbers = np.arange(len(scores)) if numbers is None else numbers
    if len(np.unique(numbers)) < _FEWEST_UNITS:
        raise UndefinedError(f"it takes {_FEWEST_UNITS} independent cases or more")
    _, stratum, sizes = np.unique(strata, return_inverse=True, return_counts=True)
    x, y = (values - (np.bincount(stratum, values) / sizes)[stratum] for values in (cause, scores))
    spreads, products = np.bincount(numbers, x * x), np.bincount(numbers, x * y)
    spread = spreads.sum()
    if spread - spreads.max() < 1e-9:
        raise UndefinedError("answers that people rated alike do not differ in this")
    slope = products.sum() / spread
    without_each = (products.sum() - products) / (spread - spreads)
    imagined = UNSEEN_WEIGHT * span**2 * np.average(x * x, weights=x * x) / spread**2
    units = spread**2 / (spreads**2).sum()
    margin = student_quantile(max(units - 1, 1)) * math.sqrt(((without_each - slope) ** 2).sum() + imagined)
    return Interval(float(slope), float(slope - margin), float(slope + margin))
