"""How small a change a test set can detect, and how many cases a given change needs."""

import math

from ragstage.errors import InputError

USUAL_NOISE = 0.1
"""The variance of per-case differences when nothing has changed: for 0/1 scores, the share that flips."""


def detectable_change(
    cases: int, *, noise: float = USUAL_NOISE, alpha: float = 0.05, power: float = 0.8
) -> float:
    """The smallest change in a mean on 0 to 1 that a paired two-sided test finds among `cases`.

    `noise` is the share of cases that flip by chance, `alpha` the test's level, and `power` the chance that
    it finds the change.
    """
    if cases < 1:
        raise InputError(f"cases must be 1 or more, not {cases}.")
    from_noise, from_change = _terms(noise, alpha, power)
    return min(1.0, (from_change + math.sqrt(from_change**2 + 4 * cases * from_noise)) / (2 * cases))


def cases_needed(
    change: float, *, noise: float = USUAL_NOISE, alpha: float = 0.05, power: float = 0.8
) -> int:
    """The cases that it takes to find `change`. See `detectable_change` for `noise`, `alpha` and `power`."""
    if not 0 < abs(change) <= 1:
        raise InputError(f"change must be a share of the scale, above 0 and at most 1, not {change}.")
    from_noise, from_change = _terms(noise, alpha, power)
    return math.ceil(from_noise / change**2 + from_change / abs(change) - 1e-9)


def _terms(noise: float, alpha: float, power: float) -> tuple[float, float]:
    from statistics import NormalDist

    if not (0 <= noise <= 1 and 0 < alpha < 1 and 0.5 <= power < 1):
        raise InputError(
            f"noise must be from 0 to 1, alpha between 0 and 1, and power from 0.5 to under 1, "
            f"not {noise}, {alpha} and {power}."
        )
    z = NormalDist().inv_cdf(1 - alpha / 2) + NormalDist().inv_cdf(power)
    # The cases that a change flips add their own share to the variance of the differences.
    return z * z * noise, z * z
