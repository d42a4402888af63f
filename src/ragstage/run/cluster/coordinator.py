"""The process that hands cases to workers, writes the store, and sends every request to an LLM.

The rate limit, the budget and the reply cache therefore cover the whole cluster, and workers need no key.
"""

# mypy: allow-untyped-calls

import asyncio
import logging
import pickle
import secrets
import time
from collections.abc import AsyncIterator, Coroutine, Sequence
from concurrent.futures import CancelledError as DaskCancelledError
from contextlib import asynccontextmanager, suppress
from typing import Any, Self

from distributed import Client, KilledWorker, Queue
from msgspec.structs import replace

from ragstage import __version__
from ragstage.errors import IncompleteError, InputError, RagstageError
from ragstage.judges.protocol import Cache, Judge
from ragstage.metrics.own import pack_for_workers
from ragstage.records.endpoint import Endpoint
from ragstage.records.judgement import Assessment, Sample
from ragstage.records.run import CaseResult
from ragstage.run.cluster import Executor
from ragstage.run.cluster.worker import JobDescription, end_job, examine_batch
from ragstage.run.examine import Examiner, Task
from ragstage.run.plan import Job
from ragstage.run.provenance import pipeline_code

_SECONDS_TO_CONNECT = 10
_SECONDS_BETWEEN_WORKER_COUNTS = 1
_SECONDS_WITHOUT_WORKERS = 300
_SECONDS_AFTER_CLOSE = 0.05
"""A closed client still tries to send its last message, and may log that it failed."""
_MOST_WORKERS = 512
_SCHEDULER_ERRORS = (OSError, KeyError, AttributeError, RuntimeError)
"""What Dask's client raises once its scheduler is gone."""
_KEPT = "Finished cases are saved."


def _has_no_traceback(record: logging.LogRecord) -> bool:
    return not record.exc_info


