"""What runs on a Dask worker. It loads a job's judge and pipeline once, and examines batches with them."""

# mypy: allow-untyped-calls

import asyncio
import os
import pickle
import sys
import sysconfig
import threading
import time
from collections.abc import Coroutine, Sequence
from concurrent.futures import Future, wait
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from distributed import get_client, get_worker, secede

from ragstage import __version__, user_thread
from ragstage.errors import IncompleteError, InputError, RagstageError
from ragstage.formats.encoding import reading_as
from ragstage.judges.protocol import Judge
from ragstage.judges.registry import capabilities_of, open_judge
from ragstage.metrics.corpus_index import CorpusIndex
from ragstage.metrics.own import unpack_on_worker
from ragstage.pipelines.session import Driver, KindUnknownError
from ragstage.records.endpoint import Endpoint
from ragstage.records.judgement import JudgeInfo
from ragstage.records.run import CaseResult
from ragstage.records.settings import RunSettings
from ragstage.records.trace import Chunk
from ragstage.run.answers import AnswerScorer
from ragstage.run.cluster.link import ENDED, Link, LinkedCache, LinkedJournal, LinkedJudge
from ragstage.run.examine import Examiner, Task
from ragstage.run.plan import driver_for, opened_pipeline
from ragstage.run.provenance import pipeline_code

T = TypeVar("T")

_SECONDS_TO_CLOSE = 5
_SECONDS_IDLE = 60
"""A new job closes one that has been idle this long, since its coordinator may have been killed."""
_INSTALLED = (*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), str(Path(__file__).parents[1]))

_jobs: dict[str, "WorkerJob"] = {}
_jobs_lock = threading.RLock()


@dataclass(frozen=True)
class JobDescription:
    """What a worker needs to know to run a job."""

    version: str
    folder: str
    settings: RunSettings
    metrics: list[str]
    own_metrics: bytes
    """Packed; empty if the user has none."""
    endpoint: Endpoint
    live: bool
    code: str | None
    corpus: list[Chunk] | None
    judge: JudgeInfo | None
    criteria: tuple[str, ...]
    judge_on_coordinator: bool
    slots: int

    @property
    def runs_user_code(self) -> bool:
        name = self.settings.judge.name
        own_judge = self.judge and not self.judge_on_coordinator and capabilities_of(name).runs_user_code
        return bool(own_judge or self.own_metrics or (self.live and not self.settings.url))


def examine_batch(job_name: str, batch: bytes) -> bytes:
    """The Dask task. It returns the pickled results, or the pickled error that ends the job."""
    try:
        with _jobs_lock:
            if job_name not in _jobs:
                _jobs[job_name] = WorkerJob(job_name)
            job = _jobs[job_name]
            job.busy += 1
        try:
            return pickle.dumps(job.examine(pickle.loads(batch)))
        finally:
            with _jobs_lock:
                job.busy, job.last_used = job.busy - 1, time.monotonic()
    except (RagstageError, KindUnknownError) as error:
        return pickle.dumps(error)


async def end_job(job_name: str) -> None:
    if job := _jobs.get(job_name):
        await asyncio.to_thread(job.close)


def _run_until_stopped(loop: asyncio.AbstractEventLoop) -> None:
    with asyncio.Runner(loop_factory=lambda: loop) as runner:  # cancels what is left at the end
        runner.get_loop().run_forever()


class _ProcessState:
    """A worker's folder and imports from before a job. Restoring them makes the next job load edited code."""

    def __init__(self) -> None:
        self._folder, self._path, self._modules = Path.cwd(), list(sys.path), set(sys.modules)

    def restore(self) -> None:
        with suppress(OSError):
            os.chdir(self._folder)
        sys.path[:] = self._path
        for name in sys.modules.keys() - self._modules:
            file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__") or ""
            if file.endswith(".py") and not file.startswith(_INSTALLED) and "site-packages" not in file:
                del sys.modules[name]


