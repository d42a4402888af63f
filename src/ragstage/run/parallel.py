"""Running async work: many pieces at once, and all of it from blocking code."""

import asyncio
import contextvars
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from ragstage import user_thread
from ragstage.errors import RagstageError
from ragstage.pipelines.threads import DaemonThreads

T = TypeVar("T")


async def in_parallel(work: Callable[[T], Awaitable[None]], items: Iterable[T], concurrency: int) -> None:
    """Does `work` on each item. After an error none starts, but those under way, being paid for, finish."""
    waiting = iter(items)
    errors: list[RagstageError] = []

    async def worker() -> None:
        for item in waiting:
            if errors:
                return
            try:
                await work(item)
            except RagstageError as error:
                errors.append(error)
            await asyncio.sleep(0)  # lets Ctrl-C in

    workers = [asyncio.create_task(worker()) for _ in range(concurrency)]
    try:
        await asyncio.gather(*workers)
    finally:
        for task in workers:
            task.cancel()
    if errors:
        raise errors[0]


def new_loop() -> asyncio.AbstractEventLoop:
    """Makes an event loop that can close even if an async step has left a thread hanging."""
    loop = asyncio.new_event_loop()
    loop.set_default_executor(DaemonThreads())
    return loop


def run_to_end(work: Coroutine[Any, Any, T]) -> T:
    """Runs `work` on this thread, also inside a running loop such as a notebook's."""
    with user_thread.outside_the_running_loop(), asyncio.Runner(loop_factory=new_loop) as runner:
        return runner.run(work)


async def beside_this_thread(
    work: Callable[[], Coroutine[Any, Any, T]], on_stuck: Callable[[], object] = lambda: None
) -> T:
    """Runs `work` on a thread of its own, and leaves this one free for the user's code that it calls.

    `on_stuck` is called if the work has ended while a step that timed out still holds this thread.
    """
    here, loop = user_thread.UserThread(asyncio.get_running_loop()), new_loop()
    context = contextvars.copy_context()
    context.run(user_thread.current.set, here)
    task = loop.create_task(work(), context=context)
    ended: Future[None] = Future()
    ended.set_running_or_notify_cancel()
    interrupted = threading.Event()

    def keep_loop() -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: loop), suppress(BaseException):  # the task keeps it
                loop.run_until_complete(task)
            if here.is_stuck:
                on_stuck()
        finally:
            ended.set_result(None)

    def stop() -> None:
        if not interrupted.is_set():
            interrupted.set()
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(task.cancel)

    here.on_ctrl_c = stop
    threading.Thread(target=keep_loop, daemon=True).start()
    try:
        await asyncio.wrap_future(ended)
    except asyncio.CancelledError:
        stop()
        await asyncio.wrap_future(ended)  # the run saves what it has, and must not go on unseen
        raise
    if interrupted.is_set():
        raise KeyboardInterrupt
    return task.result()
