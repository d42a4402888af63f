"""`judge calibrate`: measuring a judge against people's labels, and logging the result."""

import dataclasses
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext, suppress

from msgspec.structs import replace

from ragstage.calibration.agreement.correction import corrections
from ragstage.calibration.agreement.measure import measure
from ragstage.calibration.agreement.records import (
    Calibration,
    CalibrationReport,
    JudgeAgreement,
    LoggedCalibration,
)
from ragstage.calibration.agreement.standing import keep_verdicts
from ragstage.calibration.assessor import Assessor, JudgeChoice, Verdicts, open_assessor, verdicts_in_runs
from ragstage.calibration.labels.loading import LabelSet
from ragstage.calibration.labels.records import Rated
from ragstage.calibration.store import LabelStore
from ragstage.errors import InputError
from ragstage.judges.registry import turns_judging_off
from ragstage.records.base import now
from ragstage.records.judgement import Usage
from ragstage.store.database import Database


class VerdictSource(ExitStack):
    """Takes verdicts from wherever they cost least: the file, then the run, and only then the judge."""

    def __init__(self, labels: LabelSet, choice: JudgeChoice, database: Database, calls: bool = True) -> None:
        super().__init__()
        self._labels, self._choice, self._database, self._calls = labels, choice, database, calls
        self._stored = choice.among_stored(labels.stored_judges)
        self._run = None if choice.typed else labels.run
        self.assessor: Assessor | None = None

    @property
    def usage(self) -> Usage:
        return self.assessor.usage if self.assessor else Usage()

    def verdicts(self, criterion: str, rated: Sequence[Rated]) -> list[Verdicts]:
        """Returns each judge's verdicts. Empty if there is no judge, or nothing that it could be asked."""
        if self._stored:
            return [Verdicts(name) for name in self._stored]
        subjects = [item.subject for item in rated if item.subject]
        if self._run and self._run.judge:
            kept = verdicts_in_runs([self._run], {item.id for item in rated}, self._database)
            others = [subject for subject in subjects if subject.key not in kept.assessments]
            if others and (judge := self.live(criterion)):
                asked = judge.ask(others).assessments
                return [dataclasses.replace(kept, assessments=kept.assessments | asked)]
            return [kept] if len(others) < len(subjects) else []
        if not subjects and self._choice.typed and not turns_judging_off(self._choice.settings.name):
            raise InputError(
                f"{self._labels.source}: a judge cannot be asked for '{criterion}'. It needs the answers, "
                "what they are judged against, and one of ragstage's criteria (--criterion)."
            )
        return [judge.ask(subjects)] if subjects and (judge := self.live(criterion)) else []

    def live(self, criterion: str) -> Assessor | None:
        """The judge itself, if it can assess this criterion. A run's judge must not have changed since."""
        run, settings = self._run, self._choice.settings_for(self._run, self._database)
        if self._stored or not self._calls or turns_judging_off(settings.name):
            return None
        # A run's judge may have been an object in Python, or its file may be gone.
        with suppress(InputError) if run else nullcontext():
            self.assessor = self.assessor or self.enter_context(
                open_assessor(settings, self._database, self._choice.progress)
            )
        judge = self.assessor
        if judge is None or (run and run.judge and run.judge.identity != judge.info.identity):
            return None
        if criterion not in judge.criteria and len(self._labels.rated) == 1 and run is None:
            raise InputError(
                f"The judge {judge.info.name} cannot assess {criterion}, only {', '.join(judge.criteria)}. "
                "Name another with --judge."
            )
        return judge if criterion in judge.criteria else None


def calibrate(labels: LabelSet, choice: JudgeChoice, database: Database) -> CalibrationReport:
    """Measures the judge on each criterion, and logs the result so that reports on its runs show it."""
    labels.require_some()
    store = LabelStore(database)
    if not labels.stands_alone:  # whoever asks for the figures has ended the blind samples
        store.release(label for label in store.labels() if label.criterion in labels.rated)
    with VerdictSource(labels, choice, database) as source:
        criteria = [
            measure_and_save(labels, name, source.verdicts(name, rated), database)
            for name, rated in labels.rated.items()
        ]
    run, notes = labels.run, list(labels.notes)
    if unjudged := [c.criterion for c in criteria if not c.judges]:
        notes.append(f"No judge's verdicts for {', '.join(unjudged)}, so only the raters are compared.")
    judges = {judge.identity for c in criteria for judge in c.judges}
    if run and run.judge and judges and run.judge.identity not in judges:
        notes.append(f"Run {run.id} was scored by another judge, whose status stays as it was.")
    fixed = corrections(run, store.labels(), database) if run else []
    return CalibrationReport(labels.source, run.id if run else None, criteria, fixed, source.usage, notes)


def measure_and_save(
    labels: LabelSet, criterion: str, judges: Sequence[Verdicts], database: Database
) -> Calibration:
    """Measures the judges, and saves what later reports on their runs need, unless many verdicts failed.

    For the store's labels that is the verdicts. A file may be gone by then, so its figures are logged.
    """
    scale, rated = labels.scales[criterion], labels.rated[criterion]
    calibration = measure(scale, rated, judges)
    sound = [one for one in calibration.judges if one.consensus.cases and not one.failures.too_many]
    for judge in sound:
        if labels.stands_alone:
            _log(judge, calibration, labels.source, LabelStore(database))
        else:
            (judged,) = (judged for judged in judges if judged.name == judge.name)
            keep_verdicts(judged, scale, (item.subject for item in rated), database)
    return calibration


def _log(judge: JudgeAgreement, calibration: Calibration, source: str, store: LabelStore) -> None:
    """Logs the judge's calibration on a file, unless the last entry says exactly the same."""
    if judge.identity is None:
        return
    entry = LoggedCalibration(
        time=now(),
        judge=judge.name,
        identity=judge.identity,
        reported_models=judge.reported_models,
        criterion=calibration.criterion,
        source=source,
        cases=judge.consensus.cases,
        kappa=judge.consensus.kappa,
        raters=len(calibration.raters.raters),
        shared=calibration.raters.shared,
        alpha=calibration.raters.alpha,
    )
    last = {(one.identity, one.criterion, one.source): one for one in store.calibrations()}
    earlier = last.get((entry.identity, entry.criterion, entry.source))
    if earlier is None or replace(earlier, time=entry.time) != entry:
        store.log(entry)
