"""Runs a setting on some of the cases at a time, and keeps its results as an ordinary run."""

import dataclasses
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial

from msgspec.structs import replace

from ragstage.errors import InputError
from ragstage.metrics.metric import NOT_RECORDED
from ragstage.metrics.names import built_in
from ragstage.pipelines.session import KindUnknownError
from ragstage.records.judgement import Usage
from ragstage.records.params import OWN_PARAMS
from ragstage.records.run import CaseResult, Run, Score
from ragstage.records.settings import RunSettings
from ragstage.run.answers import AnswerScorer
from ragstage.run.cluster import Executor, LocalExecutor, executor_for
from ragstage.run.examine import Examiner, Task
from ragstage.run.parallel import in_parallel
from ragstage.run.plan import Job, Plan, driver_for
from ragstage.run.provenance import new_run
from ragstage.run.recorder import Recorder
from ragstage.store.cache import ReplyCache
from ragstage.store.database import Database
from ragstage.store.journal import CaseJournal, carry_journal_over
from ragstage.store.runs import RunStore
from ragstage.sweep.builds import Builds
from ragstage.sweep.goal import RECALL, Goal
from ragstage.sweep.scores import Setting, measured

_DROPPED = Score("skipped", reason=NOT_RECORDED + "value for it", missing=True)
"""A whole run leaves out the default metrics that no case could be scored on."""
_RECALL_ALONE = {metric.name: metric for metric in [built_in(RECALL)] if metric}


