"""How often the local judge agrees with people, per answer, beside word overlap alone and the model alone.

Usage: python benchmarks/local_judge.py DATA [--keep FILE] [--only PART]...
"""

import argparse
import sys
from itertools import chain
from pathlib import Path

import numpy as np
from msgspec.structs import replace

sys.path.insert(0, str(Path(__file__).parents[1] / "scripts" / "local_judge"))

import fit
from readings import KeptModels, each, load

import examples
from ragstage.judges.local.faithfulness import weigh_all
from ragstage.judges.local.heads import fitted_heads
from ragstage.judges.local.judge import with_models, without_models
from ragstage.judges.local.passages import Context
from ragstage.judges.local.statements import statements_of
from ragstage.text.terms import terms

FAITHFULNESS = ("lfqa", "ragtruth_summary", "wice", "expertqa", "ragtruth_tables")
MODEL_FEATURES = (
    "entailed",
    "contradicted",
    "other_contradicted",
    "other_doubt",
    "log_",
    "gives",
    "follows",
    "both_",
)
MIXED_FEATURES = ("risk_", "mixed_", "veto_")
DRAWS = 2000
SPLITS = 5


def assess(criterion, rows, models, heads):
    def one(row):
        sample = examples.sample_of(row)
        return without_models(criterion, sample) or with_models(criterion, sample, models, heads)

    return each(one, rows, criterion)


def faithful(rows, models, heads_for):
    """Whether every claim is supported. Only the search for further supporting chunks is left out."""

    def one(row):
        sample = examples.sample_of(row)
        if evident := without_models("faithfulness", sample):
            return True if evident.status == "scored" else None
        statements = statements_of(sample.answer, sample.question)
        findings = weigh_all(statements, Context(sample.context), sample.question, models, heads_for(row))
        return all(finding.is_supported for finding in findings)

    return each(one, rows, "faithfulness")


def correct(rows, models, heads):
    found = assess("correctness", rows, models, heads)
    return [None if one.status != "scored" else one.label == "correct" for one in found]


def balanced_accuracy(counts):
    true_no, false_yes, false_no, true_yes = counts.T
    return 50 * (true_yes / np.maximum(true_yes + false_no, 1) + true_no / np.maximum(true_no + false_yes, 1))


def accuracy(counts):
    return 100 * (counts[:, 0] + counts[:, 3]) / counts.sum(axis=1)


def kappa(counts):
    true_no, false_yes, false_no, true_yes = counts.T
    chance = (true_yes + false_yes) * (false_yes + true_no) + (true_yes + false_no) * (false_no + true_no)
    return 2 * (true_yes * true_no - false_yes * false_no) / chance


def figure(rows, decisions, measure=balanced_accuracy):
    """The measure with its 95% interval, from resampling whole groups."""
    _, groups = np.unique([str(row["group"]) for row in rows], return_inverse=True)
    counts = np.zeros((groups.max() + 1, 4))
    for row, group, decision in zip(rows, groups, decisions, strict=True):
        if decision is not None:
            counts[group, 2 * row["label"] + decision] += 1
    draws = np.random.default_rng(0).multinomial(len(counts), np.full(len(counts), 1 / len(counts)), DRAWS)
    low, high = np.percentile(measure(draws @ counts), [2.5, 97.5])
    digits = 2 if measure is kappa else 1
    return f"{measure(counts.sum(axis=0, keepdims=True))[0]:.{digits}f} ({low:.{digits}f}-{high:.{digits}f})"


def show(name, rows, columns, measure=balanced_accuracy):
    cells = [figure(rows, decisions, measure) if decisions else "" for decisions in columns]
    print(f"| {name} | {len(rows)} | {columns[0].count(None)} | {' | '.join(cells)} |", flush=True)


def baseline_features(example):
    """The names of the features that come from words alone, and of those from the model's verdict alone."""
    names = [name for name in example.features if not name.startswith(MIXED_FEATURES)]
    model = [name for name in names if name.startswith(MODEL_FEATURES)]
    return [name for name in names if name not in model], model


