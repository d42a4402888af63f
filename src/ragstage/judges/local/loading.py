"""Loading something slow once for many threads, without making Ctrl-C wait for it."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, wait
from contextvars import ContextVar
from typing import Generic, TypeVar

Loaded = TypeVar("Loaded")

caller_left: ContextVar[threading.Event | None] = ContextVar("caller_left", default=None)
"""Set once nobody wants the result of the work that this thread is doing."""


class Loader(Generic[Loaded]):
    """All who wait share one attempt and its outcome. After a failure, the next caller tries again."""

    def __init__(self, load: Callable[[], Loaded]) -> None:
        self._load = load
        self._lock = threading.Lock()
        self._attempt: Future[Loaded] | None = None

    def get(self) -> Loaded:
        with self._lock:
            if self._attempt is None or (self._attempt.done() and self._attempt.exception()):
                self._attempt = Future()
                threading.Thread(target=self._run, args=(self._attempt,), daemon=True).start()
            attempt = self._attempt
        left = caller_left.get()
        while not wait([attempt], timeout=0.1).done:
            if left and left.is_set():
                raise CancelledError
        return attempt.result()

    def _run(self, attempt: Future[Loaded]) -> None:
        try:
            attempt.set_result(self._load())
        except BaseException as error:
            attempt.set_exception(error)
