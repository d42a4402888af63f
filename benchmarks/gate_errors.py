"""How often the gate fails on noise, and how often it catches a real drop, in seeded simulation.

python benchmarks/gate_errors.py [TRIALS]

Most of a gate's time goes into intervals, which do not decide a failure. So the trials call its significance
test on arrays, and the first of each scenario also go through the whole gate, which must agree.
"""

import sys

import numpy as np

from ragstage.records.judgement import Usage
from ragstage.records.run import CaseResult, MetricSummary, Run, Score
from ragstage.stats import mean_interval
from ragstage.stats.significance import level_for_each
from ragstage.workflows.compare import OVERALL_ALPHA, TAG_ALPHA, Paired, verdict_of
from ragstage.workflows.gate.decide import decide
from ragstage.workflows.gate.settings import GateSettings

METRICS = [f"recall@{k}" for k in range(1, 11)]
TAGS = 5
THROUGH_THE_WHOLE_GATE = 100


def as_run(values, group_size=None):
    cases = [
        CaseResult(
            str(at),
            "pass",
            None,
            None,
            {name: Score("scored", value) for name, value in zip(METRICS, row, strict=True)},
            tags=(f"tag{at % TAGS}",),
            group=group_size and str(at // group_size),
        )
        for at, row in enumerate(values.astype(float).tolist())
    ]
    return Run(1, "run", dict.fromkeys(METRICS, MetricSummary(0, 0, 0, len(cases), 0, 0)), {}, Usage(), cases)


def gate_fails(before, after, group_size):
    baseline, run = as_run(before, group_size), as_run(after, group_size)
    return decide(run, GateSettings(), baseline).exit_status != 0


def drop_is_found(before, after, group_size):
    rows = np.arange(len(before))
    before, after = before.astype(float), after.astype(float)
    for slices, alpha in (([rows], OVERALL_ALPHA), ([rows[tag::TAGS] for tag in range(TAGS)], TAG_ALPHA)):
        tests = [
            Paired(name, before[part, at], after[part, at], group_size and part // group_size, (0, 1))
            for part in slices
            for at, name in enumerate(METRICS)
        ]
        gains = [test.gains for test in tests]
        level = level_for_each(gains, alpha)
        fell = (test for test, gain in zip(tests, gains, strict=True) if gain.sum() < 0)
        if any(verdict_of(test, level)[0] == "worse" for test in fell):
            return True
    return False


def noisy(draw, cases):
    """Each case has its own chance on each metric, and the metrics are independent: the hardest case."""
    chances = draw.beta(2, 0.7, (cases, len(METRICS)))
    return [draw.random(chances.shape) < chances for _ in range(2)]


def graded(draw, cases):
    chances = draw.beta(2, 0.7, (cases, len(METRICS)))
    return [draw.binomial(4, chances) / 4 for _ in range(2)]


def clustered(draw, cases):
    """The four cases of a group have most of their luck in common."""
    shared = [np.repeat(values, 4, axis=0) for values in noisy(draw, cases // 4)]
    return [
        np.where(draw.random(values.shape) < 0.8, values, own)
        for values, own in zip(shared, noisy(draw, cases), strict=True)
    ]


def dropped(draw, cases):
    """On one metric 12% of the cases break and 2% get fixed; the other nine are noise."""
    before, after = noisy(draw, cases)
    fate = draw.choice(4, cases, p=[0.12, 0.02, 0.68, 0.18])
    before[:, 0], after[:, 0] = np.isin(fate, (0, 2)), np.isin(fate, (1, 2))
    return before, after


SCENARIOS = [
    ("Noise, 0/1 scores, 50 cases", noisy, 50, None),
    ("Noise, 0/1 scores, 200 cases", noisy, 200, None),
    ("Noise, 0/1 scores, 1,000 cases", noisy, 1000, None),
    ("Noise, graded scores, 200 cases", graded, 200, None),
    ("Noise, 200 cases in 50 groups", clustered, 200, 4),
    ("A 10-point drop in one metric, 200 cases", dropped, 200, None),
]


def main(trials=5000):
    print(f"| 10 metrics, 5 tags, {trials} trials | The gate fails | 95% interval |\n|---|--:|---|")
    for seed, (name, make, cases, group_size) in enumerate(SCENARIOS):
        draw, failed = np.random.default_rng(seed), []
        for trial in range(int(trials)):
            scores = (*make(draw, cases), group_size)
            failed.append(drop_is_found(*scores))
            assert trial >= THROUGH_THE_WHOLE_GATE or gate_fails(*scores) == failed[-1]
        rate = mean_interval(failed)
        print(f"| {name} | {rate.mean:.1%} | {rate.low:.1%} to {rate.high:.1%} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
