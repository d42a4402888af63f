"""Threads for code that may hang."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
_IDLE_SECONDS = 1


class DaemonThreads(ThreadPoolExecutor):
    """Starts a thread whenever none is idle, so a hung call blocks neither other calls nor exit."""

    def __init__(self) -> None:
        super().__init__()
        self._calls: SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = SimpleQueue()
        self._idle = threading.Semaphore(0)

    def submit(self, work: Callable[..., T], /, *arguments: Any, **keywords: Any) -> Future[T]:
        future: Future[T] = Future()
        self._calls.put((future, partial(work, *arguments, **keywords)))
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, daemon=True).start()
        return future

    def _serve(self) -> None:
        while True:
            try:
                _run_into(*self._calls.get(timeout=_IDLE_SECONDS))
            except Empty:
                if self._idle.acquire(blocking=False):  # otherwise a call has just counted on this thread
                    return
            else:
                self._idle.release()


def _run_into(future: Future[T], work: Callable[[], T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except StopIteration:  # asyncio cannot carry this one
            future.set_exception(RuntimeError("StopIteration was raised"))
        except BaseException as error:
            future.set_exception(error)
