"""`judge calibrate`: a judge's verdicts set against people's labels."""

from collections.abc import Sequence
from contextlib import ExitStack

from ragstage.calibration.agreement.correction import corrections
from ragstage.calibration.agreement.measure import Judged, measure
from ragstage.calibration.agreement.records import CalibrationReport, Failures
from ragstage.calibration.agreement.stored import log_calibrations, verdicts_in
from ragstage.calibration.assessor import Assessor, JudgeChoice, opened
from ragstage.calibration.labels.loading import LabelSet, require_labels
from ragstage.calibration.labels.records import Rated, Verdict
from ragstage.calibration.store import LabelStore
from ragstage.errors import InputError, did_you_mean
from ragstage.judges.registry import can_be_opened, turns_judging_off
from ragstage.records.judgement import Usage
from ragstage.store.database import Database

_NOT_STORED = Verdict(None, "no verdict is stored")
_NOT_IN_RUN = Verdict(None, "not an answer of this run, whose judge cannot be asked now")


class VerdictSource:
    """Verdicts from wherever they are cheapest: the file, the run, and only then the judge."""

    def __init__(
        self, labels: LabelSet, choice: JudgeChoice, database: Database, *, calls: bool = True
    ) -> None:
        self._labels, self._choice, self._database, self._calls = labels, choice, database, calls
        self._stack = ExitStack()
        self._assessor: Assessor | None = None
        self._stored = chosen_stored(labels.stored_judges, choice)

    def __enter__(self) -> "VerdictSource":
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def usage(self) -> Usage:
        return self._assessor.usage if self._assessor else Usage()

    @property
    def failures(self) -> Failures:
        return self._assessor.failures if self._assessor else Failures()

    def judged(self, criterion: str, rated: Sequence[Rated]) -> list[Judged]:
        """None where there is no judge, or nothing that it could be asked."""
        if self._stored:
            return [
                Judged(name, [item.stored.get(name, _NOT_STORED) for item in rated]) for name in self._stored
            ]
        run = self._labels.run
        if run and run.judge and not self._choice.typed:
            held = verdicts_in(run, criterion, {item.id for item in rated}, self._database)
            others = [item for item in rated if item.subject and item.subject.key not in held]
            if others and (judge := self.live(criterion)):
                held |= {
                    i.subject.key: v for i, v in zip(others, judge.verdicts(others), strict=True) if i.subject
                }
            verdicts = [held.get(item.subject.key if item.subject else "", _NOT_IN_RUN) for item in rated]
            return [Judged(run.judge.name, verdicts, run.judge)] if held else []
        if any(item.subject for item in rated) and (judge := self.live(criterion)):
            verdicts = judge.verdicts(rated)
            return [Judged(judge.info.name, verdicts, judge.info)]
        named = self._choice.typed and not turns_judging_off(self._choice.settings.name)
        if named and not any(i.subject for i in rated):
            raise InputError(
                f"{self._labels.source}: a judge cannot be asked for '{criterion}'. It needs the answers, "
                "what they are judged against, and a criterion of ours (--criterion)."
            )
        return []

    def live(self, criterion: str) -> Assessor | None:
        """The judge itself, if it can be asked this. A run's judge must still be what it was."""
        run = None if self._choice.typed else self._labels.run
        settings = self._choice.settings_for(run, self._database)
        if self._stored or not self._calls or turns_judging_off(settings.name):
            return None
        if self._assessor is None:
            try:
                self._assessor = self._stack.enter_context(
                    opened(settings, self._database, self._choice.progress)
                )
            except InputError:
                if run is None:
                    raise
                return None  # it was an object in Python, or its file has gone
        if run and run.judge and run.judge.identity != self._assessor.info.identity:
            return None
        if len(self._labels.rated) == 1 and run is None:
            self._assessor.require(criterion)
        return self._assessor if criterion in self._assessor.criteria else None


def chosen_stored(names: Sequence[str], choice: JudgeChoice) -> list[str]:
    """All of a file's judges, or the one that --judge names. None if it names a judge to be asked."""
    name = choice.settings.name
    if not choice.typed:
        return list(names)
    if found := [stored for stored in names if stored.casefold() == name.casefold()]:
        return found[:1]
    if names and not can_be_opened(name):
        raise InputError(
            f"The file holds no verdicts of '{name}'.{did_you_mean(name, names)} It has: {', '.join(names)}."
        )
    return []


def calibrate(labels: LabelSet, choice: JudgeChoice, database: Database) -> CalibrationReport:
    """Logs what it finds, so that reports on runs by this judge show it."""
    require_labels(labels)
    with VerdictSource(labels, choice, database) as source:
        criteria = [
            measure(labels.scales[name], rated, source.judged(name, rated))
            for name, rated in labels.rated.items()
        ]
    log_calibrations(criteria, database, labels.source)
    run, notes = labels.run, list(labels.notes)
    if unjudged := [c.criterion for c in criteria if not c.judges]:
        notes.append(f"No judge's verdicts for {', '.join(unjudged)}, so only the raters are compared.")
    judges = {judge.identity for c in criteria for judge in c.judges}
    if run and run.judge and judges and run.judge.identity not in judges:
        notes.append(f"Run {run.id} was scored by another judge, whose status stays as it was.")
    fixed = corrections(run, LabelStore(database).labels(), database) if run else []
    return CalibrationReport(labels.source, run.id if run else None, criteria, fixed, source.usage, notes)
