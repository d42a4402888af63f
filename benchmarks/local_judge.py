"""How often the local judge agrees with people, per answer, and what each of its parts is worth.

Usage: python benchmarks/local_judge.py DATA [--keep FILE] [--rows N] [--only PART]...
"""

import argparse
import random
import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

sys.path.insert(0, str(Path(__file__).parents[1] / "scripts" / "local_judge"))

import contrast
import fit
from readings import KeptModels, each, grouped_sample, load

import examples
from ragstage.judges.local.faithfulness import weigh_all
from ragstage.judges.local.heads import fitted_heads
from ragstage.judges.local.judge import with_models, without_models
from ragstage.judges.local.passages import Context
from ragstage.judges.local.statements import statements_of
from ragstage.metrics.judged import judged_score
from ragstage.records.case import Case
from ragstage.records.trace import Trace
from ragstage.text.numbers import respell
from ragstage.text.terms import terms

LONG_ANSWERS = Path(__file__).with_name("long_answers.txt")
REPORTED = {
    "faithfulness": ("lfqa", "ragtruth_summary", "wice", "expertqa", "ragtruth_tables"),
    "correctness": ("financebench", "evouna_nq", "evouna_trivia"),
}
DRAWS = 2000


def assess(criterion, rows, models):
    def one(row):
        sample = examples.sample_of(criterion, row)
        return without_models(criterion, sample) or with_models(criterion, sample, models, fitted_heads())

    return each(one, rows, criterion)


def faithfulness_scores(rows, models):
    """The share of claims that are supported. Only the search for further supporting chunks is left out."""

    def one(row):
        sample = examples.sample_of("faithfulness", row)
        if evident := without_models("faithfulness", sample):
            return 1.0 if evident.status == "scored" else None
        statements = statements_of(sample.answer, sample.question)
        findings = weigh_all(statements, Context(sample.context), sample.question, models, fitted_heads())
        return float(np.mean([finding.is_supported for finding in findings] or [1]))

    return each(one, rows, "faithfulness")


def passes(criterion, rows, models):
    if criterion == "faithfulness":
        return [None if score is None else score == 1 for score in faithfulness_scores(rows, models)]
    return [
        None if one.status != "scored" else one.label == "correct" for one in assess(criterion, rows, models)
    ]


def overlap(row):
    said, held = terms(respell(row["answer"])), set(terms(respell(" ".join(row["context"]))))
    return np.mean([term in held for term in said] or [1])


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


def show(name, rows, decisions, measure=balanced_accuracy, note=""):
    print(
        f"| {name} | {len(rows)} | {decisions.count(None)} | {figure(rows, decisions, measure)} | {note} |",
        flush=True,
    )


def reported(criterion, name, data, models, size):
    rows = grouped_sample(load(data, f"{criterion}/report/{name}"), size)
    note = ""
    if criterion == "faithfulness":
        scores = faithfulness_scores(rows, models)
        scored = [
            (row["label"], score, overlap(row))
            for row, score in zip(rows, scores, strict=True)
            if score is not None
        ]
        labels, *rankings = zip(*scored, strict=True)
        note = "AUROC {:.2f}; of word overlap {:.2f}".format(
            *(roc_auc_score(labels, one) for one in rankings)
        )
    show(f"{criterion}, {name}", rows, passes(criterion, rows, models), note=note)


def minimal_changes(data, models):
    rows = load(data, "contrast")
    for criterion in REPORTED:
        show(f"{criterion}, contrast", rows, passes(criterion, rows, models), accuracy)


def left_out(data, models):
    """Each fitting set under heads that were fitted without it, then the mean without each feature."""
    claims, whole = examples.claim_examples(data, models), fitted_heads().support
    parts = [*whole.weights, *whole.vetoes]
    without = {part: [] for part in [None, *parts]}
    for source, answers in fit.by_answer(claims, fit.CLAIM_WEIGHTS).items():
        others = [claim for claim in claims if claim.source != source]
        probes = fit.fit_probes(others)
        for claim in (claim for answer in answers for claim in answer):
            claim.features |= claim.words.features(**probes)
        rows = [answer[0].row for answer in answers]
        for part, figures in without.items():
            head = fit.fit_support(others, [name for name in parts if name != part])
            decisions = [
                all(head.probability(claim.features) >= 0.5 for claim in answer) for answer in answers
            ]
            figures.append(float(figure(rows, decisions).split()[0]))
            if part is None:
                show(f"faithfulness, fit/{source}, left out of the fit", rows, decisions)
    for part, figures in without.items():
        print(f"| the mean of those, without {part or 'nothing'} | | | {np.mean(figures):.1f} | |")


def matches_left_out(data, models):
    """Short references: EVOUNA under a head fitted on the scenarios, and the other way round."""
    matches = examples.match_examples(data, models)
    for without in (None, *fit.MATCH_FEATURES):
        names, figures = [name for name in fit.MATCH_FEATURES if name != without], []
        for source in ("evouna_nq", "scenarios"):
            others = [one for one in matches if (one.source == "scenarios") != (source == "scenarios")]
            head, tested = fit.fit_match(others, names), [one for one in matches if one.source == source]
            decisions = [head.probability(one.features) >= 0.5 for one in tested]
            figures.append(f"{source} {figure([one.row for one in tested], decisions)}")
        print(f"| correctness, left out, without {without or 'nothing'} | | | {', '.join(figures)} | |")


