"""Validates callers' arguments, and converts them to arrays."""

from collections.abc import Collection, Hashable

import numpy as np
from numpy.typing import NDArray

from ragstage.errors import InputError

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Values = Collection[float]
Groups = Collection[Hashable]
Bounds = tuple[float, float]

_ROUNDING = 1e-9


def checked_bounds(bounds: Bounds) -> Bounds:
    try:
        low, high = map(float, bounds)
    except (TypeError, ValueError):
        raise InputError(f"bounds must be two numbers, such as (1, 5), not {bounds!r}.") from None
    if not low < high:
        raise InputError(f"bounds must be the lowest and then the highest possible score, not {bounds!r}.")
    return low, high


def as_floats(values: Collection[float | None], name: str) -> Floats:
    """Converts the values to a flat array, in which None becomes NaN."""
    try:
        array = np.asarray(values if hasattr(values, "__array__") else list(values), dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a list of numbers: {error}.") from None
    if array.ndim != 1:
        raise InputError(f"{name} must be a flat list of numbers, not one of shape {array.shape}.")
    if not len(array):
        raise InputError(f"{name} is empty. A mean needs at least one score.")
    return array


def checked_scores(values: Values, name: str, bounds: Bounds) -> Floats:
    array = as_floats(values, name)
    if not (finite := np.isfinite(array)).all():
        at = finite.argmin()
        raise InputError(f"{name}[{at}] is {array[at]}, not a score. Leave out cases that were not scored.")
    low, high = bounds
    if (outside := (array < low - _ROUNDING) | (array > high + _ROUNDING)).any():
        at = outside.argmax()
        raise InputError(
            f"{name}[{at}] is {array[at]:g}, outside the bounds {low:g} to {high:g}. "
            "Pass the scale of the scores, such as bounds=(1, 5)."
        )
    return array.clip(low, high)


def check_paired(**lengths: int) -> None:
    if len(set(lengths.values())) > 1:
        counts = " and ".join(f"{name} has {length}" for name, length in lengths.items())
        raise InputError(f"Each case needs one entry in each list, but {counts}.")


def group_numbers(groups: Groups | None, cases: int) -> Ints | None:
    """Numbers the groups from 0 without gaps. Returns None if every case is its own group."""
    if groups is None:
        return None
    labels = groups.tolist() if isinstance(groups, np.ndarray) else list(groups)
    check_paired(groups=len(labels), values=cases)
    numbers: dict[Hashable, int] = {}
    try:
        numbered = [numbers.setdefault(label, len(numbers)) for label in labels]
    except TypeError as error:
        raise InputError(f"groups must hold names, numbers or None: {error}.") from None
    if numbers.keys() <= {None}:
        return None
    found = np.array(numbered, dtype=np.intp)
    missing = [number for label, number in numbers.items() if _is_missing(label)]
    if missing:
        alone = np.isin(found, missing)
        found[alone] = len(numbers) + np.arange(alone.sum())
        found = (np.bincount(found) > 0).cumsum()[found] - 1
    return None if found.max(initial=-1) + 1 == cases else found


def _is_missing(label: Hashable) -> bool:
    """None, or a data frame's NaN or NA."""
    return label is None or type(label).__name__ == "NAType" or label != label
