"""A sequential test for a shift in a mean, on hourly sums.

At each look, windows of several lengths that end there are compared with a reference period, and the
strongest counts: a window-limited likelihood ratio test for a change point. The variance of a window's mean
has three parts: sampling, the wander of the true mean from day to day, and its swing within a day. The
threshold allows for all the looks; benchmarks/drift.py measures its false alarms and its delay.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from ragstage.stats.inputs import Floats, Ints

WINDOWS = np.array([1, 2, 4, 8, 12, 24, 36, 48, 96, 168])
"""In hours."""
THRESHOLDS = np.array([6.0, 6.0, 5.5, 5.2, 5.0, 4.6, 4.3, 3.55, 4.1, 4.1])
"""In standard deviations. A year holds more short windows than long ones, and their tails are heavier."""
FEWEST_IN_WINDOW = 20
FEWEST_IN_DAY = 5
FEWEST_IN_REFERENCE = 100

_DAY = 24
_MORE_IF_UNBOUNDED = 0.7
"""Nothing is known of the tails of such a signal."""
_USUAL_WANDER = 0.02
"""The least that is assumed of a mean from 0 to 1."""
_MOST_USUAL_WANDER, _USUAL_UNBOUNDED_WANDER = 0.1, 0.15
"""As shares of the standard deviation of one value."""
_WEIGHT_OF_USUAL = 2.0
_DAYS_OF_WANDER = 90
_LARGEST_STEP = 6
_BACK_WITHIN = 0.25

Direction = Literal["down", "up", "either"]


class Sums(NamedTuple):
    """The count, sum and sum of squares for each hour that has values, in order."""

    hours: Ints | Floats
    counts: Floats
    totals: Floats
    squares: Floats


class MeanShift(NamedTuple):
    """A shift in the mean. Its times are indexes into the hours."""

    began: int
    raised: int
    ended: int | None
    """The first hour at which the past day was back to normal."""


def reference_period(sums: Sums, days: int) -> slice | None:
    """Returns the first `days` with traffic, or more if it was light. None until a later day begins."""
    day = _day_numbers(sums.hours)
    counts = np.bincount(day, sums.counts)
    busy = counts >= FEWEST_IN_DAY
    enough = np.flatnonzero((busy.cumsum() >= days) & ((counts * busy).cumsum() >= FEWEST_IN_REFERENCE))
    if not enough.size or enough[0] == day[-1]:
        return None
    return slice(int(np.searchsorted(day, busy.argmax())), int(np.searchsorted(day, enough[0], "right")))


class DriftTest:
    """Tests one signal. `bounded` values lie from 0 to 1. No look uses what came after it."""

    def __init__(self, sums: Sums, reference: slice, *, bounded: bool) -> None:
        self._sums, self._reference, self._bounded = sums, reference, bounded
        self._day = _day_numbers(sums.hours)
        self._counts, self._totals = _running(sums.counts), _running(sums.totals)
        self._day_counts = np.bincount(self._day, sums.counts).astype(np.float64)
        self._day_means = np.bincount(self._day, sums.totals) / self._day_counts

        size, total, squares = (float(column[reference].sum()) for column in sums[1:])
        self.mean = total / size
        if bounded:  # half an imagined case at each bound, since a reference can have missed a rare event
            size, total, squares = size + 1, total + 0.5, squares + 0.5
        self._centre = total / size
        self._variance = max(squares / size - self._centre**2, (1e-3 * self._centre) ** 2, 1e-18)
        self._wander = self._wander_by_day()
        self._swing = self._swing_within_days()

    def scores(self, starts: Ints, looks: Ints) -> Floats:
        """How far the mean from each start through its look is from the reference, in standard deviations."""
        size = self._counts[looks + 1] - self._counts[starts]
        mean = (self._totals[looks + 1] - self._totals[starts]) / size
        wander = self._wander[self._day[looks]]
        in_window = self._variance_of_mean(starts, looks, wander)
        ends = np.array([self._reference.start]), np.array([self._reference.stop - 1])
        in_reference = self._variance_of_mean(*ends, wander)
        if self._bounded:  # a rate's tail is skewed, so it is tested as a count with the same variance
            unit = self._centre * (1 - self._centre)
            score = _signed_root_deviance(mean, unit / in_window, self._centre, unit / in_reference)
        else:
            score = (mean - self.mean) / np.sqrt(in_window + in_reference)
        return np.where(size >= FEWEST_IN_WINDOW, score, 0.0)

    def shifts(self, direction: Direction, tests: int = 1) -> list[MeanShift]:
        """Finds the shifts. `tests` is the number of series that share one allowance of false alarms."""
        hours, first = self._sums.hours, self._reference.stop
        threshold = np.sqrt(THRESHOLDS**2 + 2 * math.log(tests * (2 if direction == "either" else 1)))
        threshold += 0 if self._bounded else _MORE_IF_UNBOUNDED
        looks = np.arange(first, len(hours))[:, None]
        starts = np.maximum(np.searchsorted(hours, hours[looks] - WINDOWS, "right"), first)
        scores = self.scores(starts, looks)
        strength = np.abs(scores) if direction == "either" else scores if direction == "up" else -scores
        rows, columns = np.nonzero(strength >= threshold)
        crossed, since, signs = rows + first, starts[rows, columns], np.sign(scores[rows, columns])

        shifts: list[MeanShift] = []
        calm_from = first
        while (fresh := np.flatnonzero(since >= calm_from)).size:
            raised, sign = int(crossed[fresh[0]]), float(signs[fresh[0]])
            began = self._change_point(calm_from, raised, sign)
            shifts.append(MeanShift(began, raised, ended := self._recovery(began, raised)))
            if ended is None:
                break
            calm_from = ended
        return shifts

    def _change_point(self, earliest: int, look: int, sign: float) -> int:
        """The start that best explains the values up to the look."""
        hours = self._sums.hours
        starts = np.arange(
            max(earliest, int(np.searchsorted(hours, hours[look] - 2 * WINDOWS[-1]))), look + 1
        )
        size = self._counts[look + 1] - self._counts[starts]
        excess = self._totals[look + 1] - self._totals[starts] - size * self.mean
        return int(starts[np.argmax(sign * excess / np.sqrt(size + FEWEST_IN_WINDOW))])

    def _recovery(self, began: int, raised: int) -> int | None:
        """The first look whose past day, of a hundred values or more, has come most of the way back."""
        hours, looks = self._sums.hours, np.arange(raised + 1, len(self._sums.hours))
        enough = np.searchsorted(self._counts, self._counts[looks + 1] - FEWEST_IN_REFERENCE, "right") - 1
        starts = np.minimum(np.searchsorted(hours, hours[looks] - _DAY, "right"), enough)
        moved = self._mean_of(np.array([began]), np.array([raised]))[0] - self.mean
        back = (self._mean_of(np.maximum(starts, 0), looks) - self.mean) / moved < _BACK_WITHIN
        back &= (starts > raised) & (np.sign(moved) * self.scores(np.maximum(starts, 0), looks) < 1)
        return int(looks[back.argmax()]) if back.any() else None

    def _mean_of(self, starts: Ints, looks: Ints) -> Floats:
        return (self._totals[looks + 1] - self._totals[starts]) / (
            self._counts[looks + 1] - self._counts[starts]
        )

    def _variance_of_mean(self, starts: Ints, looks: Ints, wander: Floats) -> Floats:
        size = self._counts[looks + 1] - self._counts[starts]
        first, last = self._day[starts], self._day[looks]
        by_day, squared = _running(self._day_counts), _running(self._day_counts**2)
        head, tail = by_day[first + 1] - self._counts[starts], self._counts[looks + 1] - by_day[last]
        shares = (head**2 + tail**2 + squared[last] - squared[first + 1]) / size**2
        # Users' days need not begin at midnight in UTC, so no 24 hours count as two.
        days = np.ceil((self._sums.hours[looks] - self._sums.hours[starts] + 1) / _DAY)
        of_wander = np.where(first == last, 1.0, np.maximum(shares, 1 / days))
        reference_days = self._day[self._reference.stop - 1] - self._day[self._reference.start] + 1
        hours_a_day = (self._reference.stop - self._reference.start) / reference_days
        of_swing = np.maximum(1 - (looks + 1 - starts) / hours_a_day, 0)
        variance: Floats = self._variance / size + wander * of_wander + self._swing * of_swing
        return variance

    def _wander_by_day(self) -> Floats:
        """The variance of the true daily mean, as known on each day.

        It is read from the steps between days, so a lasting shift adds only one of them. Seven days tell
        little, so the estimate is never below a usual value, and improves as days pass.
        """
        usual = _USUAL_UNBOUNDED_WANDER**2 * self._variance
        if self._bounded:
            usual = min(_USUAL_WANDER**2, _MOST_USUAL_WANDER**2 * self._centre * (1 - self._centre))
        first, last = self._day[self._reference.start], self._day[self._reference.stop - 1]
        sampling = self._variance * (1 / self._day_counts[1:] + 1 / self._day_counts[:-1]) / 2
        weights = (usual / (usual + sampling)) ** 2
        steps = np.diff(self._day_means) ** 2 / 2
        typical = max(float(steps[first:last].mean()) if last > first else 0.0, usual)
        steps[last:] = np.minimum(steps[last:], _LARGEST_STEP * np.maximum(typical, usual + sampling[last:]))

        # The last two days may hold the very shift that is looked for.
        known = np.maximum(np.arange(len(self._day_counts)) - 3, last)
        since = np.maximum(known - _DAYS_OF_WANDER, first)
        weight, excess = _running(weights), _running(weights * (steps - sampling))
        evidence = _WEIGHT_OF_USUAL + weight[known] - weight[since]
        estimate = (_WEIGHT_OF_USUAL * usual + excess[known] - excess[since]) / evidence
        wander: Floats = np.maximum(estimate, usual)
        return wander

    def _swing_within_days(self) -> float:
        """The variance of the true hourly mean around its day's, in the reference period."""
        day, counts = self._day[self._reference], self._sums.counts[self._reference]
        between = (counts * (self._sums.totals[self._reference] / counts - self._day_means[day]) ** 2).sum()
        by_chance = self._variance * (len(day) - (day[-1] - day[0] + 1))
        return max(float((between - by_chance) / counts.sum()), 0.0)


def _day_numbers(hours: Ints | Floats) -> Ints:
    """Numbers the days from 0, leaving out those that have no values."""
    return np.concatenate(([0], np.diff(hours // _DAY) > 0)).cumsum()


def _running(values: Floats) -> Floats:
    return np.concatenate(([0.0], values.cumsum()))


def _signed_root_deviance(rate: Floats, size: Floats, other_rate: float, other_size: Floats) -> Floats:
    """The likelihood ratio test of two binomial rates, as a normal score."""
    rate = np.clip(rate, 1e-12, 1 - 1e-12)
    pooled = (rate * size + other_rate * other_size) / (size + other_size)

    def divergence(observed: Floats | float) -> Floats:
        return observed * np.log(observed / pooled) + (1 - observed) * np.log((1 - observed) / (1 - pooled))

    deviance = 2 * (size * divergence(rate) + other_size * divergence(other_rate))
    score: Floats = np.sign(rate - other_rate) * np.sqrt(np.maximum(deviance, 0))
    return score
