import numpy as np
import pytest
from scipy import stats

from ragstage.errors import InputError
from ragstage.stats import cases_needed, detectable_change


@pytest.mark.parametrize("cases", [30, 50, 200, 5000])
@pytest.mark.parametrize("noise", [0, 0.04, 0.1, 0.3])
def test_an_exact_sign_test_finds_that_change_four_times_in_five(cases, noise):
    change = detectable_change(cases, noise=noise)
    shares = [noise / 2 + change, noise / 2, 1 - noise - change]
    broken, fixed, _ = np.random.default_rng(0).multinomial(cases, shares, 4000).T
    power = np.mean(stats.binom.cdf(fixed, broken + fixed, 0.5) <= 0.025)
    assert 0.73 < power < 0.86
    assert cases_needed(-change, noise=noise) == cases


def test_a_stricter_test_needs_more_cases():
    assert cases_needed(0.1) < min(cases_needed(0.1, alpha=0.01), cases_needed(0.1, power=0.9))
    assert detectable_change(1) == 1


@pytest.mark.parametrize(
    "call", [lambda: detectable_change(0), lambda: cases_needed(0), lambda: cases_needed(0.1, power=1)]
)
def test_bad_input_is_refused(call):
    with pytest.raises(InputError):
        call()