class Coordinator:
    def __init__(
        self, examiner: Examiner, job: Job, judge: Judge | None, cache: Cache, local: Executor
    ) -> None:
        """Each worker takes as many batches at once as the `local` executor would."""
        own = examiner.own_metrics
        self._own_metrics = pack_for_workers(examiner.settings, own) if own else b""
        self.waits, each = local.waits, local.slots
        self.slots, self.most_slots = each, each * _MOST_WORKERS
        self._examiner, self._job, self._judge, self._cache, self._each = examiner, job, judge, cache, each
        self._address = job.settings.scheduler
        self._name = f"ragstage-{secrets.token_hex(8)}"
        self._free = asyncio.Semaphore(each)
        self._lost: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        self._stopped: RagstageError | None = None
        self._answering: set[asyncio.Task[None]] = set()
        self._reply_queues: dict[str, Any] = {}
        self._begun: set[str] = set()
        self._closing = False
        self._client: Any = None

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[Self]:
        try:
            self._client = Client(
                self._address, asynchronous=True, set_as_default=False, timeout=_SECONDS_TO_CONNECT
            )
            await self._client
        except (OSError, ValueError, TypeError, NotImplementedError):
            if self._client:
                await self._client.close()
            raise InputError(
                f"No Dask scheduler answers at {self._address}. Give --scheduler the address that "
                "'dask scheduler' prints, such as tcp://127.0.0.1:8786."
            ) from None
        # Dask logs tracebacks when the scheduler is lost, which is reported here as an error.
        handlers = list(logging.getLogger("distributed").handlers)
        for handler in handlers:
            handler.addFilter(_has_no_traceback)
        calls = await Queue(self._name, self._client)
        self._add_slots_for(len(await self._client.nthreads()))
        serving, watching = map(self._in_background, (self._serve(calls), self._watch_workers()))
        try:
            yield self
            if self._answering:  # a dead worker's judgements are paid for, so they go into the cache
                await asyncio.wait(self._answering)
        finally:
            self._closing = True
            for task in (watching, *self._answering):
                task.cancel()
            if not self._lost.done() and self._client.status == "running":
                with suppress(*_SCHEDULER_ERRORS):
                    async with asyncio.timeout(_SECONDS_TO_CONNECT):
                        await self._client.run(end_job, self._name, on_error="ignore")
                        await calls.put(b"")
                        await serving  # saves the finished steps that were still on their way
                for queue in (calls, *self._reply_queues.values()):
                    queue.close()
            serving.cancel()
            await self._client.close()
            await asyncio.sleep(_SECONDS_AFTER_CLOSE)
            for handler in handlers:
                handler.removeFilter(_has_no_traceback)

    async def examine(self, tasks: Sequence[Task]) -> list[CaseResult]:
        async with self._free:
            if self._stopped:
                raise self._stopped
            outcome = await self._on_a_worker(tasks)
            if isinstance(outcome, RagstageError):
                self._stopped = outcome
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def _on_a_worker(self, tasks: Sequence[Task]) -> list[CaseResult] | Exception:
        """Runs a batch as a Dask task. If its worker dies, the scheduler gives it to another."""

        async def submitted() -> list[CaseResult] | Exception:
            batch = pickle.dumps(tasks)  # or Dask would search every case for tasks and futures
            done = await self._client.submit(examine_batch, self._name, batch, pure=False)
            outcome: list[CaseResult] | Exception = pickle.loads(done)
            return outcome

        work = asyncio.create_task(submitted())
        try:
            either: list[asyncio.Future[Any]] = [work, self._lost]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            return self._lost.result() if self._lost.done() else work.result()
        except KilledWorker:
            problem = f"Several workers died on case '{tasks[0].case.id}'. See their logs and memory limit."
        except (DaskCancelledError, asyncio.CancelledError, OSError):
            if not work.done():
                raise
            problem = f"The scheduler at {self._address} cancelled the work."
        except Exception as error:
            problem = (
                f"The cluster could not do the work ({type(error).__name__}: {error}). The scheduler and "
                f"every worker need ragstage {__version__}."
            )
        finally:
            work.cancel()
        return IncompleteError(f"{problem} {_KEPT}")

    def _in_background(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Starts a task whose failure stops the job."""

        def ended(task: asyncio.Task[None]) -> None:
            error = None if task.cancelled() else task.exception()
            if isinstance(error, Exception) and not self._lost.done():
                lost = IncompleteError(f"The scheduler at {self._address} was lost. {_KEPT}")
                self._lost.set_result(lost if isinstance(error, _SCHEDULER_ERRORS) else error)

        task = asyncio.create_task(work)
        task.add_done_callback(ended)
        return task

    async def _watch_workers(self) -> None:
        last_seen, told = time.monotonic(), False
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_WORKER_COUNTS)
            self._add_slots_for(workers := len(await self._client.nthreads()))
            if workers or not self._free.locked():
                last_seen, told = time.monotonic(), False
            elif time.monotonic() > last_seen + _SECONDS_WITHOUT_WORKERS:
                raise IncompleteError(f"No worker has joined the scheduler at {self._address}. {_KEPT}")
            elif not told:
                told = True
                self._job.notify(f"Waiting for a worker. Start one: dask worker {self._address}")

    def _add_slots_for(self, workers: int) -> None:
        while self.slots < min(workers * self._each, self.most_slots):
            self.slots += 1
            self._free.release()

    async def _serve(self, calls: Any) -> None:
        """Handles the workers' calls until an empty message comes."""
        while True:
            for message in (await calls.get(), *await calls.get(batch=True)):
                if not message:
                    return
                sender, number, method, arguments = pickle.loads(message)
                if number and self._closing:
                    continue
                # Handled in order, so that a reply shows that all earlier calls have taken effect.
                outcome = self._handle(method, arguments)
                if number:
                    self._answering.add(task := self._in_background(self._reply(sender, number, outcome)))
                    task.add_done_callback(self._answering.discard)

    async def _reply(self, sender: str, number: int, outcome: Any) -> None:
        message = pickle.dumps((number, await outcome if asyncio.iscoroutine(outcome) else outcome))
        if sender not in self._reply_queues:
            self._reply_queues[sender] = Queue(sender, self._client)  # the worker has made it
        await self._reply_queues[sender].put(message)

    async def _assess(self, criterion: str, sample: Sample) -> Assessment | RagstageError:
        assert self._judge
        try:
            assessment = await self._judge.assess(criterion, sample)
        except RagstageError as error:
            return error
        if assessment.usage:
            self._examiner.scorer.usage[criterion] += assessment.usage
        return assessment

    def _handle(self, method: str, arguments: tuple[Any, ...]) -> Any:
        examiner = self._examiner
        match method, arguments:
            case "assess", (criterion, sample):
                return self._assess(criterion, sample)
            case "describe_job", ():
                return self._describe_job()
            case "cache_get", (key,):
                return self._cache.get(key)
            case "cache_put", (key, value):
                self._cache.put(key, value)
            case "add_usage", (usage,):
                for criterion, used in usage.items():
                    examiner.scorer.usage[criterion] += used
            case "begin", (case_id,):
                begun_before = self._job.resume or case_id in self._begun
                self._begun.add(case_id)
                return begun_before
            case "recall", (case_id, call) if journal := examiner.journal_for(case_id):
                return journal.recall(call)
            case "record", (case_id, call, result, seconds) if journal := examiner.journal_for(case_id):
                journal.record(call, result, seconds)
            case "get_chunk_example", () if examiner.driver:
                return pickle.dumps(examiner.driver.model_chunk)
            case "set_chunk_example", (pickled,) if examiner.driver:
                with suppress(Exception):  # its class is known on the workers alone
                    examiner.driver.model_chunk = pickle.loads(pickled)
        return None

    def _describe_job(self) -> JobDescription:
        examiner, job, judge = self._examiner, self._job, self._judge if self._examiner.uses_judge else None
        settings = examiner.settings
        if model_dir := settings.judge.model_dir:
            settings = replace(settings, judge=replace(settings.judge, model_dir=str(job.folder / model_dir)))
        return JobDescription(
            version=__version__,
            folder=str(job.folder),
            settings=settings,
            metrics=list(examiner.metrics),
            own_metrics=self._own_metrics,
            endpoint=job.endpoint if settings.url else Endpoint(),
            live=examiner.driver is not None,
            code=pipeline_code(settings, job.folder),
            corpus=list(examiner.corpus.entries) if examiner.corpus else None,
            judge=judge.info if judge else None,
            criteria=tuple(judge.criteria) if judge else (),
            judge_on_coordinator=job.judge is not None
            or bool(judge and not judge.capabilities.runs_on_workers),
            slots=self._each,
        )