class WorkerJob:
    """One job on one worker, with a thread for ragstage's work and another for the user's code."""

    def __init__(self, job_name: str) -> None:
        self.busy, self.last_used = 0, time.monotonic()
        self.folder: str | None = None
        self._name = job_name
        self._saved_state: _ProcessState | None = None
        self._link = Link(get_client(), job_name)
        self._stack = AsyncExitStack()
        self._closing = threading.Lock()
        self._loop, self._users_loop = asyncio.new_event_loop(), asyncio.new_event_loop()
        self._user_thread = user_thread.UserThread(self._users_loop)
        for loop in (self._loop, self._users_loop):
            threading.Thread(target=_run_until_stopped, args=(loop,), daemon=True).start()
        self._judge: Judge | None = None
        self._driver: Driver | None = None
        self._example_shared = False
        try:
            self._job: JobDescription = self._result(self._link.ask("describe_job"))
            self._corpus = None if self._job.corpus is None else CorpusIndex(self._job.corpus)
            self._slots = threading.Semaphore(self._job.slots)
            self._enter_folder()
            self._run(self._open())
        except RagstageError as error:
            self.close()
            raise InputError(f"On the worker at {get_worker().address}: {error}") from None

    def examine(self, tasks: Sequence[Task]) -> list[CaseResult]:
        # A full worker keeps its threads waiting here, so the scheduler turns to the others.
        with self._slots:
            if self._job.slots > 1:
                secede()
            return self._run(self._examine(tasks))

    def close(self) -> None:
        if not self._closing.acquire(blocking=False):
            return
        if _jobs.get(self._name) is self:
            del _jobs[self._name]
        self._link.close()
        wait([asyncio.run_coroutine_threadsafe(self._stack.aclose(), self._loop)], _SECONDS_TO_CLOSE)
        for loop in (self._loop, self._users_loop):
            loop.call_soon_threadsafe(loop.stop)
        if self._saved_state and not any(other.folder for other in list(_jobs.values())):
            self._saved_state.restore()

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        if self._closing.locked():
            work.close()
            raise IncompleteError(ENDED)

        async def beside_the_users_thread() -> T:
            user_thread.current.set(self._user_thread)
            return await work

        return self._result(asyncio.run_coroutine_threadsafe(beside_the_users_thread(), self._loop))

    def _result(self, future: Future[T]) -> T:
        """Waits for `future`, and gives up if the Dask task is cancelled: Dask cannot stop its thread."""
        worker = get_worker()
        while not wait([future], 0.5).done and not future.cancelled():
            task = worker.state.tasks.get(worker.get_current_task())
            if task is None or task.state == "cancelled" or self._closing.locked():
                self.close()
                future.cancel()
                break
        if future.cancelled() or not future.done():
            raise IncompleteError(ENDED)
        return future.result()

    def _enter_folder(self) -> None:
        """Changes to the coordinator's folder, if the worker has it, for the user's code to run in."""
        job = self._job
        for other in list(_jobs.values()):
            in_the_way = job.runs_user_code and other.folder is not None
            if not other.busy and (in_the_way or time.monotonic() > other.last_used + _SECONDS_IDLE):
                other.close()
            elif in_the_way and other.folder != job.folder:
                raise InputError(f"a job from {other.folder} is running. Let it end, or use other workers.")
        if job.runs_user_code:
            self.folder = job.folder
            shared = (other._saved_state for other in _jobs.values() if other._saved_state)
            self._saved_state = next(shared, None) or _ProcessState()
            with suppress(OSError):
                os.chdir(job.folder)

    def _open_judge(self) -> Judge | None:
        with reading_as(self._job.settings.encoding):  # for its rubrics
            return open_judge(self._job.settings.judge, LinkedCache(self._link))

    async def _open(self) -> None:
        job, settings, folder = self._job, self._job.settings, Path.cwd()
        if job.version != __version__:
            raise InputError(f"ragstage is {__version__}, not {job.version}. Install the same everywhere.")
        unpack = partial(unpack_on_worker, settings, job.metrics, job.own_metrics)
        self._metrics = await user_thread.call_there(unpack) if job.own_metrics else job.metrics
        if job.judge and job.judge_on_coordinator:
            self._judge = LinkedJudge(self._link, job.judge, job.criteria)
        elif job.judge and (judge := await user_thread.call_there(self._open_judge)):
            self._judge = judge
            self._stack.push_async_callback(judge.aclose)
            if judge.info.identity != job.judge.identity:
                raise InputError(
                    f"the judge '{judge.info.name}' is not the same as here, so its scores would "
                    "differ. Give every machine the same files, and onnxruntime-gpu to all of them or none."
                )
        if job.live and (pipeline := await opened_pipeline(settings, job.endpoint, folder)):
            self._stack.push_async_callback(pipeline.aclose)
            if pipeline_code(settings, folder) != job.code:
                raise InputError(f"{settings.pipeline} is not the same file as here. Copy it there again.")
            self._driver = driver_for(pipeline, await pipeline.start(), settings, job.metrics)

    async def _examine(self, tasks: Sequence[Task]) -> list[CaseResult]:
        job, driver = self._job, self._driver
        examiner = Examiner(job.settings, self._metrics, AnswerScorer(self._judge), self._corpus, driver)
        if driver:
            begun = {task.case.id: await self._ask("begin", task.case.id) for task in tasks}
            examiner.journal_for = lambda case_id: LinkedJournal(self._link, case_id, begun[case_id])
            if driver.model_chunk is None:
                known = pickle.loads(await self._ask("get_chunk_example"))
                driver.model_chunk = driver.model_chunk or known
        try:
            return await examiner.examine(tasks)
        finally:
            if driver and driver.model_chunk and not self._example_shared:
                self._example_shared = True
                with suppress(Exception):  # it cannot be pickled
                    self._link.tell("set_chunk_example", pickle.dumps(driver.model_chunk))
            if driver or (self._judge and not job.judge_on_coordinator):
                # The reply shows that the coordinator has saved everything sent before it.
                with suppress(IncompleteError):  # the job has ended
                    await self._ask(
                        "add_usage", {} if job.judge_on_coordinator else dict(examiner.scorer.usage)
                    )

    async def _ask(self, what: str, *arguments: Any) -> Any:
        return await asyncio.wrap_future(self._link.ask(what, *arguments))
