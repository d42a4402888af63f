"""How often `corrected_mean` holds the true mean, and its width beside that of the labels alone.

Usage: python benchmarks/corrected_mean.py [--draws N]
"""

import argparse

import numpy as np
from scipy import stats

from ragstage.stats import corrected_mean, mean_interval

CASES = 1000
LABELS = (30, 50, 100, 300)
RATES = (0.5, 0.7, 0.8, 0.9, 0.95)
JUDGES = {
    "useless": (0.5, 0.5),
    "passes nearly all": (0.98, 0.05),
    "harsh": (0.6, 0.95),
    "lenient": (0.99, 0.6),
    "fair": (0.8, 0.8),
    "good": (0.95, 0.9),
    "very good": (0.98, 0.98),
}
"""Sensitivity and specificity."""


def binary(rate, sensitivity, specificity):
    def draw(rng):
        human = rng.random(CASES) < rate
        return rng.random(CASES) < np.where(human, sensitivity, 1 - specificity), human, None

    return rate, (0, 1), draw


def probabilities(rate):
    def draw(rng):
        human = rng.random(CASES) < rate
        return np.where(human, rng.beta(3, 0.5, CASES), rng.beta(1, 2, CASES)), human, None

    return rate, (0, 1), draw


def graded(noise, missed=0.0):
    """The judge is lenient, and does not notice the share of answers that people score 0."""

    def draw(rng):
        quality = rng.beta(5, 2, CASES)
        judge = (quality + rng.normal(0.1, noise, CASES)).clip(0, 1)
        return judge, quality * (rng.random(CASES) >= missed), None

    return 5 / 7 * (1 - missed), (0, 1), draw


def rubric():
    shares = (0.04, 0.06, 0.15, 0.3, 0.45)

    def draw(rng):
        human = rng.choice(5, CASES, p=shares) + 1
        return (human + rng.choice([-1, 0, 1], CASES, p=[0.1, 0.6, 0.3])).clip(1, 5), human, None

    return np.dot(shares, range(1, 6)), (1, 5), draw


def clustered(rate, count):
    """Both the true rate and the judge's errors vary by group."""

    def draw(rng):
        groups = rng.integers(count, size=CASES)
        human = rng.random(CASES) < rng.beta(rate, 1 - rate, count)[groups]
        return human ^ (rng.random(CASES) < rng.beta(0.1, 0.9, count)[groups]), human, groups

    return rate, (0, 1), draw


OTHERS = {
    "0/1 labels, a graded judge, rate 0.7": probabilities(0.7),
    "0/1 labels, a graded judge, rate 0.95": probabilities(0.95),
    "graded, a close judge": graded(0.05),
    "graded, a noisy judge": graded(0.3),
    "graded, the judge misses 5% zeros": graded(0.05, 0.05),
    "graded, the judge misses 10% zeros": graded(0.05, 0.1),
    "1-5 rubric": rubric(),
    "50 groups, rate 0.6": clustered(0.6, 50),
    "50 groups, rate 0.9": clustered(0.9, 50),
}


def revealed(population, labels, draws):
    """Yields the corrected interval, the revealed labels and their groups. Cases come in random order."""
    _, bounds, draw = population
    rng = np.random.default_rng(labels)
    for _ in range(draws):
        judge, human, groups = draw(rng)
        shown = np.where(np.arange(CASES) < labels, human, np.nan)
        found = corrected_mean(judge, shown, groups=groups, bounds=bounds)
        yield found, human[:labels], None if groups is None else groups[:labels]


def simulate(population, labels, draws):
    """Coverage, and the mean width over that of `mean_interval` on the labels alone."""
    truth, bounds, _ = population
    covered = width = width_alone = 0
    for found, human, groups in revealed(population, labels, draws):
        alone = mean_interval(human, groups=groups, bounds=bounds)
        covered += found.low <= truth <= found.high
        width += found.high - found.low
        width_alone += alone.high - alone.low
    return covered / draws, width / width_alone


def width_over_wilson(draws):
    width = wilson_width = 0
    for found, human, _ in revealed(binary(0.7, 0.95, 0.9), 50, draws):
        wilson = stats.binomtest(int(human.sum()), 50).proportion_ci(method="wilson")
        width += found.high - found.low
        wilson_width += wilson.high - wilson.low
    return width / wilson_width


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000)
    draws = parser.parse_args().draws
    rows = {
        f"0/1, {name} judge {judge}": [binary(rate, *judge) for rate in RATES]
        for name, judge in JUDGES.items()
    } | {name: [population] for name, population in OTHERS.items()}
    print_row("Lowest coverage (width / labels alone)", *(f"{labels} labels" for labels in LABELS))
    print_row(*["---"] * (len(LABELS) + 1))
    for name, populations in rows.items():
        found = [np.array([simulate(one, labels, draws) for one in populations]) for labels in LABELS]
        print_row(name, *(f"{cell[:, 0].min():.1%} ({cell[:, 1].mean():.2f})" for cell in found))
    covered, width = simulate(binary(0.7, 0.95, 0.9), 50, draws)
    print(
        f"\n50 labels, the good judge, rate 0.7: coverage {covered:.1%}; width {width:.3f} of "
        f"the labels alone, and {width_over_wilson(draws):.3f} of Wilson's."
    )


if __name__ == "__main__":
    main()
