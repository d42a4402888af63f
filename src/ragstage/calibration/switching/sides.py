"""Getting the verdicts of the old and of the new judge on the same answers."""

import dataclasses
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from ragstage.calibration.assessor import Verdicts, open_assessor, verdicts_in_runs
from ragstage.calibration.labels.loading import LabelSet
from ragstage.calibration.labels.records import Subject
from ragstage.errors import InputError, did_you_mean
from ragstage.judges.registry import can_be_opened, capabilities_of
from ragstage.records.run import Run
from ragstage.records.settings import JudgeSettings
from ragstage.reports.progress import Advance
from ragstage.run.loading import load_saved_run
from ragstage.store.database import Database


@dataclasses.dataclass
class JudgeSwitch:
    """Two judges and the labels to measure them on.

    A judge's name may also be that of a run, or of a judge whose verdicts the file of labels holds.
    """

    old: JudgeSettings
    new: JudgeSettings
    labels: LabelSet
    database: Database
    progress: Advance = lambda done, total: None
    _spent: float = 0
    """One --budget covers both judges."""

    def ask_old(self, name: str, others: Sequence[Subject] = ()) -> Verdicts:
        """Asks the old judge. Unless it has a server, it uses the new one's if the provider is the same."""
        old, new = replace(self.old, name=name), self.new
        if not old.base_url and capabilities_of(new.name).protocol in (None, capabilities_of(name).protocol):
            old = replace(old, base_url=new.base_url, key_variable=new.key_variable)
        return self.ask(old, others)

    def ask(self, settings: JudgeSettings, others: Sequence[Subject] = ()) -> Verdicts:
        """A judge's verdicts on the labelled answers, and on these others."""
        if settings.name in self.labels.stored_judges:
            return Verdicts(settings.name)
        if not can_be_opened(settings.name):
            try:
                run = load_saved_run(settings.name, self.database)
                return self.kept_in([run], {result.id for result in run.cases})
            except InputError as error:
                stored = did_you_mean(settings.name, [*self.labels.stored_judges, "local", "exact"])
                raise InputError(f"'{settings.name}' is not a judge.{stored} As a run: {error}") from None
        if settings.budget is not None:
            settings = replace(settings, budget=max(settings.budget - self._spent, 0))
        with open_assessor(settings, self.database, self.progress) as judge:
            verdicts = judge.ask([*(item.subject for item in self.labels.answers), *others])
        self._spent += judge.usage.cost or 0
        return verdicts

    def kept_in(self, runs: Sequence[Run], ids: Collection[str]) -> Verdicts:
        kept = verdicts_in_runs(runs, ids, self.database)
        return dataclasses.replace(kept, name=f"{kept.name} (run {runs[0].id})")
