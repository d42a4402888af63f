"""A run's means as people would score them, from the labels that are a random sample of that run."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from statistics import fmean

from msgspec.structs import replace

from ragstage.calibration.agreement.records import ENOUGH_LABELS, Correction
from ragstage.calibration.labels.records import Label
from ragstage.calibration.labels.scales import scale_of
from ragstage.calibration.labels.subjects import (
    criteria_of,
    detailed_results,
    is_example,
    is_scored,
    population_of,
    rubrics_of,
    sampling_key,
    subject_in,
)
from ragstage.metrics import Metric, metric_of
from ragstage.records.run import CaseResult, Estimate, Run, skimmed
from ragstage.stats import corrected_mean
from ragstage.store.database import Database
from ragstage.store.runs import RunStore
from ragstage.text.wording import some

FEWEST_LABELS = 10
_LEAST_FILLED = 0.9
"""Raters skip the hard cases, so a sample with more gaps than this is no longer random."""
ANSWERS_CHANGED = "sampled answers have changed since they were labelled"
SHARES_MISSING = "of the failed answers have no 'share' in their label"


def corrections(run: Run, labels: Sequence[Label], database: Database) -> list[Correction]:
    """The corrected mean of each metric that has a label on one of this run's answers."""
    criteria = [name for name in criteria_of(run) if any(label.criterion == name for label in labels)]
    if criteria and not run.cases:
        run = replace(run, cases=RunStore(database).results(run.id))
    found = []
    for criterion in criteria:
        metrics = ("hallucination_rate", "faithfulness") if criterion == "faithfulness" else (criterion,)
        labelled = _LabelledRun(run, criterion, labels, database)
        found += [labelled.correction(name) for name in metrics if labelled.labels and name in run.metrics]
    return found


class _LabelledRun:
    """The labels on one criterion, matched to a run's answers by case id."""

    def __init__(self, run: Run, criterion: str, labels: Sequence[Label], database: Database) -> None:
        labels = list(filter(scale_of(criterion, rubrics_of(run)).fits, labels))
        by_key = defaultdict(list)
        for label in labels:
            by_key[label.key].append(label)
        drawn = {label.case_id for label in labels if label.drawn}
        ids = {label.case_id for label in labels}
        # Cases that repeat each other share one label, which names only one of them.
        self._run = skimmed(run)
        texts = {(result.question, result.answer) for result in self._run.cases if result.id in ids}
        alike = {result.id for result in self._run.cases if (result.question, result.answer) in texts}
        self._details = detailed_results(run, alike, database)
        self._scored = {result.id for result in self._run.cases if is_scored(result, criterion)}
        self._changed: set[str] = set()
        """The cases that were drawn and labelled when they had another answer or context."""
        self.labels: dict[str, list[Label]] = {}
        for case_id, result in self._details.items():
            if case_id not in self._scored or not (subject := subject_in(run, result, criterion)):
                continue
            if is_example(subject, run.judge):
                self._scored.remove(case_id)
            elif subject.key in by_key:
                self.labels[case_id] = by_key[subject.key]
            elif case_id in drawn:
                self._changed.add(case_id)
        population = population_of(run)
        self._own_draw = {label.case_id for label in labels if label.drawn_from == population}

    def correction(self, metric: str) -> Correction:
        sample, obstacle = self._sample
        scored = [
            (result, value) for result in self._run.cases if (value := result.value(metric)) is not None
        ]
        human = {
            r.id: _human_score(metric_of(self._run, metric), self.labels[r.id], self._details[r.id])
            for r, _ in scored
            if r.id in sample
        }
        raw = self._run.metrics[metric].mean
        if unknown := [case_id for case_id, value in human.items() if value is None]:
            obstacle = (
                f"it is a share of claims, and {len(unknown)} {SHARES_MISSING} "
                f"({some(unknown, 3)}). Fill in 'share' beside each 0, "
                "and read the labels again with 'ragstage judge calibrate FILE'"
            )
        if obstacle or not human:
            return Correction(metric, raw, len(human), None, obstacle or "no sampled case has this score")
        found = corrected_mean(
            [value for _, value in scored],
            [human.get(result.id) for result, _ in scored],
            groups=[result.group for result, _ in scored],
            bounds=metric_of(self._run, metric).bounds,
        )
        return Correction(metric, raw, len(human), Estimate(found.mean, found.low, found.high))

    @cached_property
    def _sample(self) -> tuple[set[str], str | None]:
        """The cases whose labels are a random sample of the run, or else why there are none."""
        if self._scored <= self.labels.keys():
            return self._scored, None
        sample = self._labelled_start()
        if self._own_draw.isdisjoint(self._changed):
            sample |= self._own_draw & self.labels.keys()
        if len(sample) >= FEWEST_LABELS:
            return sample, None
        drawn = sum(any(label.drawn for label in given) for given in self.labels.values())
        if self._changed and drawn:
            return set(), f"{len(self._changed)} of the {ANSWERS_CHANGED}"
        if drawn < FEWEST_LABELS:
            return set(), f"it takes {FEWEST_LABELS} labels on cases drawn at random, and there are {drawn}"
        return set(), "over a tenth of the sample has no label, and cases that get skipped are seldom typical"

    def _labelled_start(self) -> set[str]:
        """The longest start of the drawing order in which nearly every case has a label.

        Where some answers have changed, the labels that still fit are those of the stable cases, which would
        flatter the run. So the sample ends at the first changed answer.
        """
        order = sorted(self._scored, key=sampling_key)
        seen: list[str] = []
        size = 0
        for place, case_id in enumerate(order[: int(len(self.labels) / _LEAST_FILLED) + 1], 1):
            if case_id in self._changed:
                return set(seen[:size]) if size >= ENOUGH_LABELS else set()
            if given := self.labels.get(case_id):
                seen.append(case_id)
                if len(seen) >= _LEAST_FILLED * place and any(label.drawn for label in given):
                    size = len(seen)
        return set(seen[:size])


def _human_score(metric: Metric, labels: Sequence[Label], result: CaseResult) -> float | None:
    """The raters' mean. A fail on faithfulness does not say how many of several claims are supported."""
    mean = fmean(label.value for label in labels)
    if metric.name != "faithfulness":
        return mean if metric.higher_is_better else 1 - mean
    assessment = result.assessments.get("faithfulness")
    has_one_claim = assessment is not None and len(assessment.claims) == 1
    shares = [label.value if label.share is None else label.share for label in labels]
    known = has_one_claim or all(label.value or label.share is not None for label in labels)
    return fmean(shares) if known else None
