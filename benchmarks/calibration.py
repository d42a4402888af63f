"""Whether corrected means hold the human rate on real labels, and the published agreement figures.

    python benchmarks/calibration.py DATA [--judge local] [--file faithfulness/report/lfqa.jsonl.gz]

The judge's verdicts go through the store's cache (RAGSTAGE_STORE), so a second run asks it nothing.
"""

import argparse
from pathlib import Path

import numpy as np

from ragstage.calibration.agreement.calibrate import calibrate
from ragstage.calibration.agreement.measure import measure
from ragstage.calibration.assessor import JudgeChoice, open_assessor
from ragstage.calibration.bias.pairwise import compare_pairs, pair_set
from ragstage.calibration.labels.loading import label_set
from ragstage.calibration.labels.reader import LabelRequest
from ragstage.records.settings import JudgeSettings
from ragstage.reports.progress import progress
from ragstage.stats import corrected_mean, mean_interval
from ragstage.store.database import Database


def coverage(path, settings, labels, draws, database):
    found = label_set(LabelRequest([str(path)]), database)
    ((criterion, rated),) = found.rated.items()
    with progress("Judging") as advance, open_assessor(settings, database, advance) as judge:
        verdicts = judge.ask(item.subject for item in rated)
    scale = found.scales[criterion]
    kappa = measure(scale, rated, [verdicts]).judges[0].consensus.kappa
    scored = [(item, value) for item in rated if (value := verdicts.on(item).value) is not None]
    scores = np.array([value for _, value in scored], dtype=float)
    human = np.array([np.mean(list(item.ratings.values())) for item, _ in scored])
    groups = np.array([item.group for item, _ in scored], dtype=object)
    random = np.random.default_rng(0)
    intervals = {"judge alone": [mean_interval(scores, groups=groups, bounds=scale.bounds)]}
    for _ in range(draws):
        shown = random.choice(len(human), labels, replace=False)
        revealed = np.full(len(human), np.nan)
        revealed[shown] = human[shown]
        alone = mean_interval(human[shown], groups=groups[shown], bounds=scale.bounds)
        intervals.setdefault(f"{labels} labels alone", []).append(alone)
        intervals.setdefault("corrected", []).append(
            corrected_mean(scores, revealed, groups=groups, bounds=scale.bounds)
        )
    print(
        f"{path.name}, judge {settings.name}: {len(human):,} of {len(rated):,} answers scored, human rate "
        f"{human.mean():.3f}, kappa {kappa.value:.2f}; {labels} labels revealed, {draws:,} draws.\n"
    )
    print("| Estimate | Mean | Holds the human rate | Width |\n|---|--:|--:|--:|")
    for name, each in intervals.items():
        mean, low, high = np.array([(one.mean, one.low, one.high) for one in each]).T
        holds = np.mean((low <= human.mean()) & (human.mean() <= high))
        print(f"| {name} | {mean.mean():.3f} | {holds:.1%} | {(high - low).mean():.3f} |")


def known_values(data, database):
    print("\n| File | Judge | Statistic | Published | Here |\n|---|---|---|--:|--:|")
    labels = label_set(LabelRequest([str(data / "agreement/llmjudge.jsonl.gz")]), database)
    best = max(
        calibrate(labels, JudgeChoice(), database).criteria[0].judges,
        key=lambda j: j.consensus.unweighted_kappa.value,
    )
    print(
        f"| llmjudge | {best.name} | best Cohen's kappa | 0.286 | "
        f"{best.consensus.unweighted_kappa.value:.3f} |"
    )
    for file, name, published in (
        ("llmbar", "GPT-4/Vanilla", "95.0%"),
        ("mtbench", "GPT-4/Vanilla_NoRules", "87.0%"),
        ("mtbench", "ChatGPT/Vanilla_NoRules", "57.5%"),
    ):
        pairs = pair_set([str(data / f"pairwise/{file}.jsonl.gz")], {}, database)
        position = (
            compare_pairs(pairs, JudgeChoice(JudgeSettings(name), typed=True), database).judges[0].position
        )
        print(
            f"| {file} | {name} | same verdict in both orders | {published} | "
            f"{position.consistent.value:.1%} |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--judge", default="local")
    parser.add_argument("--base-url")
    parser.add_argument("--model-dir")
    parser.add_argument("--file", default="faithfulness/report/lfqa.jsonl.gz")
    parser.add_argument("--labels", type=int, default=50)
    parser.add_argument("--draws", type=int, default=1000)
    given = parser.parse_args()
    settings = JudgeSettings(given.judge, given.base_url, given.model_dir)
    with Database() as database:
        coverage(given.data / given.file, settings, given.labels, given.draws, database)
        known_values(given.data, database)


if __name__ == "__main__":
    main()
