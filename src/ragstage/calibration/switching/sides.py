"""What each of two judges says about the same answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from ragstage.calibration.agreement.measure import Judged
from ragstage.calibration.assessor import Progress, opened
from ragstage.calibration.labels.loading import LabelSet
from ragstage.calibration.labels.records import Rated, Subject, Verdict
from ragstage.calibration.labels.subjects import subject_in, verdict_from
from ragstage.calibration.loading import load_run
from ragstage.errors import InputError, did_you_mean
from ragstage.judges.registry import can_be_opened, capabilities_of
from ragstage.records.judgement import Assessment, JudgeInfo, Usage
from ragstage.records.run import Run
from ragstage.records.settings import JudgeSettings
from ragstage.store.database import Database

_UNSCORED = Verdict(None, "it gave no verdict")


@dataclass(frozen=True)
class Side:
    """What one of the two judges says: live, as kept in a run, or as stored in a file."""

    name: str
    info: JudgeInfo | None = None
    assessments: Mapping[str, Assessment] = field(default_factory=dict)
    """By the key of the subject."""
    usage: Usage = field(default_factory=Usage)

    def judged(self, rated: Sequence[Rated]) -> Judged:
        return Judged(self.name, [self._verdict(item) for item in rated], self.info)

    def _verdict(self, item: Rated) -> Verdict:
        if self.info is None:
            return item.stored.get(self.name, _UNSCORED)
        assessment = item.subject and self.assessments.get(item.subject.key)
        return verdict_from(assessment, item.subject) if assessment and item.subject else _UNSCORED


def labelled_subjects(labels: LabelSet) -> list[Subject]:
    return [item.subject for rated in labels.rated.values() for item in rated if item.subject]


def side_of(
    settings: JudgeSettings,
    subjects: Sequence[Subject],
    labels: LabelSet,
    database: Database,
    progress: Progress,
) -> Side:
    if settings.name in labels.stored_judges:
        return Side(settings.name)
    if not can_be_opened(settings.name):
        try:
            return kept_in(load_run(settings.name, database, details=True))
        except InputError as error:
            stored = did_you_mean(settings.name, [*labels.stored_judges, "local", "exact"])
            raise InputError(f"'{settings.name}' is no judge.{stored} As a run: {error}") from None
    with opened(settings, database, progress) as judge:
        asked = {subject.key: subject for subject in subjects if subject.criterion in judge.criteria}
        assessments = judge.assess([(subject.criterion, subject.sample) for subject in asked.values()])
        return Side(judge.info.name, judge.info, dict(zip(asked, assessments, strict=True)), judge.usage)


def kept_in(run: Run) -> Side:
    if run.judge is None:
        raise InputError(f"Run {run.id} was scored without a judge.")
    assessments = {
        subject.key: assessment
        for result in run.cases
        for criterion, assessment in result.assessments.items()
        if not criterion.startswith("gold.") and (subject := subject_in(run, result, criterion))
    }
    return Side(f"{run.judge.name} (run {run.id})", run.judge, assessments)


def with_server_of(old: JudgeSettings, new: JudgeSettings) -> JudgeSettings:
    """A server that was named for one protocol must not get the other's key."""
    if old.base_url or capabilities_of(new.name).protocol not in (None, capabilities_of(old.name).protocol):
        return old
    return replace(old, base_url=new.base_url, key_variable=new.key_variable)


def within_budget(settings: JudgeSettings, other: Side) -> JudgeSettings:
    """One --budget covers both judges."""
    if settings.budget is None:
        return settings
    return replace(settings, budget=max(settings.budget - (other.usage.cost or 0), 0))