class Trials:
    def __init__(self, sweep_id: str, plan: Plan, goal: Goal, builds: Builds, database: Database) -> None:
        self.runs: dict[Setting, Run] = {}
        """The saved runs, once they are closed."""
        self.on_case: Callable[[], None] = lambda: None
        self._sweep_id, self._plan, self._goal, self._builds = sweep_id, plan, goal, builds
        self._database, self._store = database, RunStore(database)
        self._recorders: dict[Setting, tuple[Recorder, AnswerScorer]] = {}
        self._searched: dict[Setting, tuple[Plan, list[tuple[int, CaseResult]]]] = {}
        self._earlier: dict[Setting, dict[str, CaseResult]] = {}

    @property
    def usage(self) -> Usage:
        return sum((run.usage for run in self.runs.values()), Usage())

    async def search(self, setting: Setting, positions: Sequence[int]) -> None:
        """Retrieves for these cases, and calls no generator. A pipeline without stages is left alone."""
        try:
            async with self._opened(setting, generates=False) as plan:
                if "retrieve" in plan.steps:
                    plan = dataclasses.replace(plan, metrics=_RECALL_ALONE)
                    results: list[tuple[int, CaseResult]] = []
                    await self._examine(plan, self._local(plan), positions, results.append)
                    setting.searches = {at: measured(result) for at, result in results}
                    self._searched[setting] = plan, results
                    self._note_witness(setting, results[0])
        except InputError as error:
            setting.end("failed", str(error))

    def end_searches(self) -> None:
        """A setting that goes no further keeps its searches as its run."""
        for setting, (plan, results) in self._searched.items():
            if not setting.is_in and setting.params != self._builds.baseline:
                self._recorder(setting, plan)[0].add(results)
                self.close(setting)
        self._searched.clear()

    async def run(self, setting: Setting, positions: Sequence[int]) -> None:
        """Runs those of the cases that the setting has no result for yet."""
        if all(at in setting.results for at in positions):
            return
        is_the_cause = True
        try:
            async with self._opened(setting, generates=self._goal.generates) as plan:
                recorder, scorer = self._recorder(setting, plan)

                def record(pair: tuple[int, CaseResult]) -> None:
                    recorder.add([pair])
                    setting.results[pair[0]] = measured(pair[1])
                    self._note_witness(setting, pair)
                    self.on_case()

                for at in positions:
                    if saved := self._earlier[setting].pop(plan.entries[at].case.id, None):
                        record((at, saved))
                examiner = Examiner(plan.job.settings, plan.metrics, scorer, plan.corpus, plan.driver)
                examiner.journal_for = partial(CaseJournal, self._database, setting.run_id)
                is_the_cause = False  # of a cluster that cannot be reached
                async with executor_for(
                    examiner, plan.job, plan.judge, ReplyCache(self._database)
                ) as executor:
                    is_the_cause = True
                    await self._examine(
                        plan, executor, [at for at in positions if at not in setting.results], record
                    )
                recorder.ids.check()
        except InputError as error:
            if not is_the_cause:
                raise
            setting.end("failed", str(error))

    def close(self, setting: Setting) -> None:
        """Sums up the setting's run. Unless it has every case, it is saved as stopped."""
        if setting in self._recorders:
            recorder, _ = self._recorders.pop(setting)
            waiting = self._earlier.pop(setting)
            entries = enumerate(self._plan.entries) if waiting else ()
            recorder.add([(at, waiting[entry.case.id]) for at, entry in entries if entry.case.id in waiting])
            self.runs[setting] = replace(recorder.close("finished"), cases=[])

    @asynccontextmanager
    async def _opened(self, setting: Setting, *, generates: bool) -> AsyncIterator[Plan]:
        """The sweep's plan, with this setting's pipeline, settings and metrics."""
        await self._check_build(setting)
        shared = "latency" not in self._goal.names  # a reused call has no latency of its own
        async with self._with_pipeline(setting, shared=shared, generates=generates) as plan:
            yield plan

    @asynccontextmanager
    async def _with_pipeline(self, setting: Setting, *, shared: bool, generates: bool) -> AsyncIterator[Plan]:
        async with self._builds.opened(setting.params, shared=shared, generates=generates) as (
            pipeline,
            abilities,
        ):
            job = self._job_for(setting)
            if not generates and "generate" in abilities.steps:
                steps = tuple(step for step in abilities.steps if step != "generate")
                abilities = dataclasses.replace(abilities, steps=steps, accepts_context=False)
                # Workers would load the whole pipeline, and call its generator.
                job = dataclasses.replace(job, settings=replace(job.settings, scheduler=None))
            metrics = self._goal.metrics_for(self._plan, job.settings, abilities.steps)
            driver = driver_for(pipeline, abilities, job.settings, metrics)
            yield dataclasses.replace(self._plan, job=job, metrics=metrics, driver=driver)

    def _job_for(self, setting: Setting) -> Job:
        job, params = self._plan.job, setting.params
        own = {name: params[name] for name in OWN_PARAMS if params.get(name) is not None}
        settings: RunSettings = replace(
            job.settings, params=params, sweep=self._sweep_id, probes=False, **own
        )
        return dataclasses.replace(
            job, settings=settings, keep_details=False, progress=lambda done, total: None
        )

    def _recorder(self, setting: Setting, plan: Plan) -> tuple[Recorder, AnswerScorer]:
        if setting not in self._recorders:
            remark = (
                f"This is a trial of sweep {self._sweep_id}, which may have ended it early on purpose, and "
                "which probes no failed case."
            )
            run = new_run(plan, self._store)
            run, results = replace(run, id=setting.run_id, warnings=(*run.warnings, remark)), []
            if saved := self._store.find(run.id) if plan.job.resume else None:
                run = replace(run, started=saved.started, usage_by_criterion=saved.usage_by_criterion)
                results = self._store.results(run.id, details=True)
                crashed = [result.id for result in results if result.outcome == "error"]
                carry_journal_over(self._database, run.id, run.id, without=crashed)
                results = [
                    replace(r, scores=dict.fromkeys(plan.metrics, _DROPPED) | r.scores) for r in results
                ]
            self._earlier[setting] = {result.id: result for result in results if result.is_settled}
            scorer = AnswerScorer(plan.judge)
            self._recorders[setting] = Recorder(run, plan, self._store, scorer.usage), scorer
        return self._recorders[setting]

    def _note_witness(self, setting: Setting, pair: tuple[int, CaseResult]) -> None:
        build = self._builds.of(setting.params)
        if build.witness is None and pair[1].trace and pair[1].trace.context:
            build.witness = setting, pair[0], _context_of(pair[1])

    async def _check_build(self, setting: Setting) -> None:
        """A later build may have replaced what this one searches, such as a collection in a vector store."""
        builds, build = self._builds, self._builds.of(setting.params)
        if builds.may_be_disturbed(setting.params) and build.witness:
            witness, position, context = build.witness
            again: list[tuple[int, CaseResult]] = []
            async with self._with_pipeline(witness, shared=False, generates=False) as plan:
                plan = dataclasses.replace(plan, metrics=_RECALL_ALONE)
                await self._examine(plan, self._local(plan), [position], again.append)
            if _context_of(again[0][1]) == context:
                build.checked_at = builds.made
            else:
                builds.rebuild_each_time()

    def _local(self, plan: Plan) -> Executor:
        settings = replace(plan.job.settings, repeat=1)
        return LocalExecutor(Examiner(settings, plan.metrics, AnswerScorer(None), plan.corpus, plan.driver))

    async def _examine(
        self,
        plan: Plan,
        executor: Executor,
        positions: Sequence[int],
        record: Callable[[tuple[int, CaseResult]], None],
    ) -> None:
        put_off: list[int] = []

        async def examine(at: int) -> None:
            try:
                (result,) = await executor.examine([Task(at, plan.entries[at].case)])
            except KindUnknownError:
                put_off.append(at)  # other cases will show the kind of chunk
            else:
                record((at, result))

        await in_parallel(examine, positions, min(executor.most_slots, len(positions)))
        if put_off and plan.driver:
            plan.driver.assume_text_chunks()
            await in_parallel(examine, list(put_off), executor.slots)


def _context_of(result: CaseResult) -> list[str | None]:
    return [chunk.text or chunk.id for chunk in (result.trace and result.trace.context) or ()]
