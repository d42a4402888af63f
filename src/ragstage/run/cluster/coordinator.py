"""The one process that hands out cases, writes the store, and sends every request to an LLM.

So the rate limit, the budget and the reply cache hold for the whole cluster, and the key stays here.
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
from ragstage.records.endpoint import Endpoint
from ragstage.records.judgement import Assessment, Sample
from ragstage.records.run import CaseResult
from ragstage.run.cluster import Crew
from ragstage.run.cluster.link import Request
from ragstage.run.cluster.worker import Brief, end_shift, examine_batch
from ragstage.run.examine import Examiner, Task
from ragstage.run.plan import Job
from ragstage.run.provenance import pipeline_code

_SECONDS_TO_CONNECT = 10
_SECONDS_BETWEEN_ROLL_CALLS = 1
_SECONDS_WITHOUT_WORKERS = 300
_SECONDS_TO_FALL_SILENT = 0.05
"""A closed client still tries its last message."""
_MOST_WORKERS = 512
_CUT_OFF = (OSError, KeyError, AttributeError, RuntimeError)
"""What Dask's client raises once its scheduler is gone."""
_KEPT = "What was done is kept."


def _has_no_traceback(record: logging.LogRecord) -> bool:
    return not record.exc_info


class Coordinator:
    def __init__(self, examiner: Examiner, job: Job, judge: Judge | None, cache: Cache, one: Crew) -> None:
        """Each worker takes on as much as `one` process would."""
        self.waits, each = one.waits, one.slots
        self.slots, self.most_slots = each, each * _MOST_WORKERS
        self._examiner, self._job, self._judge, self._cache, self._each = examiner, job, judge, cache, each
        self._address = job.settings.scheduler
        self._name = f"ragstage-{secrets.token_hex(8)}"
        self._free = asyncio.Semaphore(each)
        self._lost: asyncio.Future[RagstageError] = asyncio.get_running_loop().create_future()
        self._stopped: RagstageError | None = None
        self._answering: set[asyncio.Task[None]] = set()
        self._reply_queues: dict[str, Any] = {}
        self._begun: set[str] = set()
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
        requests = await Queue(self._name, self._client)
        self._enlist(len(await self._client.nthreads()))
        duties = [
            asyncio.create_task(self._guarded(duty)) for duty in (self._listen(requests), self._roll_call())
        ]
        try:
            yield self
            if self._answering:  # asked for by a worker that died; they are paid for, so the cache keeps them
                await asyncio.wait(self._answering)
        finally:
            for task in (*duties, *self._answering):
                task.cancel()
            if not self._lost.done() and self._client.status == "running":
                with suppress(*_CUT_OFF):
                    leaving = self._client.run(end_shift, self._name, on_error="ignore")
                    await asyncio.wait_for(leaving, _SECONDS_TO_CONNECT)
                for queue in (requests, *self._reply_queues.values()):
                    queue.close()
            await self._client.close()
            await asyncio.sleep(_SECONDS_TO_FALL_SILENT)
            for handler in handlers:
                handler.removeFilter(_has_no_traceback)

    async def examine(self, tasks: Sequence[Task]) -> list[CaseResult]:
        async with self._free:
            if self._stopped:
                raise self._stopped
            outcome = pickle.loads(await self._on_a_worker(tasks))
            if isinstance(outcome, RagstageError):
                self._stopped = outcome
        if isinstance(outcome, Exception):
            raise outcome
        results: list[CaseResult] = outcome
        return results

    async def _on_a_worker(self, tasks: Sequence[Task]) -> bytes:
        """If its worker dies, the scheduler gives the batch to another."""

        async def submitted() -> bytes:
            key = f"examine-{secrets.token_hex(16)}"
            done: bytes = await self._client.submit(examine_batch, self._name, pickle.dumps(tasks), key=key)
            return done

        work = asyncio.create_task(submitted())
        try:
            either: list[asyncio.Future[Any]] = [work, self._lost]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            return pickle.dumps(self._lost.result()) if self._lost.done() else work.result()
        except KilledWorker:
            problem = (
                f"Several workers died while on case '{tasks[0].case.id}'. See their logs and memory limit."
            )
        except (DaskCancelledError, asyncio.CancelledError, OSError):
            if not work.done():
                raise
            problem = f"The scheduler at {self._address} gave up the work."
        except Exception as error:
            problem = (
                f"The cluster could not do the work ({type(error).__name__}: {error}). The scheduler and "
                f"every worker need ragstage {__version__}."
            )
        finally:
            work.cancel()
        return pickle.dumps(IncompleteError(f"{problem} {_KEPT}"))

    async def _guarded(self, duty: Coroutine[Any, Any, None]) -> None:
        try:
            await duty
        except RagstageError as error:
            self._give_up(error)
        except _CUT_OFF:
            self._give_up(IncompleteError(f"The scheduler at {self._address} was lost. {_KEPT}"))

    def _give_up(self, cause: RagstageError) -> None:
        if not self._lost.done():
            self._lost.set_result(cause)

    async def _roll_call(self) -> None:
        last_seen, told = time.monotonic(), False
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_ROLL_CALLS)
            self._enlist(workers := len(await self._client.nthreads()))
            if workers or not self._free.locked():
                last_seen, told = time.monotonic(), False
            elif time.monotonic() > last_seen + _SECONDS_WITHOUT_WORKERS:
                raise IncompleteError(f"No worker has joined the scheduler at {self._address}. {_KEPT}")
            elif not told:
                told = True
                self._job.notify(f"Waiting for a worker. Start one: dask worker {self._address}")

    def _enlist(self, workers: int) -> None:
        while self.slots < min(workers * self._each, self.most_slots):
            self.slots += 1
            self._free.release()

    async def _listen(self, requests: Any) -> None:
        while True:
            for message in (await requests.get(), *await requests.get(batch=True)):
                sender, asked = pickle.loads(message)
                # In order, so that a reply is in the cache before anything that was sent after it.
                replies = [(one.number, self._attend(one)) for one in asked if one.what != "assess"]
                self._begin(self._reply(sender, [reply for reply in replies if reply[0]]))
                for one in asked:
                    if one.what == "assess":
                        self._begin(self._assess(sender, one.number, *one.arguments))

    def _begin(self, answer: Coroutine[Any, Any, None]) -> None:
        self._answering.add(task := asyncio.create_task(self._guarded(answer)))
        task.add_done_callback(self._answering.discard)

    async def _reply(self, sender: str, replies: list[tuple[int, Any]]) -> None:
        if replies:
            if sender not in self._reply_queues:
                self._reply_queues[sender] = Queue(sender, self._client)  # the worker has made it
            await self._reply_queues[sender].put(pickle.dumps(replies))

    async def _assess(self, sender: str, number: int, criterion: str, sample: Sample) -> None:
        assert self._judge
        outcome: Assessment | RagstageError
        try:
            outcome = await self._judge.assess(criterion, sample)
        except RagstageError as error:
            outcome = error
        if isinstance(outcome, Assessment) and outcome.usage:
            self._examiner.scorer.usage[criterion] += outcome.usage
        await self._reply(sender, [(number, outcome)])

    def _attend(self, request: Request) -> Any:
        examiner = self._examiner
        match request.what, request.arguments:
            case "brief", ():
                return self._brief()
            case "get", (key,):
                return self._cache.get(key)
            case "put", (key, value):
                self._cache.put(key, value)
            case "used", (usage,):
                for criterion, used in usage.items():
                    examiner.scorer.usage[criterion] += used
            case "begin", (case_id,):
                again = self._job.resume or case_id in self._begun
                self._begun.add(case_id)
                return again
            case "recall", (case_id, call) if journal := examiner.journal_for(case_id):
                return journal.recall(call)
            case "record", (case_id, call, result, seconds) if journal := examiner.journal_for(case_id):
                journal.record(call, result, seconds)
            case "kind", () if examiner.driver:
                return pickle.dumps(examiner.driver.model_chunk)
            case "kind", (pickled,) if examiner.driver:
                with suppress(Exception):  # its class is known on the workers alone
                    examiner.driver.model_chunk = pickle.loads(pickled)
        return None

    def _brief(self) -> Brief:
        examiner, job, judge = self._examiner, self._job, self._judge if self._examiner.uses_judge else None
        settings = examiner.settings
        if model_dir := settings.judge.model_dir:
            settings = replace(settings, judge=replace(settings.judge, model_dir=str(job.folder / model_dir)))
        return Brief(
            version=__version__,
            folder=str(job.folder),
            settings=settings,
            metrics=list(examiner.metrics),
            endpoint=job.endpoint if settings.url else Endpoint(),
            live=examiner.driver is not None,
            code=pipeline_code(settings, job.folder),
            corpus=list(examiner.corpus.entries) if examiner.corpus else None,
            judge=judge.info if judge else None,
            criteria=tuple(judge.criteria) if judge else (),
            judged_there=job.judge is not None or bool(judge and not judge.capabilities.runs_on_workers),
            slots=self._each,
        )
