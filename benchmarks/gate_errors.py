"""How often the gate fails on noise, and how often it catches a real drop, in seeded simulation.

python benchmarks/gate_errors.py [TRIALS]

Most of a gate's time goes into intervals, which do not decide a failure. So the trials call its significance
test on arrays, and the first of each scenario also go through the whole gate, which must agree.
"""

import sys
from functools import partial

import numpy as np

from ragstage.compare.gate.decide import decide
from ragstage.compare.gate.settings import GateSettings
from ragstage.compare.paired import Paired, levels_of, verdict_of
from ragstage.metrics.names import built_in
from ragstage.records.judgement import Usage
from ragstage.records.run import CaseResult, MetricSummary, Run, Score
from ragstage.stats import mean_interval

CASES, TAGS = 200, 5
HEADLINE = "correctness"
UNRELATED = [HEADLINE, *(f"recall@{k}" for k in range(1, 10))]


def as_run(scores, groups, tags):
    cases = [
        CaseResult(
            str(at),
            "pass",
            None,
            None,
            {name: Score("scored", float(values[at])) for name, values in scores.items()},
            tags=(f"tag{tag}",),
            group=str(group),
        )
        for at, (group, tag) in enumerate(zip(groups, tags, strict=True))
    ]
    return Run(1, "run", dict.fromkeys(scores, MetricSummary(0, 0, 0, len(cases), 0, 0)), {}, Usage(), cases)


def gate_fails(before, after, groups, tags):
    return decide(as_run(after, groups, tags), GateSettings(), as_run(before, groups, tags)).exit_status != 0


def drop_is_found(before, after, groups, tags):
    overall = [
        Paired(
            name,
            before[name] * 1.0,
            after[name] * 1.0,
            groups,
            (0, 1),
            name == HEADLINE,
            direction=built_in(name).direction,
        )
        for name in before
    ]
    tests = overall + [
        Paired(
            whole.metric,
            whole.before[part],
            whole.after[part],
            groups[part],
            (0, 1),
            whole=whole,
            direction=whole.direction,
        )
        for part in (tags == tag for tag in range(TAGS))
        for whole in overall
    ]

    def fell_by(gains, errors):
        return gains.sum() < -errors * np.sqrt(gains @ gains)

    return any(
        verdict_of(test, level).verdict == "worse"
        for test, level in zip(tests, levels_of(tests), strict=True)
        # The exact test is slow, and a smaller fall is never significant.
        if fell_by(test.gains, 1.2) or fell_by(test.case_gains, 2.5)
    )


def luck(draw, groups, shared):
    """A uniform number for each case. With the chance `shared`, it is that of the case's group."""
    common = draw.random(groups.max() + 1)[groups]
    return np.where(draw.random(len(groups)) < shared, common, draw.random(len(groups)))


def scores_of(retrieval, answer, support):
    """The metrics of a usual run, related as they are in one: by the evidence's rank, and by the answer."""
    rank = np.ceil(np.log1p(-retrieval) / np.log(0.7))
    faithfulness = np.ceil(4 * np.minimum(1, 4 * support)) / 4
    return {
        **{f"recall@{k}": rank <= k for k in (1, 3, 5, 10)},
        "hit@5": rank <= 5,
        "precision@5": (rank <= 5) / 5,
        "mrr": 1 / rank,
        **{f"ndcg@{k}": (rank <= k) / np.log2(rank + 1) for k in (5, 10)},
        HEADLINE: answer < np.where(rank <= 5, 0.9, 0.3),
        "faithfulness": faithfulness,
        "hallucination_rate": faithfulness < 1,
    }


def noise(draw, groups, shared=0.0, redrawn=0.3):
    """Each run draws again a share of the cases' retrieval, answers and support."""
    usual = [luck(draw, groups, shared) for _ in range(3)]
    return [
        scores_of(
            *(np.where(luck(draw, groups, shared) < redrawn, luck(draw, groups, shared), u) for u in usual)
        )
        for _ in range(2)
    ]


