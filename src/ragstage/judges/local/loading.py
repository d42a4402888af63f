"""Loading a model once for many threads, without making Ctrl-C wait for its download."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, wait
from contextvars import ContextVar
from pathlib import Path
from typing import Generic, TypeVar

Loaded = TypeVar("Loaded")

caller_cancelled: ContextVar[threading.Event | None] = ContextVar("caller_cancelled", default=None)
"""Set when the caller no longer waits for this thread's result."""


class ModelLoader(Generic[Loaded]):
    """Loads a model once. Waiting threads share one download. After a failure, it is tried again.

    Only the fetch runs in a daemon thread: one that is inside ONNX Runtime at exit can abort the process.
    """

    def __init__(self, fetch: Callable[[], Path], build: Callable[[Path], Loaded]) -> None:
        self._fetch, self._build = fetch, build
        self._lock = threading.Lock()
        self._attempt: Future[Path] | None = None
        self._loaded: Loaded | None = None

    def get(self) -> Loaded:
        folder = self._fetched()
        with self._lock:
            if self._loaded is None:
                self._loaded = self._build(folder)
            return self._loaded

    def _fetched(self) -> Path:
        with self._lock:
            if self._attempt is None or (self._attempt.done() and self._attempt.exception()):
                self._attempt = Future()
                threading.Thread(target=self._run, args=(self._attempt,), daemon=True).start()
            attempt = self._attempt
        left = caller_cancelled.get()
        while not wait([attempt], timeout=0.1).done:
            if left and left.is_set():
                raise CancelledError
        return attempt.result()

    def _run(self, attempt: Future[Path]) -> None:
        try:
            attempt.set_result(self._fetch())
        except Exception as error:
            attempt.set_exception(error)
