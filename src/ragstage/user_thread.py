"""Running the user's code on the thread that loaded it, while ragstage's own work goes on beside it.

Objects such as SQLite connections work only on the thread that made them. So that thread keeps an event loop
for the user's code alone, and the run has another thread, where a slow step holds up no judge and no timer.
"""

import asyncio
import ctypes
import signal
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from typing import Any, Generic, TypeVar

from ragstage.errors import IncompleteError

T = TypeVar("T")

_SECONDS_BETWEEN_INTERRUPTS = 3
_MOST_INTERRUPTS = 10
_SIGNAL = getattr(signal, "SIGURG", None)
"""Programs seldom use it, and one that arrives late is ignored."""
STUCK = (
    "A step timed out and cannot be interrupted, and no other case may run beside it. What was done is "
    "saved. Give the step a time limit of its own, then go on with --resume."
)


class OutOfTime(BaseException):
    """Raised inside a call that has timed out. Like Ctrl-C, it passes through `except Exception`."""


class UserThread:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        """`loop` is the one that runs on that thread."""
        self.is_stuck = False
        """Whether a call that timed out still holds the thread."""
        self.on_ctrl_c: Callable[[], object] = lambda: None
        self.context = copy_context()
        """The user's context variables, which last from one call to the next."""
        self._loop = loop
        self._one_call = asyncio.Lock()

    async def call(self, function: Callable[[], T], timeout: float | None = None) -> T:
        """Makes a blocking call there. Raises `OutOfTime` once a call that outlasted `timeout` has ended."""
        async with self._one_call:
            if self.is_stuck:
                raise IncompleteError(STUCK)
            call = _BlockingCall(function)
            self._loop.call_soon_threadsafe(self._make, call, context=self.context)
            try:
                if await call.ends_within(timeout):
                    return call.outcome.result()
                for _ in range(_MOST_INTERRUPTS):
                    call.interrupt()
                    if await call.ends_within(_SECONDS_BETWEEN_INTERRUPTS):
                        break
                else:
                    self.is_stuck = True
                raise OutOfTime
            finally:
                if not call.outcome.cancel():
                    call.interrupt()

    async def wait_for(self, work: Awaitable[T]) -> T:
        """Awaits `work` on that thread's loop."""

        async def awaited() -> T:
            return await work

        if self.is_stuck:
            raise IncompleteError(STUCK)
        running = self.context.copy().run(asyncio.run_coroutine_threadsafe, awaited(), self._loop)
        return await asyncio.wrap_future(running)

    def _make(self, call: "_BlockingCall[Any]") -> None:
        try:
            with outside_the_running_loop():
                call.make()
        except KeyboardInterrupt:
            self.on_ctrl_c()
        self.is_stuck = False


class _BlockingCall(Generic[T]):
    """A blocking call that another thread can interrupt."""

    def __init__(self, function: Callable[[], T]) -> None:
        self.outcome: Future[T] = Future()
        self._function = function
        self._running_on: int | None = None
        self._by_signal = False
        self._interrupted = False
        self._lock = threading.Lock()

    def make(self) -> None:
        if not self.outcome.set_running_or_notify_cancel():
            return
        try:
            with self._listening():
                try:
                    self._running_on = threading.get_ident()
                    result = self._function()
                finally:
                    with self._lock:  # an interrupt that was sent before this arrives within the outer try
                        self._running_on = None
        except KeyboardInterrupt:
            raise
        except StopIteration:  # asyncio cannot carry this one
            self.outcome.set_exception(RuntimeError("StopIteration was raised"))
        except BaseException as error:
            self._running_on = None
            self.outcome.set_exception(error)
        else:
            self.outcome.set_result(result)

    async def ends_within(self, seconds: float | None) -> bool:
        loop, ended = asyncio.get_running_loop(), asyncio.Event()

        def wake(_: object) -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(ended.set)

        self.outcome.add_done_callback(wake)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await ended.wait()
        return self.outcome.done()

    def interrupt(self) -> None:
        with self._lock:
            if (thread := self._running_on) is None:
                return
            self._interrupted = True
            if self._by_signal and _SIGNAL:
                signal.pthread_kill(thread, _SIGNAL)
            else:
                # The thread raises it when it next runs Python code. It is never taken back: under a
                # debugger or coverage, that makes Python 3.11 spin for good.
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread), ctypes.py_object(OutOfTime)
                )

    @contextmanager
    def _listening(self) -> Iterator[None]:
        """A signal also ends a sleep or a wait for the network, but only the main thread can take one."""
        if _SIGNAL is None or threading.current_thread() is not threading.main_thread():
            yield
            return
        self._by_signal = True
        handlers: dict[int, Any] = {_SIGNAL: self._on_signal}
        # asyncio's handler of Ctrl-C only cancels a task, which a call that blocks would never notice.
        on_ctrl_c = getattr(signal.getsignal(signal.SIGINT), "func", None)
        if isinstance(getattr(on_ctrl_c, "__self__", None), asyncio.Runner):
            handlers[signal.SIGINT] = signal.default_int_handler
        before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler or signal.SIG_DFL)

    def _on_signal(self, *_: object) -> None:
        if self._interrupted and self._running_on:
            raise OutOfTime


@contextmanager
def outside_the_running_loop() -> Iterator[None]:
    """Blocking code may run a loop of its own, as `asyncio.run` does, while this thread's loop waits."""
    loop = asyncio._get_running_loop()
    task = asyncio.current_task(loop) if loop else None
    try:
        if loop and task:
            asyncio._leave_task(loop, task)
        asyncio._set_running_loop(None)
        yield
    finally:
        asyncio._set_running_loop(loop)
        if loop and task:
            asyncio._enter_task(loop, task)


current: ContextVar[UserThread | None] = ContextVar("user_thread", default=None)
"""Set in work that runs beside the user's thread."""


async def call_there(function: Callable[[], T]) -> T:
    """Calls `function` on the user's thread, which may be this one."""
    if thread := current.get():
        return await thread.call(function)
    with outside_the_running_loop():
        return function()


async def await_there(work: Awaitable[T]) -> T:
    """Awaits `work` on the user's event loop, which may be this one."""
    thread = current.get()
    return await (thread.wait_for(work) if thread else work)