def completeness(data, models):
    """Pearson's r between each person's preference and the difference of the two answers' scores."""
    rows = load(data, "correctness/fit/ragchecker_pairs")

    def scores(side):
        answers = [row | {"answer": row[side]} for row in rows]
        return np.array(
            [
                judged_score(
                    "completeness",
                    assessment,
                    Case(id=row["id"], question=row["question"], reference=(row["reference"],)),
                    Trace(answer=row["answer"]),
                    None,
                ).value
                or 0
                for row, assessment in zip(answers, assess("correctness", answers, models), strict=True)
            ]
        )

    people = np.ravel([row["people"]["completeness"] for row in rows])
    ours, theirs = (
        np.corrcoef(np.repeat(gains, 2), people)[0, 1]
        for gains in (scores("second") - scores("first"), [row["ragchecker"]["completeness"] for row in rows])
    )
    print(f"| completeness, ragchecker_pairs, r | {len(rows)} | | {ours:.3f} | RAGChecker {theirs:.3f} |")


def long_answers(_, models):
    rows = list(contrast.correctness_rows(LONG_ANSWERS))
    correct = np.array(passes("correctness", rows, models), bool)
    faithful = np.array(passes("faithfulness", list(contrast.faithfulness_rows(LONG_ANSWERS)), models), bool)
    is_complete = np.array([row["label"] for row in rows], bool)
    for name, right in (
        ("complete, called correct", correct[is_complete]),
        ("complete, called correct and faithful", (correct & faithful)[is_complete]),
        ("incomplete, caught", ~correct[~is_complete]),
    ):
        print(f"| long answers, {name} | {len(right)} | | {100 * right.mean():.1f} | |")


def answer_kinds(_, models):
    """Kinds of answer that mislead a judge which goes by words. Half of each kind are right."""
    rows = [row | {"label": int(row["ok"])} for row in load(Path(__file__).parent, "answer_kinds")]
    for kind in sorted({row["kind"] for row in rows}):
        members = [row for row in rows if row["kind"] == kind]
        show_counts(kind, members, passes(members[0]["metric"], members, models))


def one_fault(_, models):
    """Answers that calculate, or that must keep a condition, each beside one like it with a fault."""
    for name in ("calculations", "conditions"):
        rows = [
            one | {"answer": one[side], "label": int(side == "right")}
            for one in load(Path(__file__).parent, name)
            for side in ("right", "wrong")
        ]
        show_counts(name, rows, passes("faithfulness", rows, models))


def short_replies(data, models):
    """XQuAD's answers against their paragraph, and in their place another question's answer from it."""
    cases, rows = load(data, "xquad/en/cases"), []
    paragraphs = [part for one in load(data, "xquad/en/corpus") for part in one["text"].split("\n\n")]
    for case in random.Random(1).sample(cases, 200):
        paragraph = next(text for text in paragraphs if case["evidence"][0]["text"] in text)
        right, row = case["reference"], {"question": case["question"], "context": [paragraph]}
        others = (one["reference"] for one in cases if one["group"] == case["group"])
        alike = [one for one in others if one in paragraph and one[0].isdigit() == right[0].isdigit()]
        wrong = [one for one in alike if one not in right and right not in one]
        rows += [row | {"answer": one, "label": int(one == right)} for one in (right, *wrong[:1])]
    show_counts("short replies, xquad", rows, passes("faithfulness", rows, models))


def show_counts(name, rows, decisions):
    good, bad = (
        [passed == label for row, passed in zip(rows, decisions, strict=True) if row["label"] == label]
        for label in (1, 0)
    )
    counts = f"passes {sum(good)} of {len(good)}, catches {sum(bad)} of {len(bad)}"
    print(f"| {name} | {len(rows)} | {decisions.count(None)} | {counts} | |")


def retrieval(data, models):
    rows = [row | {"label": int(row["grade"] >= 2)} for row in load(data, "relevance/dl19_pairs")]
    judged = [
        one.grades[0] >= 2 if one.status == "scored" else None for one in assess("retrieval", rows, models)
    ]
    by_words = [set(terms(row["question"])) <= set(terms(row["context"][0])) for row in rows]
    show(
        "useful chunks, dl19_pairs, kappa",
        rows,
        judged,
        kappa,
        f"Word overlap {figure(rows, by_words, kappa)}",
    )


def main():
    parts = {
        part.__name__: part
        for part in (
            *(minimal_changes, left_out, matches_left_out, completeness, long_answers),
            *(answer_kinds, one_fault, short_replies, retrieval),
        )
    }
    criteria = {name: criterion for criterion, names in REPORTED.items() for name in names}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--keep", help="a file in which to keep the models' outputs between runs")
    parser.add_argument("--rows", type=int, help="measure a seeded sample of each report file")
    parser.add_argument("--only", action="append", choices=[*criteria, *parts])
    arguments = parser.parse_args()
    models = KeptModels(arguments.keep)
    print("| Data | Rows | Skipped | Local judge | Beside it |\n|---|---|---|---|---|")
    for name in arguments.only or [*criteria, *parts]:
        if name in parts:
            parts[name](arguments.data, models)
        else:
            reported(criteria[name], name, arguments.data, models, arguments.rows)


if __name__ == "__main__":
    main()
