"""The Bayesian bootstrap in closed form: what all the intervals are read from."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ragstage.stats.inputs import Bounds, Floats

TAIL = 0.025

_STANDARD_GRID = np.linspace(-12, 12, 4001)


@dataclass(frozen=True, slots=True)
class Interval:
    """A mean with its 95% interval."""

    mean: float
    low: float
    high: float


def interval_within(bounds: Bounds, mean: float, low: float, high: float) -> Interval:
    mean = min(max(mean, bounds[0]), bounds[1])
    return Interval(
        float(mean), float(max(min(low, mean), bounds[0])), float(min(max(high, mean), bounds[1]))
    )


def beta_quantile(a: float, b: float, share: float) -> float:
    """Right to a thousandth of a standard deviation, by summing the density of the logit, which is smooth.

    SciPy has this, and would add a quarter to the size of the install.
    """
    spread = math.sqrt(1 / a + 1 / a**2 + 1 / b + 1 / b**2)
    logit = math.log(a / b) + spread * _STANDARD_GRID
    log_density = a * logit - (a + b) * np.logaddexp(0, logit)
    density = np.exp(log_density - log_density.max())
    below = density.cumsum() - density / 2
    return 1 / (1 + math.exp(-np.interp(share * density.sum(), below, logit)))


@lru_cache(maxsize=1024)
def student_quantile(freedom: float) -> float:
    """Half the width of a 95% t interval, in standard errors: t² / (freedom + t²) is a beta variable."""
    share = beta_quantile(0.5, freedom / 2, 1 - 2 * TAIL)
    return math.sqrt(freedom * share / (1 - share))


def lower_margin(pulls: Floats, weights: Floats, units: float) -> float:
    """How far the estimate falls, at its TAIL quantile, when units get random Dirichlet weights.

    A unit's pull is how much it moves the estimate. The pulls are replaced by the two-valued distribution
    with the same variance and skew, whose Dirichlet mean is exactly a beta variable. So nothing is drawn.
    """
    scale = float(np.abs(pulls).max())
    if scale == 0:
        return 0.0
    scaled = pulls / scale
    squares = weights * scaled * scaled
    variance = units * float(squares.sum())
    skew = units**2 * float((squares * scaled).sum()) / math.pow(variance, 1.5)
    gap = math.hypot(skew, 2)
    upper_share = (gap - skew) / (2 * gap)
    quantile = beta_quantile(units * upper_share, units * (1 - upper_share), TAIL)
    return scale * math.sqrt(variance) * gap * (upper_share - quantile)
