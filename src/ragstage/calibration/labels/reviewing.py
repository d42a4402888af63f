"""What a rater sees after labelling a sample: where the judge or another rater said otherwise."""

from collections import defaultdict
from typing import NamedTuple

from msgspec.structs import replace

from ragstage.calibration.agreement.measure import measure
from ragstage.calibration.agreement.records import Calibration, Figure
from ragstage.calibration.assessor import verdicts_in_runs
from ragstage.calibration.labels.labelling import scale_for
from ragstage.calibration.labels.loading import rated_from
from ragstage.calibration.labels.records import Label, Subject
from ragstage.calibration.store import LabelStore
from ragstage.records.run import Run
from ragstage.store.database import Database


class LabelledCase(NamedTuple):
    subject: Subject
    own: Label
    others: list[Label]
    judge: float | None
    """The level nearest to the judge's verdict."""
    reason: str

    @property
    def judge_differs(self) -> bool:
        return self.judge not in (None, self.own.value)

    @property
    def raters_differ(self) -> bool:
        return any(label.value != self.own.value for label in self.others)


class Review(NamedTuple):
    cases: list[LabelledCase]
    """Only those that this rater has labelled."""
    calibration: Calibration
    """On this run's answers, in all finished samples."""
    revised: int
    blind_kappa: Figure
    """As it was before any label was revised."""


def review_of(run: Run, criterion: str, rater: str, sample: list[Subject], database: Database) -> Review:
    """Calls no judge and saves nothing. The rater must have labelled some of the sample."""
    scale = scale_for(run, criterion)
    labels = list(filter(scale.fits, LabelStore(database).labels()))
    ids = {label.case_id for label in labels} | {subject.case_id for subject in sample}
    judged = verdicts_in_runs([run], ids, database)
    labels = [label for label in labels if label.key in judged.assessments]
    by_key = defaultdict[str, dict[str, Label]](dict)
    for label in labels:
        by_key[label.key][label.rater] = label
    cases = []
    for subject in sample:
        if own := by_key[subject.key].pop(rater, None):  # a repeat of the same text is listed once
            verdict = judged.about(subject)
            level = None if verdict.value is None else scale.nearest(verdict.value).value
            cases.append(
                LabelledCase(subject, own, list(by_key[subject.key].values()), level, verdict.reason)
            )
    labels = [label for label in labels if not label.held]
    first = [replace(one, value=one.value if one.blind_value is None else one.blind_value) for one in labels]
    current, blind = (measure(scale, rated_from(some, scale, database), [judged]) for some in (labels, first))
    revised = sum(one.value != other.value for one, other in zip(labels, first, strict=True))
    return Review(cases, current, revised, blind.judges[0].consensus.kappa)
