"""The Bayesian bootstrap in closed form, from which all the intervals are computed."""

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


@lru_cache(maxsize=16_384)  # small slices of a run ask for the same few, over and over
def beta_quantile(a: float, b: float, share: float) -> float:
    """Returns a quantile of the beta distribution, to a thousandth of a standard deviation.

    It sums the density of the logit, which is smooth.
    SciPy has this, and would add a quarter to the size of the install.
    """
    spread = math.sqrt(1 / a + 1 / a**2 + 1 / b + 1 / b**2)
    logit = math.log(a / b) + spread * _STANDARD_GRID
    log_density = a * logit - (a + b) * np.logaddexp(0, logit)
    density = np.exp(log_density - log_density.max())
    below = density.cumsum() - density / 2
    # The logistic function, in a form that does not overflow where `a` is tiny.
    return math.exp(-np.logaddexp(0, -np.interp(share * density.sum(), below, logit)))


@lru_cache(maxsize=1024)
def student_quantile(df: float) -> float:
    """Half the width of a 95% t interval, in standard errors: t² / (df + t²) is a beta variable."""
    share = beta_quantile(0.5, df / 2, 1 - 2 * TAIL)
    return math.sqrt(df * share / (1 - share))


def lower_margin(influences: Floats, weights: Floats, units: float) -> float:
    """How far the estimate falls, at its TAIL quantile, when units get random Dirichlet weights.

    A unit's influence is how much it moves the estimate. The influences are replaced by a two-valued
    distribution with the same variance and skew. Its Dirichlet mean is a beta variable, so nothing is drawn.
    """
    scale = float(np.abs(influences).max())
    if scale == 0:
        return 0.0
    scaled = influences / scale
    squares = weights * scaled * scaled
    variance = units * float(squares.sum())
    skew = units**2 * float((squares * scaled).sum()) / math.pow(variance, 1.5)
    gap = math.hypot(skew, 2)
    upper_share = (gap - skew) / (2 * gap)
    quantile = beta_quantile(units * upper_share, units * (1 - upper_share), TAIL)
    return scale * math.sqrt(variance) * gap * (upper_share - quantile)
