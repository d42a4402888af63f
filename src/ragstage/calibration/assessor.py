"""Asking a judge about many samples. The store's cache answers for those that it has seen."""

import asyncio
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from msgspec.structs import replace

from ragstage.calibration.agreement.records import Failures
from ragstage.calibration.labels.records import JudgeVerdict, Rated, Subject
from ragstage.calibration.labels.subjects import detailed_results, subject_in, verdict_from
from ragstage.errors import InputError, did_you_mean
from ragstage.judges.protocol import Judge
from ragstage.judges.registry import can_be_opened, open_judge
from ragstage.records.judgement import Assessment, JudgeInfo, Sample, Usage
from ragstage.records.run import Run
from ragstage.records.settings import JudgeSettings
from ragstage.reports.progress import Advance
from ragstage.run.answers import assess_as_read
from ragstage.run.parallel import in_parallel
from ragstage.store.cache import ReplyCache
from ragstage.store.database import Database
from ragstage.store.runs import RunStore


@dataclass(frozen=True)
class Verdicts:
    """What one judge says about answers: asked just now, kept in a run, or stored in a file of labels."""

    name: str
    info: JudgeInfo | None = None
    """None for verdicts in a file, which each answer carries itself."""
    assessments: dict[str, Assessment] = field(default_factory=dict)
    """By the key of the subject."""
    why_missing: str = "no verdict is stored"
    usage: Usage = field(default_factory=Usage)

    def about(self, subject: Subject | None) -> JudgeVerdict:
        found = subject and self.assessments.get(subject.key)
        return verdict_from(found, subject) if found and subject else JudgeVerdict(None, self.why_missing)

    def on(self, item: Rated) -> JudgeVerdict:
        return (None if self.info else item.stored.get(self.name)) or self.about(item.subject)


def verdicts_in_runs(runs: Sequence[Run], ids: Collection[str], database: Database) -> Verdicts:
    """One judge's verdicts on these cases. Where several runs scored an answer, the first run counts."""
    if (judge := runs[0].judge) is None:
        raise InputError(f"Run {runs[0].id} was scored without a judge.")
    assessments = {
        subject.key: assessment
        for run in reversed(runs)
        for result in detailed_results(run, ids, database).values()
        for criterion, assessment in result.assessments.items()
        if not criterion.startswith("gold.") and (subject := subject_in(run, result, criterion))
    }
    why_missing = "not an answer of this run, whose judge cannot be asked now"
    return Verdicts(judge.name, judge, assessments, why_missing)


@dataclass(frozen=True)
class JudgeChoice:
    """The judge that a command was given."""

    settings: JudgeSettings = field(default_factory=JudgeSettings)
    typed: bool = False
    """Whether the user named this judge. If not, a run's own judge takes its place."""
    progress: Advance = lambda done, total: None
    options_typed: bool = False
    """If not, the model's options are the config's, which belong to another judge than a run's own."""

    def settings_for(self, run: Run | None, database: Database) -> JudgeSettings:
        """The named judge, or else the run's own.

        Only this store's runs may name a judge: a run file could name any code to load, or any server.
        """
        own = None if self.typed or run is None else RunStore(database).find(run.id)
        if own is None or own.judge is None:
            return self.settings
        used = own.settings.judge
        places = {
            name: getattr(self.settings, name) or getattr(used, name)
            for name in ("base_url", "model_dir", "rubrics")
        }
        if places["base_url"] == used.base_url:  # its key was named for that server alone
            places["key_variable"] = self.settings.key_variable or used.key_variable
        places["options"] = self.settings.options if self.options_typed else used.options
        return replace(self.settings, name=used.name, price=self.settings.price or used.price, **places)

    def among_stored(self, names: Sequence[str]) -> list[str]:
        """All the judges whose verdicts a file holds, or the named one. Empty if that one must be asked."""
        name = self.settings.name
        found = [stored for stored in names if stored.casefold() == name.casefold()]
        if self.typed and names and not found and not can_be_opened(name):
            raise InputError(
                f"The file holds no verdicts of '{name}'.{did_you_mean(name, names)} "
                f"It has: {', '.join(names)}."
            )
        return found[:1] if self.typed else list(names)


class Assessor:
    """An open judge, with a count of what it has used and of how often it failed."""

    def __init__(self, judge: Judge, runner: asyncio.Runner, concurrency: int, progress: Advance) -> None:
        self.usage = Usage()
        self._causes: list[tuple[str, str | None]] = []
        self.criteria = judge.criteria
        self._judge, self._runner = judge, runner
        self._concurrency, self._progress = concurrency, progress

    @property
    def info(self) -> JudgeInfo:
        return self._judge.info

    @property
    def failures(self) -> Failures:
        return Failures.among([cause for criterion, cause in self._causes if criterion in self.criteria])

    def assess(self, jobs: Sequence[tuple[str, Sample]]) -> list[Assessment]:
        """Assesses each sample on its criterion, several at once, and returns the results in order."""
        done: dict[int, Assessment] = {}

        async def work(at: int) -> None:
            done[at] = await assess_as_read(self._judge, *jobs[at])
            self.usage += done[at].usage or Usage()
            self._causes.append((jobs[at][0], done[at].reason if done[at].status == "failed" else None))
            self._progress(len(done), len(jobs))

        self._runner.run(in_parallel(work, range(len(jobs)), self._concurrency))
        return [done[at] for at in range(len(jobs))]

    def ask(self, subjects: Iterable[Subject | None]) -> Verdicts:
        """Assesses each subject once, if the judge knows its criterion."""
        asked = {s.key: (s.criterion, s.sample) for s in subjects if s and s.criterion in self.criteria}
        assessments = dict(zip(asked, self.assess(list(asked.values())), strict=True))
        why_missing = "the row lacks text that the judge needs"
        return Verdicts(self.info.name, self.info, assessments, why_missing, self.usage)


@contextmanager
def open_assessor(settings: JudgeSettings, database: Database, progress: Advance) -> Iterator[Assessor]:
    async def open_in_loop() -> Judge | None:
        return open_judge(settings, ReplyCache(database))

    with asyncio.Runner() as runner:
        judge = runner.run(open_in_loop())
        if judge is None:
            raise InputError("This needs a judge, and 'none' is set. Name one with --judge.")
        try:
            yield Assessor(judge, runner, settings.concurrency, progress)
        finally:
            runner.run(judge.aclose())
