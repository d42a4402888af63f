"""The main job: take a test set through a pipeline, score it, and save the run."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from itertools import islice
from typing import TypeVar

from msgspec.structs import replace

from ragstage.errors import IncompleteError, InputError
from ragstage.metrics.comparability import IdAgreement
from ragstage.metrics.lists import with_context
from ragstage.pipelines.apps.pipeline import WatchedPipeline
from ragstage.pipelines.python import PythonPipeline
from ragstage.pipelines.session import KindUnknownError
from ragstage.records.judgement import Usage
from ragstage.records.run import CaseResult, Run, skimmed
from ragstage.redaction import redact_text
from ragstage.run.answers import AnswerScorer
from ragstage.run.cluster import Executor, executor_for
from ragstage.run.examine import Examiner, Task
from ragstage.run.finding.in_runs import RunFinder
from ragstage.run.finding.results import WARNING_START, warning_about, with_finding
from ragstage.run.parallel import in_parallel
from ragstage.run.plan import Job, Plan, planned
from ragstage.run.provenance import new_run, run_to_resume
from ragstage.run.recorder import Recorder
from ragstage.store.cache import ReplyCache
from ragstage.store.database import Database, StoreError
from ragstage.store.journal import CaseJournal, carry_journal_over
from ragstage.store.runs import RunStore

T = TypeVar("T")

_BATCH = 1000
"""Cases that wait on nothing are scored and saved this many at a time."""
_SECONDS_WORTH_SAVING = 3


class StoppedError(IncompleteError):
    """A run stopped early. `run` holds its results so far."""

    def __init__(self, message: str, run: Run) -> None:
        super().__init__(message)
        self.run = run


async def run_job(job: Job, database: Database) -> Run:
    return await job.carried_out(partial(_run, job, database))


async def _run(job: Job, database: Database) -> Run:
    store = RunStore(database)
    async with planned(job, database) as plan, AsyncExitStack() as stack:
        job = plan.job
        if plan.driver is None:
            _check_ids(plan)
        run, earlier = _starting_point(plan, store)
        examiner = Examiner(job.settings, plan.metrics, AnswerScorer(plan.judge), plan.corpus, plan.driver)
        examiner.journal_for = partial(CaseJournal, database, run.id)
        executor = await stack.enter_async_context(
            executor_for(examiner, job, plan.judge, ReplyCache(database))
        )
        with store.claimed(run.id):
            if (stored := store.find(run.id)) and stored.status == "finished":
                raise InputError(f"Run {run.id} has just been finished by another process.")
            recorder = Recorder(run, plan, store, examiner.scorer.usage)
            if earlier and plan.driver:  # what an earlier step returned may be the cause of an error
                crashed = [result.id for result in skimmed(earlier).cases if result.outcome == "error"]
                carry_journal_over(database, earlier.id, run.id, without=crashed)
            _announce_probes(plan)
            try:
                finder = RunFinder(plan, ReplyCache(database), examiner.journal_for)
                try:
                    plan.entries[:] = await finder.labelled()
                finally:
                    if finder.finder.usage != Usage():
                        examiner.scorer.usage["evidence"] += finder.finder.usage
                record = partial(_record, recorder, finder)
                await examine_all(_tasks(plan, run, earlier, recorder), plan, executor, record)
                recorder.ids.check()
            except IncompleteError as error:
                raise StoppedError(str(error), recorder.close("stopped")) from error
            except BaseException as error:
                with suppress(StoreError):  # the first error is the one to report
                    stopped = recorder.close("stopped")
                    if isinstance(error, InputError) and not (plan.driver or stopped.judge):
                        store.delete(run.id)  # nothing in it was paid for
                raise
            _count_probes(plan)
            _suggest_a_mark(plan)
            _suggest_threads(plan)
            return _with_warning(recorder.close("finished"), plan, store)


async def score_job(job: Job, database: Database) -> list[CaseResult]:
    """The results of a few recorded traces, with no run to save or summarize."""
    async with planned(job, database) as plan:
        examiner = Examiner(plan.job.settings, plan.metrics, AnswerScorer(plan.judge), plan.corpus)
        entries = await RunFinder(plan, ReplyCache(database)).labelled()
        tasks = [Task(at, entry.case, entry.trace) for at, entry in enumerate(entries)]
        return [with_finding(result, plan.metrics) for result in await examiner.examine(tasks)]


def _with_warning(run: Run, plan: Plan, store: RunStore) -> Run:
    """Says how much of the evidence was found by machine."""
    if warning := warning_about(entry.case for entry in plan.entries):
        others = (said for said in run.warnings if not said.startswith(WARNING_START))
        run = replace(run, warnings=(*others, redact_text(warning)))
        store.save_header(run)
    return run


def _announce_probes(plan: Plan) -> None:
    if plan.driver and plan.job.settings.probes and plan.driver.can_be_probed:
        plan.job.notify(
            "Probes call the pipeline a few more times for each failed case. --no-probes stops that."
        )


def _count_probes(plan: Plan) -> None:
    if plan.driver and (calls := plan.driver.probe_calls):
        steps = ", ".join(f"{count:,} to {step}" for step, count in calls.most_common())
        plan.job.notify(f"Probes made {calls.total():,} extra call{'s' * (calls.total() > 1)}: {steps}.")


def _suggest_a_mark(plan: Plan) -> None:
    pipeline = plan.driver and plan.driver.pipeline
    if isinstance(pipeline, WatchedPipeline) and pipeline.hides_its_search:
        plan.job.notify(
            'No search was seen in the app. Mark the function that searches with @ragstage.step("retrieve").'
        )


def _suggest_threads(plan: Plan) -> None:
    settings, pipeline = plan.job.settings, plan.driver and plan.driver.pipeline
    if isinstance(pipeline, PythonPipeline) and settings.concurrency is None:
        threads = min(settings.cases_at_once, len(plan.entries))
        saving = pipeline.seconds_waited * (1 - 1 / max(threads, 1))
        if saving >= _SECONDS_WORTH_SAVING:
            plan.job.notify(
                f"The pipeline's sync steps ran one at a time. If they are safe to run on several threads, "
                f"--concurrency {threads} would save up to {saving:,.0f} s."
            )


def _check_ids(plan: Plan) -> None:
    ids = IdAgreement()
    for entry in plan.entries:
        if ids.learns_from(entry.case) and (trace := entry.trace):
            ids.observe(entry.case, with_context(trace, None, plan.corpus) if plan.corpus else trace)
    ids.check()


def _starting_point(plan: Plan, store: RunStore) -> tuple[Run, Run | None]:
    """The run to write to, and the run whose results it builds on."""
    job, fresh = plan.job, new_run(plan, store)
    stopped = run_to_resume(fresh, store) if job.resume else None
    if stopped is None:
        if job.resume:
            job.notify("No run of these cases and settings was stopped or left errors, so a new one starts.")
        return fresh, job.rescore
    if stopped.status == "finished":  # it never changes, so a new run takes over its sound results
        job.notify(f"Retrying the errors of run {stopped.id}, as a new run.")
        if plan.driver is None:
            return fresh, job.rescore
        taken = f"Only the errors of run {stopped.id} were run again. The other results are that run's."
        stopped = replace(stopped, started=fresh.started, warnings=(*stopped.warnings, taken))
    else:
        job.notify(f"Resuming run {stopped.id}.")
    changed = ("The pipeline's file changed before this run was resumed, so its cases saw two versions.",)
    run = replace(
        fresh,
        id=fresh.id if stopped.status == "finished" else stopped.id,
        started=stopped.started,
        seconds=stopped.seconds,
        note=fresh.note or stopped.note,
        usage_by_criterion=stopped.usage_by_criterion,
        warnings=tuple(
            dict.fromkeys(stopped.warnings + fresh.warnings + changed * (stopped.code != fresh.code))
        ),
    )
    if plan.driver is None:  # recorded traces may have changed, and the cache holds every judgement
        return run, job.rescore
    return run, stopped


def _tasks(plan: Plan, run: Run, earlier: Run | None, recorder: Recorder) -> Iterator[Task]:
    """What is left to do, read as its turn comes. Results that stand as they are go first to the recorder."""
    results, verdicts = (earlier.cases, skimmed(earlier).cases) if earlier else ((), ())
    row_of = {verdict.id: row for row, verdict in enumerate(verdicts)}
    may_have_changed = run.judge and run.judge.may_change_unseen
    same_scoring = earlier and earlier.judge_identity == run.judge_identity and not may_have_changed
    same_scoring = same_scoring and earlier and earlier.definitions == run.definitions
    kept, to_do, retries = [], [], []
    for position, entry in enumerate(plan.entries):
        row = row_of.get(entry.case.id)
        if plan.driver is None or row is None:
            to_do.append(position)
        elif not verdicts[row].is_settled:
            retries.append(position)
        elif same_scoring and verdicts[row].scores.keys() == set(plan.metrics):
            kept.append((position, row))
        else:
            to_do.append(position)
    recorder.add([])  # shows the progress before the first case ends
    for batch in _batches(kept, _BATCH):
        recorder.add([(position, results[row]) for position, row in batch])
    for position in to_do:
        entry = plan.entries[position]
        if (row := row_of.get(entry.case.id)) is None:
            yield Task(position, entry.case, None if plan.driver else entry.trace)
        else:
            yield Task(position, entry.case, (result := results[row]).trace, result)
    # Retries come last, so that a step that hangs again cannot keep the other cases from running.
    yield from (Task(position, plan.entries[position].case) for position in retries)


def _batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    waiting = iter(items)
    return iter(lambda: list(islice(waiting, size)), [])


def _record(recorder: Recorder, finder: RunFinder, results: list[tuple[int, CaseResult]]) -> None:
    for _, result in results:
        finder.note(result)
    recorder.add(results)


async def examine_all(
    tasks: Iterable[Task],
    plan: Plan,
    executor: Executor,
    record: Callable[[list[tuple[int, CaseResult]]], None],
) -> None:
    """Hands `record` each batch of results as it comes, with their positions."""
    size = 1 if executor.waits else _BATCH
    put_off: list[Sequence[Task]] = []

    async def examine(batch: Sequence[Task]) -> None:
        try:
            results: list[CaseResult] = await executor.examine(batch)
        except KindUnknownError:
            put_off.append(batch)  # other cases will show the kind; the journal keeps this one's calls
        else:
            results = [with_finding(result, plan.metrics) for result in results]
            record([(task.position, result) for task, result in zip(batch, results, strict=True)])

    concurrency = executor.most_slots
    await in_parallel(examine, _batches(tasks, size), concurrency)
    if put_off and plan.driver:
        plan.driver.assume_text_chunks()
        await in_parallel(examine, list(put_off), concurrency)
