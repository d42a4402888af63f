import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from ragstage.stats.significance import chance_of_drop, group_totals, levels_for

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "gate_errors.py"))


@pytest.mark.parametrize(("broke", "fixed"), [(24, 4), (3, 0), (5, 5), (2, 9), (1, 1), (400, 350)])
def test_zero_one_scores_give_mcnemars_mid_p(broke, fixed):
    expected = stats.binom.cdf(fixed, broke + fixed, 0.5) - stats.binom.pmf(fixed, broke + fixed, 0.5) / 2
    assert chance_of_drop(np.array([-1.0] * broke + [1.0] * fixed)) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("size", [6, 12])
def test_graded_scores_agree_with_the_exact_permutation_test(size):
    draw = np.random.default_rng(size)
    for _ in range(5):
        totals = draw.normal(-0.4, 1, size)
        exact = stats.permutation_test(
            [totals], np.sum, permutation_type="samples", alternative="less", n_resamples=np.inf
        )
        assert chance_of_drop(totals) == pytest.approx(exact.pvalue - 0.5 ** (size + 1), rel=0.05)


def test_one_huge_difference_among_small_ones_is_not_significant():
    assert chance_of_drop(np.array([-1000.0, *np.linspace(-1, 1, 40)])) == pytest.approx(0.25, abs=0.1)


def test_a_group_moves_as_one():
    assert chance_of_drop(group_totals(-np.ones(40), np.arange(40) // 20)) == 0.125


def test_repeated_and_powerless_tests_cost_no_power():
    one, other = -np.ones(30), np.ones(30)
    assert levels_for([[one, other]], [0.04]) == [0.02]
    assert levels_for([[one, one, np.ones(2), np.array([])]], [0.04]) == [0.04]


def test_a_family_that_cannot_raise_an_alarm_gives_up_its_share():
    one, other = -np.ones(30), np.ones(30)
    assert levels_for([[one], [other, 2 * other]], [0.02, 0.02]) == [0.02, 0.01]
    assert levels_for([[one], [one, np.ones(2)]], [0.02, 0.02])[0] == 0.04


@pytest.mark.parametrize("name", SIMULATION["NOISE"])
def test_noise_seldom_fails_the_gate(name):
    """At a true rate of 5%, 60 trials give more than 7 alarms once in 100."""
    assert sum(SIMULATION["simulate"](*SIMULATION["NOISE"][name], trials=60, checked=1)) <= 7


@pytest.mark.parametrize("name", SIMULATION["DROPS"])
def test_a_real_drop_is_caught(name):
    assert sum(SIMULATION["simulate"](*SIMULATION["DROPS"][name], trials=40, checked=1)) >= 36
