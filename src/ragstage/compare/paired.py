"""Whether one metric changed between two runs: the test behind `compare` and the gate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from ragstage.compare.records import Change
from ragstage.stats import FEW_GROUPS, paired_difference
from ragstage.stats.inputs import Bounds, Floats, Ints
from ragstage.stats.significance import (
    chance_of_drop,
    chance_of_drop_by_case,
    design_effect,
    group_totals,
    levels_for,
)

_ALPHAS = 0.02, 0.022, 0.005
"""False alarms allowed to the headline metric, to the other metrics together, and to all tags together.

They stay short of 5%, as a mid-p test can overshoot its level.
"""
_LEAST_COLLAPSE = 0.15
"""Of a metric's scale."""
_MOST_LOST, _SEVERAL_GROUPS = 2 / 3, 3.5
_BEYOND_DOUBT = 0.001
_NEGLIGIBLE = 0.001
"""Of a metric's scale. A model's scores differ by this much between processors, all in one direction."""


@dataclass(frozen=True)
class Paired:
    """One metric's scores on the cases that both runs scored."""

    metric: str
    before: Floats
    after: Floats
    groups: Ints | None
    bounds: Bounds
    headline: bool = False
    whole: "Paired | None" = None
    """For the cases of one tag, the same metric on all cases."""
    direction: int = 1
    """-1 if lower is better."""

    @cached_property
    def units(self) -> Ints | None:
        """The groups, if the run has enough of them to be tested as wholes. None tests case by case."""
        if self.whole:
            return None if self.whole.units is None else self.groups
        return None if self.groups is None or _are_few(self.groups) else self.groups

    @cached_property
    def case_gains(self) -> Floats:
        """Below 0 is worse."""
        return (self.after - self.before) * self.direction

    @cached_property
    def gains(self) -> Floats:
        """Of each unit that moved."""
        return group_totals(self.case_gains, self.units)

    @property
    def scale(self) -> float:
        low, high = self.bounds
        return high - low if math.isfinite(high - low) else float(np.abs(self.before).mean()) or 1.0


class ChangeVerdict(NamedTuple):
    verdict: Literal["worse", "better", "unclear", "same"]
    p_worse: float
    """The chance of such a drop if nothing had changed."""
    units: Ints | None
    """The groups that the test took as wholes, or None if it went case by case."""


def _are_few(groups: Ints) -> bool:
    """Stray cases beside a few large groups do not make many groups."""
    sizes = np.sort(np.unique(groups, return_counts=True)[1])
    return len(sizes) < FEW_GROUPS or bool(sizes[-5:].sum() >= 0.8 * len(groups))


def levels_of(tests: Sequence[Paired]) -> list[float]:
    """The level of each test, such that all of them together raise at most 5% of false alarms."""
    families = [2 if paired.whole else 0 if paired.headline else 1 for paired in tests]
    gains = [[p.gains for p, f in zip(tests, families, strict=True) if f == family] for family in range(3)]
    levels = levels_for(gains, _ALPHAS)
    # A metric that moved exactly as the headline did is the same test, and must get the same verdict.
    return [
        levels[0 if family == 1 and any(np.array_equal(paired.gains, g) for g in gains[0]) else family]
        for paired, family in zip(tests, families, strict=True)
    ]


def change_of(paired: Paired, level: float) -> Change:
    """The interval takes the same units as the test, so that the two speak of the same thing."""
    verdict, p_worse, units = verdict_of(paired, level)
    difference = paired_difference(paired.before, paired.after, groups=units, bounds=paired.bounds)
    means = float(paired.before.mean()), float(paired.after.mean())
    return Change(
        len(paired.before), *means, difference.mean, difference.low, difference.high, verdict, p_worse, level
    )


def verdict_of(paired: Paired, level: float) -> ChangeVerdict:
    p_worse, units = chance_of_drop(paired.gains), paired.units
    if min(p_worse, 1 - p_worse) > level:
        by_case = _chance_of_collapse(paired)
        if min(by_case, 1 - by_case) <= min(level, _BEYOND_DOUBT):
            p_worse, units = by_case, None
    if abs(paired.case_gains.mean()) > _NEGLIGIBLE * paired.scale and min(p_worse, 1 - p_worse) <= level:
        return ChangeVerdict("worse" if p_worse < 0.5 else "better", p_worse, units)
    return ChangeVerdict("unclear" if len(group_totals(paired.case_gains, None)) else "same", p_worse, units)


def _chance_of_collapse(paired: Paired) -> float:
    """The test by case, for a collapse or a recovery from one. For any other change it is 0.5.

    A collapse within a few groups can never be significant as groups. So its cases are tested, allowing for
    the shared noise that shows in the groups that moved the other way, and in those outside the tag.
    """
    if paired.units is None or not _is_collapse(paired):
        return 0.5
    whole = paired.whole or paired
    assert whole.units is not None
    totals = np.bincount(whole.units, whole.case_gains)
    bystanders = totals * paired.case_gains.sum() < 0
    bystanders[np.setdiff1d(whole.units, paired.units)] = True
    rows = bystanders[whole.units]
    # Squared, because the few groups that moved can understate it badly.
    inflation = design_effect(whole.case_gains[rows], whole.units[rows]) ** 2
    return chance_of_drop_by_case(paired.case_gains, inflation)


def _is_collapse(paired: Paired) -> bool:
    """A large change that takes most of the score or, in the headline metric, spans several groups."""
    change = abs(float(paired.case_gains.mean()))
    if change < _LEAST_COLLAPSE * paired.scale:
        return False
    worst = paired.bounds[paired.direction < 0]
    worst = worst if math.isfinite(worst) else 0
    at_stake = max(abs(scores.mean() - worst) for scores in (paired.before, paired.after))
    spread_over = paired.gains.sum() ** 2 / (paired.gains @ paired.gains)
    return bool(change > _MOST_LOST * at_stake or (paired.headline and spread_over >= _SEVERAL_GROUPS))