def with_baselines(heads, claims):
    baselines = [fit.fit_support(claims, names) for names in baseline_features(claims[0])]
    return [heads, *(replace(heads, support=baseline) for baseline in baselines)]


def cross_validated(claims, rows, models, split):
    """For the judge and each baseline, the decisions of heads that did not see the row's group."""
    folds = []
    for claim in claims:
        claim.split = split
    for fold in range(examples.FOLDS):
        others = [claim for claim in claims if claim.fold != fold]
        heads = replace(fitted_heads(), **fit.fit_probes(others), support=fit.fit_support(others))
        folds.append(with_baselines(heads, others))
    return [
        faithful(rows, models, lambda row, column=column: column[examples.fold_of(row, split)])
        for column in zip(*folds, strict=True)
    ]


def faithfulness(data, models):
    claims = examples.claim_examples(data, models)
    rows = load(data, "faithfulness/fit/ragtruth_qa")
    # One way of dealing the folds moves the figure by a point or more, so several are pooled.
    splits = [cross_validated(claims, rows, models, split) for split in range(SPLITS)]
    columns = [list(chain(*column)) for column in zip(*splits, strict=True)]
    show(f"faithfulness, fit/ragtruth_qa, cross-validated {SPLITS} times", rows * SPLITS, columns)
    judges = with_baselines(fitted_heads(), claims)
    for name in ("contrast", *(f"faithfulness/report/{name}" for name in FAITHFULNESS)):
        rows = load(data, name)
        columns = [faithful(rows, models, lambda _, heads=heads: heads) for heads in judges]
        measure = accuracy if name == "contrast" else balanced_accuracy
        show(f"faithfulness, {name.removeprefix('faithfulness/')}", rows, columns, measure)


def correctness(data, models):
    matches = examples.match_examples(data, models)
    heads = [fitted_heads()]
    heads += [replace(heads[0], match=fit.fit_match(matches, some)) for some in baseline_features(matches[0])]
    for name in ("contrast", "correctness/report/evouna_nq", "correctness/report/evouna_trivia"):
        rows = load(data, name)
        measure = accuracy if name == "contrast" else balanced_accuracy
        columns = [correct(rows, models, one) for one in heads]
        show(f"correctness, {name.removeprefix('correctness/')}", rows, columns, measure)


def retrieval(data, models):
    rows = [row | {"label": int(row["grade"] >= 2)} for row in load(data, "relevance/dl19_pairs")]
    found = assess("retrieval", rows, models, fitted_heads())
    judged = [one.grades[0] >= 2 if one.status == "scored" else None for one in found]
    overlap = [set(terms(row["question"])) <= set(terms(row["context"][0])) for row in rows]
    show("useful chunks, dl19_pairs, kappa", rows, [judged, overlap, None], kappa)


def quantization(data, models, exact_models):
    rows = load(data, "faithfulness/fit/ragtruth_qa")
    quantized, exact = (faithful(rows, one, lambda _: fitted_heads()) for one in (models, exact_models))
    show("faithfulness, fit/ragtruth_qa, in sample, 8 bits", rows, [quantized, None, None])
    same = sum(first == second for first, second in zip(quantized, exact, strict=True))
    show(f"the same unquantized ({same} equal decisions)", rows, [exact, None, None])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--keep", help="a file in which to keep the models' outputs between runs")
    parts = {"faithfulness": faithfulness, "correctness": correctness, "retrieval": retrieval}
    parser.add_argument("--only", action="append", choices=[*parts, "quantization"])
    arguments = parser.parse_args()
    models = KeptModels(arguments.keep)
    exact_models = KeptModels(arguments.keep and f"{arguments.keep}.exact", exact=True)
    parts["quantization"] = lambda data, models: quantization(data, models, exact_models)
    print("| Data | Rows | Skipped | Local judge | Overlap alone | NLI alone |\n|---|---|---|---|---|---|")
    for name in arguments.only or parts:
        parts[name](arguments.data, models)


if __name__ == "__main__":
    main()
