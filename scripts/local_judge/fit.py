"""Fits the local judge's heads and writes src/ragstage/judges/local/heads.json.

python scripts/local_judge/fit.py DATA [--keep readings.db] [--only PART]...
"""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path

import contrast
import msgspec
import numpy as np
from readings import KeptModels
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

import examples
from ragstage.judges.local.heads import HEADS_FILE, Head, fitted_heads

# How much one example of each source counts. People's marks on whole answers are the nearest to real use.
CLAIM_WEIGHTS = {
    "ragtruth_qa": 2,
    "ragtruth_summary": 2,
    "wice": 1,
    "q2": 1,
    "scenarios": 1,
    "expertqa": 0.5,
    "ragtruth_tables": 0.5,
} | {path.stem: 0.5 for path in contrast.ANSWERS}
# These label whole claims, and mark no words.
UNMARKED = ("wice", "q2", "expertqa")
# The other features serve the rules. In the regression they did harm on a data set that was left out.
MATCH_FEATURES = (
    *("any_found", "near_recall", "several_quoted", "number_missing", "other_unit", "sentence"),
    *("gives_log", "gives_denied", "gives_denied_log", "follows"),
    *("short_denied", "sentence_denied", "sentence_follows"),
)
WORD_PENALTY = 10_000
CLAIM_PENALTY = 300
FAULT_WEIGHT = 4
# Our own answers paraphrase more than real ones do, and would fit this at 0. People's labels favour it.
NEW_WORDS_WEIGHT = -0.35


def fit_head(members, weights=None, strength=0.1, names=None):
    members = [one for one in members if one.label is not None]
    names = names or list(members[0].features)
    vetoes = tuple(name for name in names if name.startswith("veto_"))
    names = [name for name in names if name not in vetoes]
    table = np.array([[one.features[name] for name in names] for one in members])
    centre, spread = table.mean(axis=0), table.std(axis=0) + 1e-9
    model = LogisticRegression(C=strength, max_iter=1000).fit(
        (table - centre) / spread,
        [one.label for one in members],
        sample_weight=[weights[one.source] for one in members] if weights else None,
    )
    slopes = model.coef_[0] / spread
    bias = model.intercept_[0] - slopes @ centre
    return Head(dict(zip(names, slopes.round(4).tolist(), strict=True)), round(float(bias), 4), vetoes)


def balanced(head, answers):
    """The head shifted so that one half is the cut with the best mean balanced accuracy over the sources.

    `answers` maps each source to its answers, each a list of examples that must all pass.
    """
    cuts = np.linspace(-1, 4, 101)
    accuracy = np.zeros(len(cuts))
    for members in answers.values():
        weakest = np.array([min(head.probability(one.features) for one in claims) for claims in members])
        labels = np.array([bool(claims[0].row["label"]) for claims in members])
        # A soft cut, so that noise does not pick the peak.
        passes = 1 / (1 + np.exp((cuts[:, None] - logit(weakest)) * 4))
        accuracy += passes[:, labels].mean(axis=1) - passes[:, ~labels].mean(axis=1)
    return Head(head.weights, round(head.bias - float(cuts[accuracy.argmax()]), 4), head.vetoes)


def by_answer(members, sources):
    answers = {}
    for one in members:
        if one.source in sources:
            answers.setdefault(one.source, {}).setdefault(id(one.row), []).append(one)
    return {source: list(found.values()) for source, found in answers.items()}


def fit_probes(claims):
    """The heads' two probes. Each claim gets its features from probes that were fitted on the other folds."""
    marked = [one for one in claims if one.faults is not None and one.source not in UNMARKED]
    by_word = ridge(
        marked,
        lambda one: (one.words.states, one.faults, np.where(one.faults, FAULT_WEIGHT, 1)),
        WORD_PENALTY,
    )
    by_claim = ridge(
        [one for one in claims if one.label is not None],
        lambda one: ([one.words.states.mean(axis=0)], [not one.label], [CLAIM_WEIGHTS[one.source]]),
        CLAIM_PENALTY,
    )
    for one in claims:
        one.features |= one.words.features(by_word[one.fold], by_claim[one.fold])
    return {"word_probe": by_word[None], "claim_probe": by_claim[None]}


def ridge(members, rows_of, penalty):
    """A regression without each fold, and under None with all. `rows_of` gives states, marks and weights."""
    products = {}
    for fold in {one.fold for one in members}:
        rows = (rows_of(one) for one in members if one.fold == fold)
        states, marks, weights = map(np.concatenate, zip(*rows, strict=True))
        states = np.pad(states, ((0, 0), (0, 1)), constant_values=1)
        weighted = states.T * weights.astype(np.float32)
        products[fold] = np.column_stack([weighted @ states, weighted @ marks]).astype(float)

    def solve(system):
        penalties = np.diag([penalty] * (len(system) - 1) + [0])
        return tuple(np.linalg.solve(system[:, :-1] + penalties, system[:, -1]).round(6).tolist())

    total = sum(products.values())
    return {fold: solve(total - product) for fold, product in products.items()} | {None: solve(total)}


def fit_support(claims, names=None):
    head = fit_head(claims, CLAIM_WEIGHTS, names=names)
    if "new_words" in head.weights:
        head.weights["new_words"] = NEW_WORDS_WEIGHT
    return balanced(head, by_answer(claims, set(CLAIM_WEIGHTS) - {"ragtruth_tables", "expertqa"}))


def fit_match(matches, names=MATCH_FEATURES):
    names = [*names, *(name for name in matches[0].features if name.startswith("veto_"))]
    head = fit_head(matches, {"evouna_nq": 1, "sentences": 1, "scenarios": 2}, strength=0.3, names=names)
    return balanced(head, by_answer(matches, ("evouna_nq", "sentences", "scenarios")))


def fit_point(points):
    """Given and missing points count equally, though there are more of the first."""
    counts = Counter(one.source for one in points)
    return fit_head(points, {source: len(points) / count for source, count in counts.items()})


def fit_grade(chunks, grade):
    """A head that tells chunks of this grade from those of the grade below."""
    both = [replace(one, label=int(one.label == grade)) for one in chunks if one.label in (grade - 1, grade)]
    return fit_head(both, strength=1)


def faithfulness_heads(claims):
    return fit_probes(claims) | {"support": fit_support(claims)}


def relevance_heads(data, models):
    chunks = examples.chunk_examples(models)
    return {
        "answer_relevance": fit_head(examples.relevance_examples(data, models), strength=1),
        "chunk_on_topic": fit_grade(chunks, 1),
        "chunk_answers": fit_grade(chunks, 2),
    }


PARTS = {
    "faithfulness": lambda data, models, _: faithfulness_heads(examples.claim_examples(data, models)),
    "correctness": lambda data, models, _: {"match": fit_match(examples.match_examples(data, models))},
    # After faithfulness, whose word probe it reads.
    "completeness": lambda _, models, heads: {"point": fit_point(examples.point_examples(models, heads))},
    "relevance": lambda data, models, _: relevance_heads(data, models),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--keep", help="a file in which to keep the models' outputs between runs")
    parser.add_argument("--only", action="append", choices=PARTS, help="keep the other heads as they are")
    arguments = parser.parse_args()
    models, heads = KeptModels(arguments.keep), fitted_heads()
    for name in arguments.only or PARTS:
        heads = msgspec.structs.replace(heads, **PARTS[name](arguments.data, models, heads))
    HEADS_FILE.write_bytes(msgspec.json.format(msgspec.json.encode(heads), indent=1) + b"\n")
    print(f"Wrote {HEADS_FILE}")


if __name__ == "__main__":
    main()
