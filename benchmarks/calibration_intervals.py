"""How often the 95% intervals of the agreement and bias statistics hold the true value, in seeded simulation.

python benchmarks/calibration_intervals.py [--trials 500]
"""

import argparse
from itertools import product

import numpy as np

from ragstage.calibration.bias.slopes import slope_within
from ragstage.stats.agreement import UndefinedError, cohen_kappa, fleiss_kappa, krippendorff_alpha

POPULATION = 100_000
SIZES = {"30 cases": (30, 1), "100 cases": (100, 1), "25 groups of 20": (500, 20)}


def ratings(random, cases, group_size, levels, rate, noise):
    """Three raters who see one hidden quality through noise. Groups share quality, noise and a leaning."""
    groups = np.arange(cases) // group_size

    def by_group(*shape):
        return random.normal(size=(groups[-1] + 1, *shape))[groups]

    quality = (by_group() + random.normal(size=cases)) / np.sqrt(2)
    errors = np.exp(by_group(1) / 3) * (random.normal(size=(cases, 3)) + by_group(3) / 2)
    cuts = np.linspace(-1.2, 1.2, levels - 1) if levels > 2 else [{0.5: 0, 0.9: -1.28}[rate]]
    return np.searchsorted(cuts, quality[:, None] + noise * errors), groups


def statistics(given, levels, groups):
    metric = "ordinal" if levels > 2 else "nominal"
    return {
        "Cohen's kappa": lambda: cohen_kappa(
            given[:, 0], given[:, 1], levels, quadratic=levels > 2, groups=groups
        ),
        "Fleiss' kappa": lambda: fleiss_kappa(given, levels, groups=groups),
        "Krippendorff's alpha": lambda: krippendorff_alpha(given, levels, metric=metric, groups=groups),
    }


def agreement_coverage(random, cases, group_size, trials):
    for (levels, rate), noise in product(((2, 0.5), (2, 0.9), (5, None)), (0.15, 0.4, 1.5)):
        everyone, _ = ratings(random, POPULATION, 1, levels, rate, noise)
        truths = {name: statistic().mean for name, statistic in statistics(everyone, levels, None).items()}
        held = {name: [] for name in truths}
        for _ in range(trials):
            given, groups = ratings(random, cases, group_size, levels, rate, noise)
            for name, statistic in statistics(given, levels, groups).items():
                try:
                    found = statistic()
                except UndefinedError:  # it claims nothing
                    continue
                held[name].append(found.low <= truths[name] <= found.high)
        yield from ((name, np.mean(hits)) for name, hits in held.items())


def effect_coverage(random, cases, group_size, trials):
    groups = np.arange(cases) // group_size
    for slope, errors in product((0, 0.05), (0.1, 0.3)):
        held = []
        for _ in range(trials):
            people = (random.random(cases) < 0.7).astype(float)
            # Good answers are longer, so an effect that did not hold the label fixed would be too large.
            length = (
                people + random.uniform(-1, 1, groups[-1] + 1)[groups] / 2 + random.uniform(-0.5, 0.5, cases)
            )
            chance = errors + (1 - 2 * errors) * people + slope * (length - people)
            found = slope_within(length, (random.random(cases) < chance) * 1.0, people, span=1, groups=groups)
            held.append(found.low <= slope <= found.high)
        yield "effect of length", np.mean(held)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=500)
    trials, random = parser.parse_args().trials, np.random.default_rng(0)
    table = {}
    for size, shape in SIZES.items():
        for name, share in (
            *agreement_coverage(random, *shape, trials),
            *effect_coverage(random, *shape, trials),
        ):
            table.setdefault(name, {}).setdefault(size, []).append(share)
    print(f"| Statistic | {' | '.join(SIZES)} |\n|---|{'--:|' * len(SIZES)}")
    for name, by_size in table.items():
        print(f"| {name} | {' | '.join(f'{min(s):.1%} to {max(s):.1%}' for s in by_size.values())} |")


if __name__ == "__main__":
    main()
