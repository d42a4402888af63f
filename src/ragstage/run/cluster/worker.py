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
from pathlib import Path
from typing import Any, TypeVar

from distributed import get_client, get_worker, secede

from ragstage import __version__, user_thread
from ragstage.errors import IncompleteError, InputError, RagstageError
from ragstage.formats.encoding import reading_as
from ragstage.judges.protocol import Judge
from ragstage.judges.registry import capabilities_of, open_judge
from ragstage.metrics.corpus_index import CorpusIndex
from ragstage.pipelines.session import Driver, KindUnknownError
from ragstage.records.endpoint import Endpoint
from ragstage.records.judgement import JudgeInfo
from ragstage.records.run import CaseResult
from ragstage.records.settings import RunSettings
from ragstage.records.trace import Chunk
from ragstage.run.answers import AnswerScorer
from ragstage.run.cluster.link import Link, LinkedCache, LinkedJournal, LinkedJudge
from ragstage.run.examine import Examiner, Task
from ragstage.run.plan import driver_for, opened_pipeline
from ragstage.run.provenance import pipeline_code

T = TypeVar("T")

_SECONDS_TO_CLOSE = 5
_SECONDS_IDLE = 60
"""After this, the shift of a job whose coordinator may have been killed gives way to a new job's."""
_INSTALLED = (*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), str(Path(__file__).parents[1]))

_shifts: dict[str, "_Shift"] = {}
_roster = threading.RLock()


@dataclass(frozen=True)
class Brief:
    """All that a worker is told of a job."""

    version: str
    folder: str
    settings: RunSettings
    metrics: list[str]
    endpoint: Endpoint
    live: bool
    code: str | None
    corpus: list[Chunk] | None
    judge: JudgeInfo | None
    criteria: tuple[str, ...]
    judged_there: bool
    """Whether the coordinator runs the judge."""
    slots: int

    @property
    def has_users_code(self) -> bool:
        name = self.settings.judge.name
        own_judge = self.judge and not self.judged_there and capabilities_of(name).runs_user_code
        return bool(own_judge or (self.live and not self.settings.url))


def examine_batch(job_name: str, batch: bytes) -> bytes:
    """The results, or the error that ends the job, pickled."""
    try:
        with _roster:
            if job_name not in _shifts:
                _shifts[job_name] = _Shift(job_name)
            shift = _shifts[job_name]
            shift.busy += 1
        try:
            return pickle.dumps(shift.examine(pickle.loads(batch)))
        finally:
            with _roster:
                shift.busy, shift.last_used = shift.busy - 1, time.monotonic()
    except (RagstageError, KindUnknownError) as error:
        return pickle.dumps(error)


async def end_shift(job_name: str) -> None:
    if shift := _shifts.get(job_name):
        await asyncio.to_thread(shift.close)


def _keep_loop(loop: asyncio.AbstractEventLoop) -> None:
    with asyncio.Runner(loop_factory=lambda: loop) as runner:  # cancels what is left at the end
        runner.get_loop().run_forever()


class _AsFound:
    """A worker outlives a job, and the next one must not run code that has been edited since."""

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


