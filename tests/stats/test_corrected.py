import runpy
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ragstage.errors import InputError
from ragstage.stats import corrected_mean, mean_interval

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "corrected_mean.py"))
DRAWS = 300
SCORE = st.floats(0, 1) | st.sampled_from([0.0, 1.0])


@pytest.mark.parametrize("judge", ["useless", "lenient", "good"])
@pytest.mark.parametrize("rate", [0.5, 0.95])
def test_coverage_from_30_labels(judge, rate):
    population = SIMULATION["binary"](rate, *SIMULATION["JUDGES"][judge])
    assert SIMULATION["simulate"](population, 30, DRAWS)[0] >= 0.93


@pytest.mark.parametrize("name", SIMULATION["OTHERS"])
def test_coverage_of_graded_and_grouped_scores(name):
    assert SIMULATION["simulate"](SIMULATION["OTHERS"][name], 50, DRAWS)[0] >= 0.93


def test_a_good_judge_halves_the_labelling():
    assert SIMULATION["width_over_wilson"](DRAWS) <= 0.7


def test_mean_is_stratified_by_the_verdict():
    judge = [1] * 80 + [0] * 20
    human = [1, 1, 1, 0] + [None] * 76 + [1, 0, 0, 0, 0] + [None] * 15
    assert corrected_mean(judge, human).mean == pytest.approx(0.8 * 3 / 4 + 0.2 * 1 / 5)


def test_a_verdict_without_labels_is_not_trusted():
    found = corrected_mean([1] * 700 + [0] * 300, [1] * 100 + [None] * 900)
    assert found.low < 0.7


def test_labels_alone_decide_where_the_judge_adds_nothing():
    assert corrected_mean([1, 1, 1, 1], [1, 0, None, 1]) == mean_interval([1, 0, 1])
    assert corrected_mean([0, 1, 1], [1, 0, 1]) == mean_interval([1, 0, 1])


@given(SCORE, st.lists(st.tuples(SCORE, SCORE | st.none(), st.sampled_from([None, "a", "b"])), max_size=20))
def test_interval_is_sound_on_any_scale(label, cases):
    judge, human, groups = zip((0.5, label, "a"), *cases, strict=True)
    found = corrected_mean(judge, human, groups=groups)
    assert 0 <= found.low <= found.mean <= found.high <= 1
    assert found.low < found.high
    doubled = corrected_mean(
        [2 * score for score in judge], [score and 2 * score for score in human], groups=groups, bounds=(0, 2)
    )
    assert (doubled.low, doubled.high) == pytest.approx((2 * found.low, 2 * found.high))


@pytest.mark.parametrize(
    ("judge", "human", "message"),
    [
        ([1, 0], [None, None], "no label"),
        ([1, 0], [1], "judge has 2 and human has 1"),
        ([1, 0, 1], [None, 1, 3], r"human\[2\] is 3"),
        ([1, None], [1, 1], r"judge\[1\] is nan"),
        ([], [], "empty"),
    ],
)
def test_bad_input_is_named(judge, human, message):
    with pytest.raises(InputError, match=message):
        corrected_mean(judge, human)
