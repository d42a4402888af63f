"""How often `mean_interval` and `paired_difference` hold the true value, and how wide they are.

Usage: python benchmarks/intervals.py [--draws N]
"""

import argparse
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import stats

from ragstage.stats import mean_interval, paired_difference

CASES = (20, 50, 200, 1000)
GROUPS = (20, 50, 200)


@dataclass(frozen=True)
class Population:
    truth: float
    draw: Callable
    """(generator, size) -> the estimator's arguments"""
    estimator: Callable = mean_interval
    bounds: tuple[float, float] = (0, 1)


def scores(truth, draw, bounds=(0, 1)):
    return Population(truth, lambda rng, n: {"values": draw(rng, n)}, bounds=bounds)


def beta(a, b):
    return scores(a / (a + b), lambda rng, n: rng.beta(a, b, n))


def rare_zeros(share):
    return scores(0.9 * (1 - share), lambda rng, n: rng.beta(90, 10, n) * (rng.random(n) >= share))


def scale(*shares):
    return scores(np.dot(shares, range(1, 6)), lambda rng, n: rng.choice(5, n, p=shares) + 1, (1, 5))


def latency(sigma):
    return scores(math.exp(sigma**2 / 2), lambda rng, n: rng.lognormal(0, sigma, n), (0, math.inf))


def flips(broken, fixed):
    def draw(rng, n):
        change = rng.choice([-1, 1, 0], n, p=[broken, fixed, 1 - broken - fixed])
        return {"before": change <= 0, "after": change >= 0}

    return Population(fixed - broken, draw, paired_difference)


def drift(zeroed):
    def draw(rng, n):
        before = rng.beta(8, 2, n)
        after = (0.9 * before + 0.1 * rng.random(n)) * (rng.random(n) >= zeroed)
        return {"before": before, "after": after}

    return Population(0.77 * (1 - zeroed) - 0.8, draw, paired_difference)


SIZES = {
    "5 each": lambda rng, count: np.full(count, 5),
    "10 each": lambda rng, count: np.full(count, 10),
    "unequal": lambda rng, count: np.ceil(rng.lognormal(1.8, 0.8, count)).astype(int),
    "one with a third of all": lambda rng, count: np.append(np.full(count - 1, 4), 2 * count),
}


def grouped(truth, draw_scores, sizes, *, paired=False):
    """`draw_scores` takes a generator and each case's group. If paired, it gives differences."""

    def draw(rng, count):
        groups = np.repeat(np.arange(count), SIZES[sizes](rng, count))
        values = draw_scores(rng, groups) * 1.0
        if paired:
            return {"before": (-values).clip(0, 1), "after": values.clip(0, 1), "groups": groups}
        return {"values": values, "groups": groups}

    return Population(truth, draw, paired_difference if paired else mean_interval)


def by_group(draw, groups, *parameters):
    return draw(*parameters, groups[-1] + 1)[groups]


def rate(mean, correlation):
    """0/1 scores whose rate varies by group."""
    shape = mean * (1 / correlation - 1), (1 - mean) * (1 / correlation - 1)
    return mean, lambda rng, groups: rng.random(len(groups)) < by_group(rng.beta, groups, *shape)


def skewed(rng, groups):
    return (by_group(rng.beta, groups, 5, 0.5) + rng.beta(5, 0.5, len(groups))) / 2


def gains_and_losses(rng, groups):
    return rng.choice([-1, 1, 0], len(groups), p=[0.03, 0.095, 0.875])


def graded_gains(rng, groups):
    return by_group(rng.normal, groups, 0.05, 0.1) + rng.normal(0, 0.15, len(groups))


def rare_lost_groups(rng, groups):
    return rng.beta(9, 1, len(groups)) * (by_group(rng.random, groups) > 0.06)


INDEPENDENT = {
    "mean: skewed, Beta(5, 0.5)": beta(5, 0.5),
    "mean: U-shaped, Beta(0.3, 0.2)": beta(0.3, 0.2),
    "mean: uniform": beta(1, 1),
    "mean: graded, Beta(8, 2)": beta(8, 2),
    "mean: near 0.9, 2% zeros": rare_zeros(0.02),
    "mean: near 0.9, 6% zeros": rare_zeros(0.06),
    "mean: near 0.9, 15% zeros": rare_zeros(0.15),
    "mean: 1-5, mostly 5": scale(0.03, 0.01, 0.02, 0.14, 0.8),
    "mean: 1-5, mostly 3 and 4": scale(0.02, 0.1, 0.38, 0.4, 0.1),
    "mean: latency, log-normal 0.5": latency(0.5),
    "mean: latency, log-normal 1": latency(1),
    "paired: 12% break, 2% fixed": flips(0.12, 0.02),
    "paired: 2% break, none fixed": flips(0.02, 0),
    "paired: 6% break, none fixed": flips(0.06, 0),
    "paired: 25% break, 25% fixed": flips(0.25, 0.25),
    "paired: graded": drift(0),
    "paired: graded, 5% drop to 0": drift(0.05),
}
GROUPED_SCORES = {
    "mean: rate 0.5, correlation 0.1": rate(0.5, 0.1),
    "mean: rate 0.5, correlation 0.9": rate(0.5, 0.9),
    "mean: rate 0.9, correlation 0.5": rate(0.9, 0.5),
    "mean: skewed, correlation 0.5": (5 / 5.5, skewed),
    "paired: 3% break, 9.5% fixed": (0.065, gains_and_losses),
    "paired: 10% break, correlation 0.3": (-0.1, lambda rng, groups: -1 * rate(0.1, 0.3)[1](rng, groups)),
    "paired: graded, correlation 0.3": (0.05, graded_gains),
}


