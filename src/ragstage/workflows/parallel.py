"""Running async work: many pieces at once, and all of it from blocking code."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, TypeVar

from ragstage.errors import RagstageError
from ragstage.pipelines.threads import DaemonThreads

T = TypeVar("T")


async def in_parallel(work: Callable[[T], Awaitable[None]], items: Iterable[T], concurrency: int) -> None:
    """After an error no item starts, but those under way finish: their calls are paid for."""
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
    """A loop that can end although an async step has left a thread hanging, as `to_thread` does."""
    loop = asyncio.new_event_loop()
    loop.set_default_executor(DaemonThreads())
    return loop


def run_to_end(work: Coroutine[Any, Any, T]) -> T:
    with asyncio.Runner(loop_factory=new_loop) as runner:
        return runner.run(work)