def unrelated_noise(draw, groups):
    """Ten 0/1 metrics that have nothing in common, which is the hardest case for a correction."""
    chances = draw.beta(2, 0.7, (len(UNRELATED), len(groups)))
    return [dict(zip(UNRELATED, draw.random(chances.shape) < chances, strict=True)) for _ in range(2)]


def dropped(draw, groups, metric=HEADLINE, others=noise):
    """On one metric 12% of the cases break and 2% get fixed. The other metrics are noise."""
    before, after = others(draw, groups)
    fate = draw.choice(4, len(groups), p=[0.12, 0.02, 0.68, 0.18])
    before[metric], after[metric] = np.isin(fate, (0, 2)), np.isin(fate, (1, 2))
    return before, after


def lost_groups(draw, groups, lost):
    """Correctness falls to 0 in the first few groups, beside a little independent noise."""
    before, after = noise(draw, groups, redrawn=0.05)
    return before, after | {HEADLINE: after[HEADLINE] & (groups >= lost)}


def simulate(make, groups, unequal=False, *, trials, checked):
    """Whether the gate fails, in each trial. In every other trial, tags follow the groups."""
    draw, rows = np.random.default_rng(groups), np.arange(CASES)
    for trial in range(trials):
        numbers = rows * groups // CASES
        if unequal:
            weights = draw.lognormal(0, 0.8, groups)
            sizes = 1 + draw.multinomial(CASES - groups, weights / weights.sum())
            numbers = np.repeat(np.arange(groups), sizes)
        tags = rows * TAGS // CASES if trial % 2 else rows % TAGS
        scores = (*make(draw, numbers), numbers, tags)
        failed = drop_is_found(*scores)
        assert trial >= checked or gate_fails(*scores) == failed
        yield failed


NOISE = {
    **{f"Independent noise, {groups} groups": (noise, groups) for groups in (2, 10, 50)},
    **{f"Shared noise, {groups} groups": (partial(noise, shared=0.8), groups) for groups in (20, 50)},
    "Shared noise, 20 unequal groups": (partial(noise, shared=0.8), 20, True),
    "Noise that moves whole groups, 20 groups": (partial(noise, shared=1), 20),
    "Ten unrelated metrics, no groups": (unrelated_noise, CASES),
}
DROPS = {f"A 10-point drop in correctness, {groups} groups": (dropped, groups) for groups in (2, 10, 20, 50)}
DROPS |= {
    f"{lost} of {groups} groups lost": (partial(lost_groups, lost=lost), groups)
    for lost, groups in ((1, 1), (1, 2), (1, 5), (4, 10), (5, 25))
}
HARD = {
    **{f"{lost} of 20 groups lost": (partial(lost_groups, lost=lost), 20) for lost in (2, 4)},
    "Noise that moves whole groups, 20 unequal groups": (partial(noise, shared=1), 20, True),
    "Shared noise, 10 groups": (partial(noise, shared=0.8), 10),
    **{
        f"A 10-point drop in faithfulness alone, {groups} groups": (
            partial(dropped, metric="faithfulness"),
            groups,
        )
        for groups in (10, 50)
    },
    "A 10-point drop in one of ten unrelated metrics, not the headline, no groups": (
        partial(dropped, metric="recall@1", others=unrelated_noise),
        CASES,
    ),
}


def main(trials=2000):
    print(f"| {CASES} cases, {TAGS} tags, {trials} trials | The gate fails | 95% interval |\n|---|--:|---|")
    for name, scenario in (NOISE | DROPS | HARD).items():
        rate = mean_interval(list(simulate(*scenario, trials=int(trials), checked=int(trials) // 100)))
        print(f"| {name} | {rate.mean:.1%} | {rate.low:.1%} to {rate.high:.1%} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