def clustered(kinds, sizes):
    return {
        f"{name}, sizes {size}": grouped(*kind, size, paired=name.startswith("paired"))
        for name, kind in kinds.items()
        for size in sizes
    }


CLUSTERED = clustered(GROUPED_SCORES, ("5 each", "10 each", "unequal"))
HARD = {
    **clustered({"mean: near 0.9, 6% of groups all 0": (0.9 * 0.94, rare_lost_groups)}, ["10 each"]),
    **clustered({"mean: rate 0.98, correlation 0.5": rate(0.98, 0.5)}, ["10 each"]),
    **clustered(dict(list(GROUPED_SCORES.items())[:2]), ["one with a third of all"]),
}
"""Populations in which the cluster-robust interval itself covers far too seldom."""


def cluster_robust(groups, values=None, before=None, after=None):
    """The mean and the half width of the usual t interval with a sandwich variance."""
    values = after - before if values is None else values
    totals, count = np.bincount(groups, values - values.mean()), groups[-1] + 1
    error = math.sqrt(totals @ totals * count / (count - 1)) / len(values)
    return values.mean(), t_quantile(count - 1) * error


@cache
def t_quantile(freedom):
    return stats.t.ppf(0.975, freedom)


def simulate(population, size, draws):
    """The share of intervals that hold the truth, and their mean width over that of a yardstick.

    That is the cluster-robust interval, whose coverage is given too, or without groups one that just covers.
    """
    rng = np.random.default_rng(size)
    samples = [population.draw(rng, size) for _ in range(draws)]
    found = [population.estimator(**sample, bounds=population.bounds) for sample in samples]
    mean, low, high = np.array([(one.mean, one.low, one.high) for one in found]).T
    assert (high > low).all()
    covered = np.mean((low <= population.truth) & (population.truth <= high))
    if "groups" not in samples[0]:
        return covered, np.mean(high - low) / (2 * 1.96 * mean.std())
    centre, margin = np.array([cluster_robust(**sample) for sample in samples]).T
    return (
        covered,
        np.mean(high - low) / (2 * margin.mean()),
        np.mean(abs(centre - population.truth) <= margin),
    )


def binary_exactly(cases):
    """The lowest coverage over rates 0.5 to 0.98, and the greatest width relative to Clopper-Pearson's."""
    right = np.arange(cases + 1)
    low, high = np.array([(one.low, one.high) for one in (mean_interval(right[:-1] < k) for k in right)]).T
    exact_low = np.nan_to_num(stats.beta.ppf(0.025, right, cases - right + 1), nan=0)
    exact_high = np.nan_to_num(stats.beta.ppf(0.975, right + 1, cases - right), nan=1)
    rates = np.linspace(0.5, 0.98, 961)[:, None]
    covered = (stats.binom.pmf(right, cases, rates) * ((low <= rates) & (rates <= high))).sum(axis=1)
    return covered.min(), ((high - low) / (exact_high - exact_low)).max()


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=4000)
    draws = parser.parse_args().draws
    print_row(
        "0/1 scores, computed exactly", "lowest coverage, rates 0.5 to 0.98", "most width / Clopper-Pearson"
    )
    print_row(*["---"] * 3)
    for first, last in ((20, 49), (50, 199), (200, 1000)):
        found = np.array([binary_exactly(n) for n in range(first, last + 1, 1 if last < 200 else 50)])
        print_row(f"{first} to {last:,} cases", f"{found[:, 0].min():.1%}", f"{found[:, 1].max():.3f}")
    for populations, sizes, unit, heading, cell in (
        (INDEPENDENT, CASES, "cases", "Coverage (width / 3.92 true standard errors)", "{:.1%} ({:.2f})"),
        (CLUSTERED, GROUPS, "groups", "Coverage (width / cluster-robust width)", "{:.1%} ({:.2f})"),
        (HARD, GROUPS, "groups", "The same; cluster-robust coverage", "{:.1%} ({:.2f}); {:.0%}"),
    ):
        print()
        print_row(heading, *(f"{size:,} {unit}" for size in sizes))
        print_row(*["---"] * (len(sizes) + 1))
        for name, population in populations.items():
            print_row(name, *(cell.format(*simulate(population, n, draws)) for n in sizes))


if __name__ == "__main__":
    main()
