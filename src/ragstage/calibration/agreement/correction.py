"""A run's means as people would score them, from the labels that are a random sample of that run."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from ragstage.calibration.agreement.records import ENOUGH_LABELS, Correction
from ragstage.calibration.labels.records import Label
from ragstage.calibration.labels.scales import scale_of
from ragstage.calibration.labels.subjects import (
    criteria_of,
    detailed,
    in_drawing_order,
    is_example,
    is_scored,
    population_of,
    results_of,
    rubrics_of,
    subject_in,
)
from ragstage.metrics.names import bounds_of
from ragstage.records.run import CaseResult, Estimate, Run
from ragstage.stats import corrected_mean
from ragstage.store.database import Database

FEWEST_LABELS = 10
_LEAST_FILLED = 0.9
"""Raters skip the hard cases, so a sample with more gaps than this is no longer random."""
ANSWERS_CHANGED = "sampled answers have changed since they were labelled"
SHARES_MISSING = "of the failed answers have no 'share' in their label"


@dataclass(frozen=True)
class _Matches:
    """How the labels on one criterion fit a run, by case id."""

    labels: dict[str, list[Label]]
    changed: set[str]
    """Drawn and labelled when they had another answer or context."""
    examples: set[str]
    results: dict[str, CaseResult]


def corrections(run: Run, labels: Sequence[Label], database: Database) -> list[Correction]:
    """For each metric that has a label on one of this run's answers."""
    criteria = [name for name in criteria_of(run) if any(label.criterion == name for label in labels)]
    results = results_of(run, database) if criteria else []
    found = []
    for criterion in criteria:
        metrics = ("hallucination_rate", "faithfulness") if criterion == "faithfulness" else (criterion,)
        scale = scale_of(criterion, rubrics_of(run))
        own = [label for label in labels if scale.fits(label)]
        matches = _matches(run, criterion, own, results, database)
        if not matches.labels:
            continue
        ids = [r.id for r in results if r.id not in matches.examples and is_scored(r, criterion)]
        sample, obstacle = _sample(ids, matches, own, population_of(run))
        found += [
            _correction(run, metric, results, sample, matches, obstacle)
            for metric in metrics
            if metric in run.metrics
        ]
    return found


def _matches(
    run: Run, criterion: str, labels: Sequence[Label], results: Sequence[CaseResult], database: Database
) -> _Matches:
    by_key = defaultdict(list)
    for label in labels:
        by_key[label.key].append(label)
    drawn = {label.case_id for label in labels if label.drawn}
    ids = {label.case_id for label in labels}
    # Cases that repeat each other share one label, which names only one of them.
    texts = {(result.question, result.answer) for result in results if result.id in ids}
    alike = {result.id for result in results if (result.question, result.answer) in texts}
    matches = _Matches({}, set(), set(), detailed(run, alike, database))
    for case_id, result in matches.results.items():
        subject = subject_in(run, result, criterion)
        if subject is None or not is_scored(result, criterion):
            continue
        if is_example(subject, run.judge):
            matches.examples.add(case_id)
        elif subject.key in by_key:
            matches.labels[case_id] = by_key[subject.key]
        elif case_id in drawn:
            matches.changed.add(case_id)
    return matches


def _sample(
    ids: Sequence[str], matches: _Matches, labels: Sequence[Label], population: str
) -> tuple[set[str], str | None]:
    """The cases whose labels may stand for the run, or else why there are none.

    Where some answers have changed, the labels that still fit are those of the steady cases, which would
    flatter the run. So the sample ends at the first changed answer.
    """
    if all(case_id in matches.labels for case_id in ids):
        return set(ids), None
    sample, cut_short = _labelled_start(in_drawing_order(ids), matches)
    if cut_short and len(sample) < ENOUGH_LABELS:
        sample = set()
    own_draw = {label.case_id for label in labels if label.drawn_from == population}
    if own_draw.isdisjoint(matches.changed):
        sample |= own_draw & matches.labels.keys()
    if len(sample) >= FEWEST_LABELS:
        return sample, None
    drawn = sum(any(label.drawn for label in given) for given in matches.labels.values())
    if matches.changed and drawn:
        return set(), f"{len(matches.changed)} of the {ANSWERS_CHANGED}"
    if drawn < FEWEST_LABELS:
        return set(), f"it takes {FEWEST_LABELS} labels on cases drawn at random, and there are {drawn}"
    return set(), "over a tenth of the sample has no label, and cases that get skipped are seldom typical"


def _labelled_start(order: Sequence[str], matches: _Matches) -> tuple[set[str], bool]:
    """The longest start of the order that is all but filled, and whether a changed answer ended it."""
    seen: list[str] = []
    size = 0
    for place, case_id in enumerate(order[: int(len(matches.labels) / _LEAST_FILLED) + 1], 1):
        if case_id in matches.changed:
            return set(seen[:size]), True
        if given := matches.labels.get(case_id):
            seen.append(case_id)
            if len(seen) >= _LEAST_FILLED * place and any(label.drawn for label in given):
                size = len(seen)
    return set(seen[:size]), False


def _correction(
    run: Run,
    metric: str,
    results: Sequence[CaseResult],
    sample: Collection[str],
    matches: _Matches,
    obstacle: str | None,
) -> Correction:
    scored = [(result, value) for result in results if (value := result.value(metric)) is not None]
    human: Mapping[str, float | None] = {
        result.id: _human_score(metric, matches.labels[result.id], matches.results[result.id])
        for result, _ in scored
        if result.id in sample
    }
    raw = run.metrics[metric].mean
    if unknown := [case_id for case_id, value in human.items() if value is None]:
        obstacle = (
            f"it is a share of claims, and {len(unknown)} {SHARES_MISSING} "
            f"({', '.join(unknown[:3])}{', ...' * (len(unknown) > 3)}). Fill in 'share' beside each 0, and "
            "read the labels again with 'ragstage judge calibrate FILE'"
        )
    if obstacle or not human:
        return Correction(metric, raw, len(human), None, obstacle or "no case in the sample has this score")
    found = corrected_mean(
        [value for _, value in scored],
        [human.get(result.id) for result, _ in scored],
        groups=[result.group for result, _ in scored],
        bounds=bounds_of(metric, run.judge),
    )
    return Correction(metric, raw, len(human), Estimate(found.mean, found.low, found.high))


def _human_score(metric: str, labels: Sequence[Label], result: CaseResult) -> float | None:
    """The raters' mean. A fail on faithfulness does not say how many of several claims are supported."""
    mean = fmean(label.value for label in labels)
    if metric != "faithfulness":
        return 1 - mean if metric == "hallucination_rate" else mean
    assessment = result.assessments.get("faithfulness")
    has_one_claim = assessment is not None and len(assessment.claims) == 1
    shares = [label.value if label.share is None else label.share for label in labels]
    known = has_one_claim or all(label.value or label.share is not None for label in labels)
    return fmean(shares) if known else None
