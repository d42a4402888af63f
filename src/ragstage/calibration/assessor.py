"""Putting many samples to a judge. The store's cache answers for those that it has seen."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from msgspec.structs import replace

from ragstage.calibration.agreement.records import Failures
from ragstage.calibration.labels.records import Rated, Verdict
from ragstage.calibration.labels.subjects import verdict_from
from ragstage.errors import InputError
from ragstage.judges.protocol import Judge
from ragstage.judges.registry import open_judge
from ragstage.records.judgement import Assessment, JudgeInfo, Sample, Usage
from ragstage.records.run import Run
from ragstage.records.settings import JudgeSettings
from ragstage.run.parallel import in_parallel
from ragstage.store.cache import ReplyCache
from ragstage.store.database import Database
from ragstage.store.runs import RunStore

Progress = Callable[[int, int], None]
NOTHING_TO_JUDGE = Verdict(None, "the row lacks text that the judge needs")


@dataclass(frozen=True)
class JudgeChoice:
    settings: JudgeSettings = field(default_factory=JudgeSettings)
    typed: bool = False
    """Whether the user named this judge. If not, a run's own judge takes its place."""
    progress: Progress = lambda done, total: None

    def settings_for(self, run: Run | None, database: Database) -> JudgeSettings:
        """Only this store's runs may name a judge: a run file could name any code to load, or any server."""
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
        return replace(self.settings, name=used.name, price=self.settings.price or used.price, **places)


class Assessor:
    def __init__(self, judge: Judge, runner: asyncio.Runner, concurrency: int, progress: Progress) -> None:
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

    def rule_out(self, criterion: str) -> None:
        """The judge turned out not to know it, which is no failure."""
        self.criteria = tuple(name for name in self.criteria if name != criterion)

    def require(self, criterion: str) -> None:
        if criterion not in self.criteria:
            raise InputError(
                f"The judge {self.info.name} cannot assess {criterion}, only {', '.join(self.criteria)}. "
                "Name another with --judge."
            )

    def assess(self, jobs: Sequence[tuple[str, Sample]]) -> list[Assessment]:
        """Each job is a criterion and a sample."""
        done: dict[int, Assessment] = {}

        async def work(at: int) -> None:
            done[at] = await self._judge.assess(*jobs[at])
            self.usage += done[at].usage or Usage()
            self._causes.append((jobs[at][0], done[at].reason if done[at].status == "failed" else None))
            self._progress(len(done), len(jobs))

        self._runner.run(in_parallel(work, range(len(jobs)), self._concurrency))
        return [done[at] for at in range(len(jobs))]

    def verdicts(self, rated: Sequence[Rated]) -> list[Verdict]:
        subjects = {item.subject.key: item.subject for item in rated if item.subject}
        assessments = self.assess([(subject.criterion, subject.sample) for subject in subjects.values()])
        by_key = dict(zip(subjects, map(verdict_from, assessments, subjects.values()), strict=True))
        return [by_key[item.subject.key] if item.subject else NOTHING_TO_JUDGE for item in rated]


@contextmanager
def opened(settings: JudgeSettings, database: Database, progress: Progress) -> Iterator[Assessor]:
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
