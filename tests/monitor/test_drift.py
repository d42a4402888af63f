import importlib.util
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from ragstage.monitor.drift import DriftTest, Sums, _signed_root_deviance, reference_period
from ragstage.monitor.sums import interval_of_sums
from ragstage.stats import mean_interval

_spec = importlib.util.spec_from_file_location("drift", Path(__file__).parents[2] / "benchmarks" / "drift.py")
_spec.loader.exec_module(simulation := importlib.util.module_from_spec(_spec))


def hourly(rates, each=10, seed=0):
    counts = np.full(len(rates), float(each))
    totals = np.random.default_rng(seed).binomial(each, rates).astype(float)
    return Sums(np.arange(len(rates)), counts, totals, totals)


def shifts(sums, direction="down"):
    return DriftTest(sums, reference_period(sums, 7), bounded=True).shifts(direction)


def test_the_targets_hold_in_a_short_simulation():
    assert simulation.false_alarms(simulation.TARGET, 20, seed=5).mean() <= 1
    assert np.mean(simulation.delays(simulation.TARGET, 300, seed=6)[:, 0] <= 48) >= 0.9


def test_each_episode_is_one_shift_with_its_beginning_and_its_end():
    rates = np.full(60 * 24, 0.85)
    rates[300:500] = rates[1000:] = 0.55
    first, second = shifts(hourly(rates))
    assert abs(first.began - 300) <= 4 and first.raised < 324 and 500 < first.ended <= 530
    assert abs(second.began - 1000) <= 4 and second.ended is None
    assert shifts(hourly(rates), "up") == []


def test_no_look_uses_what_came_after_it():
    rates = np.r_[np.full(400, 0.85), np.full(300, 0.65)]
    sums = hourly(rates)
    (whole,) = shifts(sums)
    assert shifts(Sums(*(column[: whole.raised + 1] for column in sums))) == [whole]
    assert shifts(Sums(*(column[: whole.raised] for column in sums))) == []


def test_a_rate_that_was_nought_alerts_on_many_events_and_not_on_one():
    sums = hourly(np.zeros(400))
    sums.totals[300] = 1
    assert shifts(sums, "up") == []
    assert len(shifts(hourly(np.r_[np.zeros(300), np.full(100, 0.1)]), "up")) == 1


def test_the_reference_leaves_out_stray_traces_and_waits_for_enough():
    hours, ones = np.r_[0, 2400 : 2400 + 8 * 24], np.ones(8 * 24 + 1)
    assert reference_period(Sums(hours, ones, ones, ones), 7) == slice(1, 1 + 7 * 24)
    assert reference_period(Sums(hours, ones, ones, ones), 1) == slice(1, 1 + 5 * 24)
    assert reference_period(Sums(hours, ones, ones, ones), 8) is None


def test_the_score_is_the_g_test():
    g = stats.chi2_contingency([[140, 60], [1190, 210]], correction=False, lambda_="log-likelihood").statistic
    assert _signed_root_deviance(np.array([0.7]), 200, 0.85, 1400)[0] == pytest.approx(-np.sqrt(g))


@pytest.mark.parametrize("size", [1, 2, 3, 5, 30, 1000])
def test_intervals_from_sums_agree_with_those_from_values(size):
    chance = np.random.default_rng(size)
    for values, tolerance in ((chance.random(size) < 0.8, 0.002), (chance.beta(4, 1, size), 0.3 / size)):
        ours, theirs = (
            interval_of_sums(size, values.sum(), (values**2).sum(), (0, 1)),
            mean_interval(values * 1.0),
        )
        assert (ours.low, ours.high) == pytest.approx((theirs.low, theirs.high), abs=tolerance + 0.002)
    if size > 1:
        values = chance.normal(5, 2, size)
        ours = interval_of_sums(size, values.sum(), (values**2).sum(), (-np.inf, np.inf))
        assert ours.high - ours.mean == pytest.approx(
            stats.t.ppf(0.975, size - 1) * stats.sem(values), rel=1e-4
        )
