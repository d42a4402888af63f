"""Agreement between raters, with intervals.

Ratings are levels counted from 0, with MISSING where there is none. Each statistic is a function of a sum
over cases, so its interval is a Bayesian bootstrap of that sum over groups. As for means, each end allows for
one imagined case: without it, a sample that happens to hold no disagreement would claim certainty.
"""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from ragstage.stats.inputs import Floats, Groups, Ints, group_numbers
from ragstage.stats.intervals import UNSEEN_WEIGHT, typical_size
from ragstage.stats.posterior import TAIL, Interval, interval_within

MISSING = -1
_DRAWS = 2000
_FEW_UNITS = 2.2
"""With n units, a bootstrap is narrower than a t interval by about this many parts in n."""
_WEIGHTS_AT_ONCE = 2_000_000

Statistic = Callable[[Floats], Floats]
"""Takes rows of summed features, and returns the statistic of each row."""


class UndefinedError(ValueError):
    """The statistic has no value on these ratings. The message says why."""


def confusion_matrix(first: Ints, second: Ints, levels: int) -> Ints:
    return np.bincount(first * levels + second, minlength=levels**2).reshape(levels, levels)


def cohen_kappa(
    people: Ints, judge: Ints, levels: int, *, quadratic: bool = False, groups: Groups | None = None
) -> Interval:
    _check_two_classes(people)
    cells = np.eye(levels**2)
    ends = np.array([0, levels - 1])
    return _bootstrap(
        cells[people * levels + judge],
        lambda sums: _kappa(sums, levels, quadratic),
        groups,
        worst=cells[ends * levels + ends[::-1]],
        best=cells[ends * levels + ends],
    )


def kappa_change(
    people: Ints,
    before: Ints,
    after: Ints,
    levels: int,
    *,
    quadratic: bool = False,
    groups: Groups | None = None,
) -> Interval:
    """The kappa of `after` minus that of `before`, against the same labels."""
    _check_two_classes(people)
    cells, size = np.eye(levels**2), levels**2
    ends = np.array([0, levels - 1])
    right, wrong = cells[ends * levels + ends], cells[ends * levels + ends[::-1]]
    return _bootstrap(
        np.hstack([cells[people * levels + before], cells[people * levels + after]]),
        lambda sums: _kappa(sums[:, size:], levels, quadratic) - _kappa(sums[:, :size], levels, quadratic),
        groups,
        worst=np.hstack([right, wrong]),
        best=np.hstack([wrong, right]),
        reach=2,
    )


def shares_agreeing(ratings: Ints, levels: int) -> Floats:
    """For each case, the share of its pairs of raters who gave the same level. Each case needs a pair."""
    return _share_agreeing(_counts(ratings, levels))


def fleiss_kappa(ratings: Ints, levels: int, *, groups: Groups | None = None) -> Interval:
    """Fleiss's kappa. All cases count equally. Each row of `ratings` is a case rated twice or more."""

    def features(counts: Floats) -> Floats:
        return np.column_stack([_share_agreeing(counts), counts / counts.sum(axis=1, keepdims=True)])

    def kappa(sums: Floats) -> Floats:
        means = sums / sums[:, 1:].sum(axis=1, keepdims=True)
        chance = (means[:, 1:] ** 2).sum(axis=1)
        return np.asarray((means[:, 0] - chance) / (1 - chance))

    return _among_raters(ratings, levels, features, kappa, groups)


def krippendorff_alpha(
    ratings: Ints,
    levels: int,
    *,
    metric: Literal["nominal", "ordinal"] = "nominal",
    groups: Groups | None = None,
) -> Interval:
    """Krippendorff's alpha. Each row of `ratings` is a case rated twice or more."""

    def coincidences(counts: Floats) -> Floats:
        pairs = counts[:, :, None] * (counts[:, None, :] - np.eye(levels))
        return np.asarray(pairs.reshape(len(counts), -1) / (counts.sum(axis=1, keepdims=True) - 1))

    def alpha(sums: Floats) -> Floats:
        observed = sums.reshape(-1, levels, levels)
        totals = observed.sum(axis=2)
        middles = totals.cumsum(axis=1) - totals / 2
        ranks_apart = (middles[:, :, None] - middles[:, None, :]) ** 2
        distance = ranks_apart if metric == "ordinal" else 1 - np.eye(levels)
        expected = (totals[:, :, None] * totals[:, None, :] * distance).sum(axis=(1, 2))
        return np.asarray(1 - (totals.sum(axis=1) - 1) * (observed * distance).sum(axis=(1, 2)) / expected)

    return _among_raters(ratings, levels, coincidences, alpha, groups)