class _Shift:
    """One job on one worker, with a thread for ragstage's work and another for the user's code."""

    def __init__(self, job_name: str) -> None:
        self.busy, self.last_used = 0, time.monotonic()
        self.folder: str | None = None
        self._name = job_name
        self._as_found: _AsFound | None = None
        self._link = Link(get_client(), job_name)
        self._stack = AsyncExitStack()
        self._closing = threading.Lock()
        self._loop, self._users_loop = asyncio.new_event_loop(), asyncio.new_event_loop()
        self._user_thread = user_thread.UserThread(self._users_loop)
        for loop in (self._loop, self._users_loop):
            threading.Thread(target=_keep_loop, args=(loop,), daemon=True).start()
        self._judge: Judge | None = None
        self._driver: Driver | None = None
        self._kind_shared = False
        try:
            self._brief: Brief = self._result(self._link.ask("brief"))
            self._corpus = None if self._brief.corpus is None else CorpusIndex(self._brief.corpus)
            self._slots = threading.Semaphore(self._brief.slots)
            self._move_in()
            self._run(self._open())
        except RagstageError as error:
            self.close()
            raise InputError(f"On the worker at {get_worker().address}: {error}") from None

    def examine(self, tasks: Sequence[Task]) -> list[CaseResult]:
        # A full worker keeps its threads waiting here, so the scheduler turns to the others.
        with self._slots:
            if self._brief.slots > 1:
                secede()
            return self._run(self._examine(tasks))

    def close(self) -> None:
        if not self._closing.acquire(blocking=False):
            return
        if _shifts.get(self._name) is self:
            del _shifts[self._name]
        self._link.close()
        wait([asyncio.run_coroutine_threadsafe(self._stack.aclose(), self._loop)], _SECONDS_TO_CLOSE)
        for loop in (self._loop, self._users_loop):
            loop.call_soon_threadsafe(loop.stop)
        if self._as_found and not any(other.folder for other in list(_shifts.values())):
            self._as_found.restore()

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        if self._closing.locked():
            work.close()
            raise IncompleteError("The job was ended on a worker. What was done is kept.")

        async def beside_the_users_thread() -> T:
            user_thread.current.set(self._user_thread)
            return await work

        return self._result(asyncio.run_coroutine_threadsafe(beside_the_users_thread(), self._loop))

    def _result(self, future: Future[T]) -> T:
        """A worker cannot stop a task's thread, so the task looks whether anybody still waits for it."""
        worker = get_worker()
        while not wait([future], 0.5).done and not future.cancelled():
            task = worker.state.tasks.get(worker.get_current_task())
            if task is None or task.state == "cancelled" or self._closing.locked():
                self.close()
                future.cancel()
                break
        if future.cancelled() or not future.done():
            raise IncompleteError("The job was ended on a worker. What was done is kept.")
        return future.result()

    def _move_in(self) -> None:
        """Users' code runs in the coordinator's folder where the worker has it too, and else in its own."""
        brief = self._brief
        for other in list(_shifts.values()):
            in_the_way = brief.has_users_code and other.folder is not None
            if not other.busy and (in_the_way or time.monotonic() > other.last_used + _SECONDS_IDLE):
                other.close()
            elif in_the_way and other.folder != brief.folder:
                raise InputError(f"a job from {other.folder} is running. Let it end, or use other workers.")
        if brief.has_users_code:
            self.folder = brief.folder
            shared = (other._as_found for other in _shifts.values() if other._as_found)
            self._as_found = next(shared, None) or _AsFound()
            with suppress(OSError):
                os.chdir(brief.folder)

    def _open_judge(self) -> Judge | None:
        with reading_as(self._brief.settings.encoding):  # for its rubrics
            return open_judge(self._brief.settings.judge, LinkedCache(self._link))

    async def _open(self) -> None:
        brief, settings, folder = self._brief, self._brief.settings, Path.cwd()
        if brief.version != __version__:
            raise InputError(f"ragstage is {__version__}, not {brief.version}. Install the same everywhere.")
        if brief.judge and brief.judged_there:
            self._judge = LinkedJudge(self._link, brief.judge, brief.criteria)
        elif brief.judge and (judge := await user_thread.call_there(self._open_judge)):
            self._judge = judge
            self._stack.push_async_callback(judge.aclose)
            if judge.info.identity != brief.judge.identity:
                raise InputError(
                    f"the judge '{judge.info.name}' is not the same as here, so its scores would "
                    "differ. Give every machine the same files, and onnxruntime-gpu to all of them or none."
                )
        if brief.live and (pipeline := await opened_pipeline(settings, brief.endpoint, folder)):
            self._stack.push_async_callback(pipeline.aclose)
            if pipeline_code(settings, folder) != brief.code:
                raise InputError(f"{settings.pipeline} is not the same file as here. Copy it there again.")
            self._driver = driver_for(pipeline, await pipeline.start(), settings, brief.metrics)

    async def _examine(self, tasks: Sequence[Task]) -> list[CaseResult]:
        brief, driver = self._brief, self._driver
        examiner = Examiner(brief.settings, brief.metrics, AnswerScorer(self._judge), self._corpus, driver)
        if driver:
            again = {task.case.id: await self._asked("begin", task.case.id) for task in tasks}
            examiner.journal_for = lambda case_id: LinkedJournal(self._link, case_id, again[case_id])
            if driver.model_chunk is None:
                known = pickle.loads(await self._asked("kind"))
                driver.model_chunk = driver.model_chunk or known
        try:
            return await examiner.examine(tasks)
        finally:
            if driver and driver.model_chunk and not self._kind_shared:
                self._kind_shared = True
                with suppress(Exception):  # it cannot be pickled
                    self._link.tell("kind", pickle.dumps(driver.model_chunk))
            if driver or (self._judge and not brief.judged_there):
                # Its reply shows that all that was told before it has been saved.
                with suppress(IncompleteError):  # the job has ended
                    await self._asked("used", {} if brief.judged_there else dict(examiner.scorer.usage))

    async def _asked(self, what: str, *arguments: Any) -> Any:
        return await asyncio.wrap_future(self._link.ask(what, *arguments))
