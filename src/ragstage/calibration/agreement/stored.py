"""Calibrating a run's judge from the verdicts that the run holds, with no call to the judge."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from msgspec.structs import replace

from ragstage.calibration.agreement.measure import Judged, measure
from ragstage.calibration.agreement.records import STORE, Calibration, LoggedCalibration
from ragstage.calibration.labels.records import Label, Rated, Scale, Subject, Verdict
from ragstage.calibration.labels.scales import scale_of
from ragstage.calibration.labels.subjects import criteria_of, detailed, subject_in, verdict_from
from ragstage.calibration.store import LabelStore, now
from ragstage.records.run import Run
from ragstage.store.database import Database


def rated_from(labels: Iterable[Label], scale: Scale, database: Database) -> list[Rated]:
    """Leaves out labels that were given on an earlier scale of a rubric."""
    ratings: dict[str, dict[str, float]] = defaultdict(dict)
    for label in labels:
        if scale.fits(label):
            ratings[label.key][label.rater] = label.value
    subjects = LabelStore(database).subjects(ratings)
    return [rated_subject(subjects[key], given) for key, given in ratings.items()]


def rated_subject(subject: Subject, ratings: dict[str, float]) -> Rated:
    sample = subject.sample
    shown = sample.context[0] if subject.criterion == "retrieval" else sample.answer
    return Rated(subject.case_id, ratings, subject, subject.group, subject.generator, sample.question, shown)


def verdicts_in(run: Run, criterion: str, ids: Collection[str], database: Database) -> dict[str, Verdict]:
    """By the key of the subject."""
    return {
        subject.key: verdict_from(result.assessments[criterion], subject)
        for result in detailed(run, ids, database).values()
        if criterion in result.assessments and (subject := subject_in(run, result, criterion))
    }


def current_calibration(run: Run, database: Database) -> list[Calibration]:
    """For each criterion with labels on this run's answers. It is not logged: see `log_calibrations`."""
    if run.judge is None:
        return []
    labels, found = LabelStore(database).labels(), []
    for criterion in criteria_of(run):
        scale = scale_of(criterion, run.judge.rubrics)
        ids = {label.case_id for label in labels if label.criterion == criterion}
        verdicts: Mapping[str, Verdict] = verdicts_in(run, criterion, ids, database)
        if rated := rated_from((label for label in labels if label.key in verdicts), scale, database):
            given = [verdicts[item.subject.key] for item in rated if item.subject]
            found.append(measure(scale, rated, [Judged(run.judge.name, given, run.judge)]))
    return found


def log_calibrations(calibrations: Iterable[Calibration], database: Database, source: str = STORE) -> None:
    """From now on, reports on runs by the same judge show these figures. A mere repeat is not logged."""
    store = LabelStore(database)
    last = {(entry.identity, entry.criterion, entry.source): entry for entry in store.calibrations()}
    for calibration in calibrations:
        for judge in calibration.judges:
            if judge.identity is None or not judge.consensus.cases or judge.failures.too_many:
                continue
            raters = calibration.raters
            entry = LoggedCalibration(
                time=now(),
                judge=judge.name,
                identity=judge.identity,
                reported_models=judge.reported_models,
                criterion=calibration.criterion,
                source=source,
                cases=judge.consensus.cases,
                kappa=judge.consensus.kappa,
                raters=len(raters.raters),
                shared=raters.shared,
                alpha=raters.alpha,
            )
            earlier = last.get((entry.identity, entry.criterion, entry.source))
            if earlier is None or replace(earlier, time=entry.time) != entry:
                store.log(entry)
