"""Runs a setting on some of the cases at a time, and keeps its results as an ordinary run."""

import dataclasses
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import partial

from msgspec.structs import replace

from ragstage.errors import InputError
from ragstage.metrics.metric import NOT_RECORDED
from ragstage.metrics.names import built_in
from ragstage.records.judgement import Usage
from ragstage.records.params import OWN_PARAMS
from ragstage.records.run import CaseResult, Run, Score
from ragstage.records.settings import RunSettings
from ragstage.run.answers import AnswerScorer
from ragstage.run.cluster import LocalExecutor, executor_for
from ragstage.run.evaluate import examine_all
from ragstage.run.examine import Examiner, Task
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

Results = list[tuple[int, CaseResult]]
_DROPPED = Score("skipped", reason=NOT_RECORDED + "value for it", missing=True)
"""A whole run leaves out the default metrics that no case could be scored on."""
_RECALL_ALONE = {metric.name: metric for metric in [built_in(RECALL)] if metric}


class Trials:
    def __init__(self, sweep_id: str, plan: Plan, goal: Goal, builds: Builds, database: Database) -> None:
        self.runs: dict[Setting, Run] = {}
        """The saved runs, once they are closed."""
        self.warnings: list[str] = []
        """For every trial's run."""
        self.on_case: Callable[[], None] = lambda: None
        self._sweep_id, self._plan, self._goal, self._builds = sweep_id, plan, goal, builds
        self._database, self._store = database, RunStore(database)
        self._recorders: dict[Setting, tuple[Recorder, AnswerScorer]] = {}
        self._last_made: Run | None = None
        self._searched: dict[Setting, tuple[Plan, Results]] = {}
        self._earlier: dict[Setting, dict[int, CaseResult]] = {}
        """The results from before --resume, until the sweep comes to their cases again."""

    @property
    def usage(self) -> Usage:
        return sum((run.usage for run in self.runs.values()), Usage())

    async def search(self, setting: Setting, positions: Sequence[int]) -> None:
        """Retrieves for these cases, and calls no generator. A pipeline without stages is left alone."""
        with _failing(setting):
            async with self._opened(setting, generates=False) as plan:
                if "retrieve" in plan.steps:
                    plan = dataclasses.replace(plan, metrics=_RECALL_ALONE)
                    results = await _retrieved(plan, positions)
                    setting.searches = {at: measured(result) for at, result in results}
                    self._searched[setting] = plan, results
                    self._note_witness(setting, results[0])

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
        async with AsyncExitStack() as stack:
            with _failing(setting):
                plan = await stack.enter_async_context(self._opened(setting, generates=self._goal.generates))
            if setting.status == "failed":
                return
            recorder, scorer = self._recorder(setting, plan)
            record, saved = partial(self._record, setting), self._earlier[setting]
            record([(at, saved.pop(at)) for at in positions if at in saved])
            examiner = Examiner(plan.job.settings, plan.metrics, scorer, plan.corpus, plan.driver)
            examiner.journal_for = partial(CaseJournal, self._database, setting.run_id)
            cache = ReplyCache(self._database)
            executor = await stack.enter_async_context(executor_for(examiner, plan.job, plan.judge, cache))
            with _failing(setting):
                tasks = _tasks(plan, (at for at in positions if at not in setting.results))
                await examine_all(tasks, plan, executor, record)
                recorder.ids.check()

    def close(self, setting: Setting) -> None:
        """Sums up the setting's run. Unless it has every case, it is saved as stopped."""
        if setting in self._recorders:
            recorder, _ = self._recorders.pop(setting)
            recorder.add(list(self._earlier.pop(setting).items()))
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
            run = self._last_made = new_run(plan, self._store, self._last_made)
            run, results = (
                replace(run, id=setting.run_id, warnings=(*run.warnings, *self.warnings, remark)),
                [],
            )
            if saved := self._store.find(run.id) if plan.job.resume else None:
                run = replace(run, started=saved.started, usage_by_criterion=saved.usage_by_criterion)
                results = [*self._store.results(run.id, details=True)]
                crashed = [result.id for result in results if result.outcome == "error"]
                carry_journal_over(self._database, run.id, run.id, without=crashed)
                results = [
                    replace(r, scores=dict.fromkeys(plan.metrics, _DROPPED) | r.scores) for r in results
                ]
            settled = {result.id: result for result in results if result.is_settled}
            ids = (entry.case.id for entry in plan.entries if settled)
            self._earlier[setting] = {at: settled[one] for at, one in enumerate(ids) if one in settled}
            scorer = AnswerScorer(plan.judge)
            self._recorders[setting] = Recorder(run, plan, self._store, scorer.usage), scorer
        return self._recorders[setting]

    def _record(self, setting: Setting, results: Results) -> None:
        self._recorders[setting][0].add(results)
        for position, result in results:
            setting.results[position] = measured(result)
            self._note_witness(setting, (position, result))
        self.on_case()

    def _note_witness(self, setting: Setting, pair: tuple[int, CaseResult]) -> None:
        build = self._builds.of(setting.params)
        if build.witness is None and pair[1].trace and pair[1].trace.context:
            build.witness = setting, pair[0], _context_of(pair[1])

    async def _check_build(self, setting: Setting) -> None:
        """A later build may have replaced what this one searches, such as a collection in a vector store."""
        builds, build = self._builds, self._builds.of(setting.params)
        if builds.may_be_disturbed(setting.params) and build.witness:
            witness, position, context = build.witness
            async with self._with_pipeline(witness, shared=False, generates=False) as plan:
                ((_, again),) = await _retrieved(dataclasses.replace(plan, metrics=_RECALL_ALONE), [position])
            if _context_of(again) == context:
                build.checked_at = builds.made
            else:
                builds.rebuild_each_time()


@contextmanager
def _failing(setting: Setting) -> Iterator[None]:
    """An error that one setting causes ends that setting, and not the sweep."""
    try:
        yield
    except InputError as error:
        setting.end("failed", str(error))


def _tasks(plan: Plan, positions: Iterable[int]) -> list[Task]:
    return [Task(at, plan.entries[at].case) for at in positions]


async def _retrieved(plan: Plan, positions: Sequence[int]) -> Results:
    """Examines these cases here, for their recall alone."""
    settings, results = replace(plan.job.settings, repeat=1), Results()
    examiner = Examiner(settings, plan.metrics, AnswerScorer(None), plan.corpus, plan.driver)
    await examine_all(_tasks(plan, positions), plan, LocalExecutor(examiner), results.extend)
    return results


def _context_of(result: CaseResult) -> list[str | None]:
    return [chunk.text or chunk.id for chunk in (result.trace and result.trace.context) or ()]
