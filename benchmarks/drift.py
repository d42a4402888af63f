"""False alarms and delay of the drift test, on seeded simulated traffic.

    python benchmarks/drift.py [--years 200] [--trials 2000]

Every untagged signal is simulated and handed to the product's own test, which looks once an hour.
"""

import argparse
from dataclasses import dataclass

import numpy as np

from ragstage.monitor.drift import DriftTest, Sums, reference_period
from ragstage.monitor.signals import SIGNALS

REFERENCE_DAYS = 7
LEVELS = {
    "context_precision": 0.70,
    "empty_retrieval_rate": 0.03,
    "top_score": 0.80,
    "faithfulness": 0.85,
    "hallucination_rate": 0.15,
    "answer_relevance": 0.85,
    "refusal_rate": 0.08,
    "latency": 0.0,  # its logarithm, as the product tests it
    "error_rate": 0.02,
    "feedback": 0.80,
}
SPREADS = {"top_score": 0.1, "latency": 0.5, "feedback": 0.4}


@dataclass(frozen=True)
class Traffic:
    name: str
    a_day: int = 200
    wander: float = 0.02
    """Of a rate and of the top score. Latency wanders five times as much, as a share of itself."""
    memory: float = 0.0
    """How much of a day's wander is left the next day."""
    weekend: float = 0.0
    swing: float = 0.0
    """Within a day, of the signal; traffic then also rises and falls."""
    gaps: bool = False
    looks_an_hour: int = 1


TARGET = Traffic("200 a day, wander 0.02 (the design point)")
OTHERS = [
    Traffic("no wander", wander=0),
    Traffic("wander 0.03", wander=0.03),
    Traffic("wander 0.05", wander=0.05),
    Traffic("50 a day", a_day=50),
    Traffic("2,000 a day", a_day=2000),
    Traffic("2,000 a day, wander 0.03", a_day=2000, wander=0.03),
    Traffic("office hours, and one day in ten silent", gaps=True),
    Traffic("weekends 0.04 worse", weekend=0.04),
    Traffic("2,000 a day, a daily swing of 0.05", a_day=2000, swing=0.05),
    Traffic("wander that lingers (0.7 of it a day later)", memory=0.7),
    Traffic("a look every 5 minutes", looks_an_hour=12),
]


def arrivals(chance, traffic, days):
    hours = np.arange(days * 24 * traffic.looks_an_hour) / traffic.looks_an_hour
    share = 1 + 0.8 * np.sin(2 * np.pi * hours / 24) * bool(traffic.swing)
    if traffic.gaps:
        day = (hours // 24).astype(int)
        share = 3.0 * (hours % 24 >= 9) * (hours % 24 < 17) * (day % 7 < 5) * (chance.random(days) > 0.1)[day]
    counts = chance.poisson(share * traffic.a_day / 24 / traffic.looks_an_hour)
    return hours[counts > 0], counts[counts > 0]


def simulated(chance, traffic, signal, hours, counts, change=0.0):
    """`change` is added to each hour's true mean. Bounded values are 0 or 1, which is the hardest case."""
    day = (hours // 24).astype(int)
    wander = chance.standard_normal(day[-1] + 1)
    for at in range(1, len(wander) if traffic.memory else 0):
        wander[at] = traffic.memory * wander[at - 1] + np.sqrt(1 - traffic.memory**2) * wander[at]
    worse = traffic.weekend * (day % 7 >= 5) + traffic.swing * np.sin(2 * np.pi * hours / 24)
    moved = traffic.wander * wander[day] + worse * (1 if SIGNALS[signal].worse == "up" else -1)
    means = LEVELS[signal] + moved * (5 if signal == "latency" else 1) + change
    if SIGNALS[signal].bounded:
        totals = squares = chance.binomial(counts, np.clip(means, 0, 1)).astype(float)
    else:
        values = np.repeat(means, counts) + SPREADS[signal] * chance.standard_normal(counts.sum())
        if signal == "latency":  # one request in a hundred times out
            values[chance.random(len(values)) < 0.01] = np.log(30)
        totals, squares = (np.add.reduceat(part, counts.cumsum() - counts) for part in (values, values**2))
    return Sums(hours, counts.astype(float), totals, squares)


def shifts_of(sums, signal):
    reference = reference_period(sums, REFERENCE_DAYS)
    return DriftTest(sums, reference, bounded=SIGNALS[signal].bounded).shifts(SIGNALS[signal].worse)


def false_alarms(traffic, years, seed=1):
    """For each simulated year, over all signals."""
    chance, found = np.random.default_rng(seed), []
    for _ in range(years):
        hours, counts = arrivals(chance, traffic, REFERENCE_DAYS + 365)
        found.append(sum(len(shifts_of(simulated(chance, traffic, s, hours, counts), s)) for s in SIGNALS))
    return np.array(found)


def delays(traffic, trials, signal="faithfulness", change=-0.15, latest_day=30, seed=2):
    """Hours from a change to the end of the hour that raised it, and the error in when it is said to begin.

    The change comes at any hour with traffic, up to `latest_day` days after the reference period.
    """
    chance, found = np.random.default_rng(seed), []
    for _ in range(trials):
        hours, counts = arrivals(chance, traffic, 3 * REFERENCE_DAYS + latest_day + 8)
        first = reference_period(Sums(hours, counts.astype(float), counts, counts), REFERENCE_DAYS).stop
        start = chance.choice(hours[first:][hours[first:] <= hours[first] + 24 * latest_day])
        sums = simulated(chance, traffic, signal, hours, counts, change * (hours >= start))
        after = [shift for shift in shifts_of(sums, signal) if hours[shift.raised] >= start]
        step = 1 / traffic.looks_an_hour
        found.append(
            (hours[after[0].raised] + step - start, abs(hours[after[0].began] - start))
            if after
            else (1e9, 1e9)
        )
    return np.array(found)


def detection(found):
    medians = [f"{hours:.0f} h" if hours < 1e8 else "-" for hours in np.median(found, axis=0)]
    return f"{np.mean(found[:, 0] <= 48):.1%} | {' | '.join(medians)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--years", type=int, default=200)
    parser.add_argument("--trials", type=int, default=2000)
    arguments = parser.parse_args()
    columns = "Flagged in 2 days | Median delay | Median error in its start"
    print(f"| Traffic | False alarms a year | {columns} |\n|---|---|---|---|---|")
    for traffic in (TARGET, *OTHERS):
        fewer = 1 if traffic is TARGET else 4 if traffic.looks_an_hour > 1 else 2
        alarms = false_alarms(traffic, max(arguments.years // fewer, 2))
        margin = 1.96 * alarms.std(ddof=1) / np.sqrt(len(alarms))
        found = detection(delays(traffic, arguments.trials // fewer))
        print(f"| {traffic.name} | {alarms.mean():.2f} ± {margin:.2f} | {found} |", flush=True)
    print(f"\n| Change, at the design point | {columns} |\n|---|---|---|---|")
    for name, signal, change, latest_day in (
        ("0.85 to 0.70, as soon as the reference ends", "faithfulness", -0.15, 0),
        ("0.85 to 0.75", "faithfulness", -0.10, 30),
        ("0.85 to 0.40", "faithfulness", -0.45, 30),
        ("empty retrievals from 3% to 15%", "empty_retrieval_rate", 0.12, 30),
        ("top score from 0.80 to 0.70", "top_score", -0.10, 30),
        ("latency up by half", "latency", np.log(1.5), 30),
        ("latency doubled", "latency", np.log(2), 30),
    ):
        print(
            f"| {name} | {detection(delays(TARGET, arguments.trials, signal, change, latest_day))} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
