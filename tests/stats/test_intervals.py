import math
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ragstage.errors import InputError
from ragstage.stats import mean_interval, paired_difference
from ragstage.stats.inputs import group_numbers
from ragstage.stats.intervals import UNSEEN_WEIGHT
from ragstage.stats.posterior import beta_quantile, student_quantile

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "intervals.py"))
DRAWS = 400
SCORES = st.lists(st.floats(0, 1) | st.sampled_from([0.0, 1.0]), min_size=1, max_size=30)


def ends(interval):
    return interval.mean, interval.low, interval.high


@pytest.mark.parametrize("cases", [20, 21, 25, 30, 37, 50, 100, 1000])
def test_rates_are_covered_and_no_wider_than_clopper_pearson(cases):
    coverage, width = SIMULATION["binary_exactly"](cases)
    assert coverage >= 0.93
    assert width < 1


@pytest.mark.parametrize("name", SIMULATION["INDEPENDENT"])
def test_coverage_of_independent_cases(name):
    assert SIMULATION["simulate"](SIMULATION["INDEPENDENT"][name], 20, DRAWS)[0] >= 0.93


@pytest.mark.parametrize("name", SIMULATION["CLUSTERED"])
def test_twenty_groups_are_covered_near_the_cluster_robust_width(name):
    coverage, width, _ = SIMULATION["simulate"](SIMULATION["CLUSTERED"][name], 20, DRAWS)
    assert coverage >= 0.91
    assert width <= 1.52


def test_a_small_gain_over_twenty_conversations_is_seen():
    gains = np.zeros(200)
    gains[:160:10], gains[[161, 171, 181]] = 1, -1
    found = paired_difference(gains < 0, gains > 0, groups=np.arange(200) // 10)
    assert 0.01 < found.low < found.mean == 0.065 < found.high < 0.13


def test_graded_scores_get_an_interval_near_the_t_interval():
    values = np.random.default_rng(0).beta(8, 2, 200)
    found = mean_interval(values)
    assert 1 < (found.high - found.low) / (2 * 1.97 * stats.sem(values)) < 1.25


@pytest.mark.parametrize("a", [0.3, 0.8, 3, 40, 1e5])
@pytest.mark.parametrize("b", [0.3, 0.8, 3, 40, 1e5])
def test_beta_quantile_equals_scipy(a, b):
    exact = stats.beta(a, b)
    assert beta_quantile(a, b, 0.025) == pytest.approx(exact.ppf(0.025), abs=exact.std() / 1000)


@pytest.mark.parametrize("freedom", [1, 1.5, 4, 30, 1e7])
def test_student_quantile_equals_scipy(freedom):
    assert student_quantile(freedom) == pytest.approx(stats.t(freedom).ppf(0.975), rel=1e-4)


@pytest.mark.parametrize("shape", [(5, 0.5), (0.3, 0.2), (90, 10)])
def test_ends_match_a_drawn_bayesian_bootstrap(shape):
    rng = np.random.default_rng(1)
    values = rng.beta(*shape, 25)
    weights = rng.dirichlet([1] * 25 + [UNSEEN_WEIGHT], 100_000)
    found = mean_interval(values)
    assert found.low == pytest.approx(np.quantile(weights @ [*values, 0], 0.025), abs=0.003)
    assert found.high == pytest.approx(np.quantile(weights @ [*values, 1], 0.975), abs=0.003)


@given(SCORES, st.randoms(use_true_random=False))
def test_interval_has_width_and_follows_scale_but_not_order(values, random):
    groups = [random.choice([None, "a", "b", 3, ("c", 1)]) for _ in values]
    found = mean_interval(values, groups=groups)
    assert 0 <= found.low <= found.mean <= found.high <= 1
    assert found.high - found.low > 0.01
    flipped = mean_interval([5 - 4 * value for value in values[::-1]], groups=groups[::-1], bounds=(1, 5))
    assert ends(flipped) == pytest.approx(
        [5 - 4 * end for end in (found.mean, found.high, found.low)], abs=1e-6
    )


@given(SCORES)
def test_difference_is_after_minus_before(before):
    after = [value / 2 for value in before]
    found, back = paired_difference(before, after), paired_difference(after, before)
    assert found.mean == pytest.approx(-np.mean(before) / 2)
    assert (found.low, found.high) == pytest.approx((-back.high, -back.low))
    assert -1 <= found.low < found.high <= 1


def test_copies_within_groups_add_no_certainty():
    values = np.random.default_rng(0).random(60) < 0.7
    copied = mean_interval(np.repeat(values, 7), groups=np.repeat(np.arange(60), 7))
    assert ends(copied) == pytest.approx(ends(mean_interval(values)))


@pytest.mark.parametrize(
    "groups", [[None] * 3, [math.nan] * 3, [None, "a", 0], pd.Series([None] * 3, dtype="string")]
)
def test_a_case_without_a_group_stands_alone(groups):
    assert mean_interval([1, 0, 1], groups=groups) == mean_interval([1, 0, 1])


def test_groups_are_numbered_without_gaps():
    assert group_numbers(["a", "a", None, None, "b"], 5).tolist() == [0, 0, 2, 3, 1]


@pytest.mark.parametrize("kind", [tuple, np.array, pd.Series, pl.Series, iter])
def test_any_sequence_serves(kind):
    assert mean_interval(kind([True, False, True])) == mean_interval([1, 0, 1])


def test_mean_has_no_rounding_drift():
    assert mean_interval([0.8] * 20).mean == 0.8


@pytest.mark.parametrize("values", [[0.0], [2.5], [0.4, 0.4], [0.1, 30.0, 0.2], [1e-200, 2e-200], [1e200, 0]])
def test_latency_has_no_upper_bound(values):
    found = mean_interval(values, bounds=(0, math.inf))
    assert 0 <= found.low <= found.mean < found.high < math.inf
    same = paired_difference(values, values, bounds=(0, math.inf))
    assert -math.inf < same.low < 0 < same.high < math.inf


def test_unchanged_latency_has_an_interval_on_its_own_scale():
    milliseconds = [0.002, 0.003] * 20
    assert paired_difference(milliseconds, milliseconds, bounds=(0, math.inf)).high < 0.001


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mean_interval([]), "values is empty"),
        (lambda: mean_interval([1, math.nan]), r"values\[1\] is nan"),
        (lambda: mean_interval([1, None]), r"values\[1\] is nan"),
        (lambda: mean_interval([math.inf], bounds=(0, math.inf)), r"values\[0\] is inf"),
        (lambda: mean_interval([0, 4]), r"values\[1\] is 4, outside the bounds 0 to 1"),
        (lambda: mean_interval(["good"]), "list of numbers"),
        (lambda: mean_interval(0.5), "list of numbers"),
        (lambda: mean_interval([[1, 0]]), "flat list"),
        (lambda: mean_interval([1], bounds=(1, 1)), "lowest and then the highest"),
        (lambda: mean_interval([1], bounds=5), "two numbers"),
        (lambda: mean_interval([1, 0], groups=["a"]), "groups has 1 and values has 2"),
        (lambda: mean_interval([1], groups=[["a"]]), "groups must hold"),
        (lambda: paired_difference([1, 0], [1]), "before has 2 and after has 1"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
