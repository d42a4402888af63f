"""Whether paired scores fell by more than chance, over many metrics and slices at once."""

import math
from collections.abc import Sequence

import numpy as np

from ragstage.stats.inputs import Floats, Ints

_MOST_TO_ENUMERATE = 12
_ROUNDING = 1e-9


def group_totals(differences: Floats, groups: Ints | None) -> Floats:
    """The independent units of the test. Those that did not move say nothing, and are left out."""
    totals = differences if groups is None else np.bincount(groups, differences).astype(np.float64)
    return totals[np.abs(totals) > _ROUNDING]


def chance_of_drop(totals: Floats) -> float:
    """The one-sided mid-p value of a sign-flip test: on 0/1 scores with no groups, McNemar's.

    If nothing changed, each unit was as likely to move the other way. Ties count half.
    """
    sizes, observed = np.abs(totals), float(totals.sum())
    if abs(observed) <= _ROUNDING:
        return 0.5
    if observed > 0:
        return 1 - chance_of_drop(-totals)
    if (totals < 0).all():
        return 0.5 ** (len(totals) + 1)
    if np.ptp(sizes) <= _ROUNDING:
        return _binomial_mid_p(int((totals > 0).sum()), len(totals))
    if len(totals) <= _MOST_TO_ENUMERATE:
        signs = (np.arange(2 ** len(totals))[:, None] >> np.arange(len(totals)) & 1) * 2 - 1
        gaps = signs @ sizes - observed
        return float(((gaps < -_ROUNDING).mean() + (gaps <= _ROUNDING).mean()) / 2)
    return _saddlepoint_tail(sizes / sizes.max(), -observed / sizes.max())


def level_for_each(tests: Sequence[Floats], alpha: float) -> float:
    """Bonferroni's level for these tests' totals, counting only tests that can cause a false alarm.

    Tests on the very same totals count once, and one with too few moves ever to reach the level does not
    count (Tarone). Neither depends on which way the units moved.
    """
    distinct = {totals.round(9).tobytes(): len(totals) for totals in tests}
    smallest = 0.5 ** (np.array(list(distinct.values()), dtype=np.float64) + 1)
    counted = next(k for k in range(1, len(distinct) + 2) if (smallest <= alpha / k).sum() <= k)
    return alpha / counted


def _binomial_mid_p(rises: int, moves: int) -> float:
    from scipy.special import bdtr

    return float(bdtr(rises, moves, 0.5) + bdtr(rises - 1, moves, 0.5)) / 2


def _saddlepoint_tail(sizes: Floats, reach: float) -> float:
    """The chance that the sizes, with random signs, add up to more than `reach` (Lugannani and Rice)."""
    tilt = 0.0
    for _ in range(100):  # Newton's method; the function is concave, so it never overshoots
        pulls = np.tanh(tilt * sizes)
        spread = float((sizes * sizes * (1 - pulls * pulls)).sum())
        step = (reach - float(sizes @ pulls)) / spread
        tilt += step
        if step < 1e-10 * tilt:
            break
    exponent = tilt * reach - float((np.logaddexp(tilt * sizes, -tilt * sizes) - math.log(2)).sum())
    signed_root, standardized = math.sqrt(2 * max(exponent, 0)), tilt * math.sqrt(spread)
    if signed_root > 1e-3:
        signed_root += math.log(standardized / signed_root) / signed_root
    return max(math.erfc(signed_root / math.sqrt(2)) / 2, 0.5 ** (len(sizes) + 1))
