"""Whether paired scores fell by more than chance, over many metrics and slices at once."""

import math
from collections.abc import Sequence

import numpy as np

from ragstage.stats.inputs import Floats, Ints

_MOST_FOR_EXACT_TEST = 300
"""If more units changed, the normal approximation is used. It errs towards passing."""
_GRID = 20_000
_ROUNDING = 1e-9


def group_totals(differences: Floats, groups: Ints | None) -> Floats:
    """Sums the differences by group, and leaves out the groups that did not change."""
    totals = differences if groups is None else np.bincount(groups, differences).astype(np.float64)
    return totals[np.abs(totals) > _ROUNDING]


def chance_of_drop(totals: Floats) -> float:
    """The one-sided mid-p value of a sign-flip test: on 0/1 scores with no groups, McNemar's.

    If nothing changed, each unit was as likely to move the other way. Ties count half.
    """
    if not len(totals):
        return 0.5
    if len(totals) > _MOST_FOR_EXACT_TEST:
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


def chance_of_drop_by_case(differences: Floats, inflation: float) -> float:
    """As `chance_of_drop` on single cases, when shared noise multiplies the variance by `inflation`."""
    moved = group_totals(differences, None)
    if inflation <= 1:
        return chance_of_drop(moved)
    return math.erfc(-moved.sum() / math.sqrt(2 * inflation * (moved @ moved))) / 2


def design_effect(differences: Floats, groups: Ints) -> float:
    """How many times larger the noise is by group than by case: 1 where the cases move on their own."""
    totals = group_totals(differences, groups)
    return float(totals @ totals / (differences @ differences)) if len(totals) else 1.0


def levels_for(families: Sequence[Sequence[Floats]], alphas: Sequence[float]) -> list[float]:
    """Bonferroni's level for each family of tests, given their totals and the family's share of false alarms.

    Only tests that can cause a false alarm count. Tests on the very same totals count once, in the first
    family that has them, and one with too few moves ever to reach the level does not count (Tarone). A family
    in which none counts gives its share to the others. None of this depends on which way the units moved.
    """
    seen, smallest = set[bytes](), []
    for tests in families:
        moves = {key: len(t) for t in tests if len(t) and (key := t.round(9).tobytes()) not in seen}
        seen.update(moves)
        smallest.append(0.5 ** (np.array(list(moves.values()), dtype=np.float64) + 1))
    total = sum(alphas)
    in_use = sum(alpha for alpha, p in zip(alphas, smallest, strict=True) if (p <= total).any()) or total
    shares = [min(alpha / in_use, 1) * total for alpha in alphas]
    return [
        share / next(k for k in range(1, len(p) + 2) if (p <= share / k).sum() <= k)
        for share, p in zip(shares, smallest, strict=True)
    ]
