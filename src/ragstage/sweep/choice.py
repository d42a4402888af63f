"""The statistics of a sweep, as pure functions: which cases choose, which settings go on, and at what cost.

Scores here are turned so that higher is better.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ragstage.records.base import digest
from ragstage.records.case import Case
from ragstage.stats.inputs import Floats

_FEWEST_GROUPS = 6
_SHARE_OF_THE_GRID = 0.16
"""With the judge's calls, of which the cache saves more in a full grid, this comes to a fifth."""
_FEWEST_PASSES, _FEWEST_CASE_RUNS = 5, 360
"""A small grid or test set gets more than its share, since saving there would only cost accuracy."""
_FEWEST_CASES, _FIRST_ROUND_SHARE, _FEWEST_FINALISTS = 6, 0.3, 2


class Split(NamedTuple):
    """Positions in the test set."""

    choosing: list[int]
    """In a shuffled order, so that any first part is a fair sample."""
    held_out: list[int]
    by_group: bool


def split_cases(cases: Sequence[Case]) -> Split:
    """Holds out half, in whole groups unless they are too few or uneven. The split never changes."""
    wanted = len(cases) / 2
    for by_group in (True, False):
        units = defaultdict(list)
        for at, case in enumerate(cases):
            units[(by_group and case.group) or case.question].append(at)
        held: set[int] = set()
        for unit in sorted(units, key=digest):
            if len(held) + len(units[unit]) / 2 <= wanted:
                held.update(units[unit])
        if len(units) >= _FEWEST_GROUPS and abs(len(held) - wanted) <= wanted / 2:
            break
    order = sorted(range(len(cases)), key=lambda at: digest("order", cases[at].id))
    return Split([at for at in order if at not in held], sorted(held), by_group)


def case_runs_allowed(settings: int, split: Split) -> int:
    """How many cases may be run over all settings, the baseline's and the held-out ones included."""
    choosing, held_out = len(split.choosing), len(split.held_out)
    least = max(_FEWEST_PASSES * choosing, _FEWEST_CASE_RUNS, _FEWEST_CASES * settings + choosing)
    share = int(_SHARE_OF_THE_GRID * settings * (choosing + held_out))
    return min(max(share, least + 2 * held_out), settings * choosing + 2 * held_out)


def round_sizes(settings: int, cases: int, allowed: int) -> list[int]:
    """How many cases the remaining settings have run after each round. The number doubles."""
    first = min(int(_FIRST_ROUND_SHARE * allowed / max(settings, 1)), cases // 4)
    sizes = [cases if allowed >= settings * cases and cases <= 30 else max(first, _FEWEST_CASES)]
    while sizes[-1] * 1.5 <= cases:
        sizes.append(2 * sizes[-1])
    return [*sizes[:-1], cases]


def places_left(settings: int, sizes: Sequence[int], allowed: int) -> int:
    """How many settings go on from the round `sizes[0]`, so that each later round gets an equal share."""
    if settings * (sizes[-1] - sizes[0]) <= allowed:
        return settings
    return max(allowed // (len(sizes) - 1) // (sizes[1] - sizes[0]), _FEWEST_FINALISTS)


def smoothed_means(scores: Floats, values: Sequence[Sequence[str]], measures: Sequence[Floats]) -> Floats:
    """Each setting's mean, drawn towards those of similar settings as far as its noise warrants.

    `scores` has a row for each setting and a column for each case. Settings are similar if they share the
    `values` of parameters, or are near in `measures` such as the size of the context. This is the mean of a
    Gaussian process whose scale is fitted, so clear differences stay as they are.
    """
    settings, cases = scores.shape
    means: Floats = scores.mean(axis=1)
    noise = scores - means[:, None] - scores.mean(axis=0) + means.mean()
    variance = (noise**2).sum() / max((settings - 1) * (cases - 1), 1) / cases
    if variance <= 1e-12 * means.var() or not means.var():
        return means
    same = [np.equal.outer(column, column) for column in map(np.array, values)]
    standard = [(one - one.mean()) / one.std() for one in measures if one.std() > 1e-9]
    near = [np.exp(-(np.subtract.outer(one, one) ** 2) / 4) for one in standard]
    similarity = np.sum([*same, *near], axis=0) / len([*same, *near]) + 0.1 * np.eye(settings)
    centring = np.eye(settings) - 1 / settings
    spreads, directions = np.linalg.eigh(centring @ similarity @ centring)
    along = directions.T @ (means - means.mean())
    signal = np.outer(np.geomspace(0.3, 1e4, 40) * variance, spreads.clip(0))
    fitted = signal[(np.log(signal + variance) + along**2 / (signal + variance)).sum(axis=1).argmin()]
    smoothed: Floats = means.mean() + directions @ (along * fitted / (fitted + variance))
    return smoothed


def frontier(costs: Sequence[float], scores: Sequence[float]) -> list[int]:
    """The places of the settings that are better than every cheaper one, from the cheapest."""
    kept, best = [], -math.inf
    for at in sorted(range(len(costs)), key=lambda at: (costs[at], -scores[at])):
        if scores[at] > best + 1e-12:
            kept.append(at)
            best = scores[at]
    return kept