def consensus(ratings: Ints, levels: int) -> Ints:
    """Each case's median level. Between two levels it is the one nearer to the mean, or else the lower.

    On a scale of two levels that is the majority, and a tied vote fails. Leaving ties out would drop the
    hard cases, and so flatter the judge.
    """
    counts = _counts(ratings, levels)
    raters, below = counts.sum(axis=1), counts.cumsum(axis=1)
    lower, upper = (below >= raters[:, None] / 2).argmax(axis=1), (below > raters[:, None] / 2).argmax(axis=1)
    median = (lower + upper) / 2
    level = np.where(counts @ np.arange(levels) > median * raters, np.ceil(median), np.floor(median))
    return np.asarray(level, dtype=np.intp)


def _counts(ratings: Ints, levels: int) -> Floats:
    return np.column_stack([(ratings == level).sum(axis=1) for level in range(levels)]).astype(np.float64)


def _share_agreeing(counts: Floats) -> Floats:
    raters = counts.sum(axis=1)
    return np.asarray((counts * (counts - 1)).sum(axis=1) / (raters * (raters - 1)))


def _check_two_classes(labels: Ints) -> None:
    if not labels.size:
        raise UndefinedError("there is no case to compare")
    if labels.min() == labels.max():
        raise UndefinedError("the labels are all of one class, so agreement cannot be told from chance")


def _kappa(sums: Floats, levels: int, quadratic: bool) -> Floats:
    table, steps = sums.reshape(-1, levels, levels), np.arange(levels)
    distance = (steps[:, None] - steps) ** 2 if quadratic else 1 - np.eye(levels)
    expected = ((table.sum(axis=2) @ distance) * table.sum(axis=1)).sum(axis=1) / sums.sum(axis=1)
    return np.asarray(1 - (table * distance).sum(axis=(1, 2)) / expected)


def _among_raters(
    ratings: Ints, levels: int, features: Statistic, statistic: Statistic, groups: Groups | None
) -> Interval:
    _check_two_classes(ratings[ratings != MISSING])
    counts = _counts(ratings, levels)
    raters, ends = float(np.median(counts.sum(axis=1))), np.eye(levels)[[0, -1]]
    split = ends.sum(axis=0, keepdims=True) * raters / 2
    return _bootstrap(
        features(counts), statistic, groups, worst=features(split), best=features(ends * raters)
    )


def _bootstrap(
    features: Floats,
    statistic: Statistic,
    groups: Groups | None,
    *,
    worst: Floats,
    best: Floats,
    reach: float = 1,
) -> Interval:
    numbers = group_numbers(groups, len(features))
    imagined_cases = 1.0
    if numbers is not None:
        # A whole group at the far end of the scale would leave the interval saying next to nothing.
        imagined_cases = math.sqrt(typical_size(np.bincount(numbers)))
        features = np.column_stack([np.bincount(numbers, column) for column in features.T])
    # Equal units share one gamma weight, which also makes the result independent of the order of cases.
    units, repeats = np.unique(features, axis=0, return_counts=True)
    random = np.random.default_rng(0)
    batches = np.array_split(np.arange(_DRAWS), min(_DRAWS, 1 + _DRAWS * len(units) // _WEIGHTS_AT_ONCE))
    sums = np.vstack([random.gamma(repeats, size=(len(batch), len(units))) @ units for batch in batches])

    value = float(statistic(features.sum(axis=0, keepdims=True))[0])

    def end(imagined: Floats, share: float) -> float:
        weights = random.gamma(UNSEEN_WEIGHT / len(imagined), size=(_DRAWS, len(imagined)))
        quantile = float(np.quantile(statistic(sums + imagined_cases * weights @ imagined), share))
        return value + (quantile - value) * (1 + _FEW_UNITS / len(features))

    return interval_within((min(-reach, value), reach), value, end(worst, TAIL), end(best, 1 - TAIL))
