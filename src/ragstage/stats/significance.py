"""Whether paired scores fell by more than chance, over many metrics and slices at once."""

import math
from collections.abc import Sequence

import numpy as np

from ragstage.stats.inputs import Floats, Ints

_MOST_TO_COUNT = 300
"""With more units that moved, the normal approximation serves; it errs towards passing."""
_GRID = 20_000
_ROUNDING = 1e-9


def group_totals(differences: Floats, groups: Ints | None) -> Floats:
    """The independent units of the test. Those that did not move say nothing, and are left out."""
    totals = differences if groups is None else np.bincount(groups, differences).astype(np.float64)
    return totals[np.abs(totals) > _ROUNDING]


def chance_of_drop(totals: Floats) -> float:
    """The one-sided mid-p value of a sign-flip test: on 0/1 scores with no groups, McNemar's.

    If nothing changed, each unit was as likely to move the other way. Ties count half.
    """
    if not len(totals):
        return 0.5
    if len(totals) > _MOST_TO_COUNT:
        return math.erfc(-totals.sum() / math.sqrt(2 * (totals @ totals))) / 2
    sizes = np.abs(totals)
    steps = np.maximum(np.rint(sizes * _GRID / sizes.sum()), 1).astype(np.int64)
    steps //= np.gcd.reduce(steps)
    # The chance of each sum of the rises, up to the one that was seen.
    chances = np.zeros(steps[totals > 0].sum() + 1)
    chances[0] = 0.5 ** len(steps)
    for step in steps.tolist():
        chances[step:] += chances[:-step].copy()
    return float(chances[:-1].sum() + chances[-1] / 2)


def level_for_each(tests: Sequence[Floats], alpha: float) -> float:
    """Bonferroni's level for these tests' totals, counting only tests that can cause a false alarm.

    Tests on the very same totals count once, and one with too few moves ever to reach the level does not
    count (Tarone). Neither depends on which way the units moved.
    """
    distinct = {totals.round(9).tobytes(): len(totals) for totals in tests}
    smallest = 0.5 ** (np.array(list(distinct.values()), dtype=np.float64) + 1)
    counted = next(k for k in range(1, len(distinct) + 2) if (smallest <= alpha / k).sum() <= k)
    return alpha / counted
