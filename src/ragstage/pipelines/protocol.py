"""What ragstage asks of a pipeline, whatever carries the calls."""

import asyncio
from collections.abc import Awaitable, Collection
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

from ragstage.errors import InputError

T = TypeVar("T")

STAGED = ("rewrite", "retrieve", "rerank", "pack", "generate")
OPAQUE = "answer"


class StepError(Exception):
    """One call failed. It costs its case, and not the run."""


@dataclass(frozen=True)
class Abilities:
    steps: tuple[str, ...]
    accepts_context: bool = False
    """Whether the generator can be asked with a context that ragstage supplies."""
    serial: bool = False
    """Whether it takes one case at a time, and so may keep state from one step to the next."""
    keeps_time: bool = False
    """Whether the adapter holds each call to the time limit itself."""


class Timed(NamedTuple):
    """A result, from an adapter that can time a step more exactly than its caller can."""

    result: Any
    seconds: float
    was_async: bool = False


class Pipeline(Protocol):
    async def start(self) -> Abilities: ...

    async def call(self, step: str, arguments: dict[str, Any], extras: dict[str, Any]) -> Any:
        """`extras` are `history` and `inputs`, for the steps that want them. Cancelled on a time-out."""

    async def aclose(self) -> None: ...


def timed_out(timeout: float) -> StepError:
    return StepError(f"timed out after {timeout:g} s (--timeout)")


async def within(timeout: float, work: Awaitable[T]) -> T:
    """Unlike `wait_for`, this does not wait on a step that ignores its cancellation."""
    call = asyncio.ensure_future(work)
    try:
        done, _ = await asyncio.wait([call], timeout=timeout)
    finally:
        call.cancel()
    if not done:
        await asyncio.sleep(0)  # lets the call clean up before the next one takes its turn
        raise timed_out(timeout)
    if call.cancelled():
        raise StepError("the step was cancelled")
    return call.result()


def abilities_of(
    name: str, offered: Collection[str], answer_accepts_context: bool, serial: bool = False
) -> Abilities:
    """Stages tell more than one opaque function, so they are used wherever they can give an answer too."""
    if "retrieve" in offered and ("generate" in offered or OPAQUE not in offered):
        return Abilities(tuple(step for step in STAGED if step in offered), "generate" in offered, serial)
    if OPAQUE in offered:
        return Abilities((OPAQUE,), answer_accepts_context, serial)
    raise InputError(
        f"{name} has neither retrieve(query, k) nor answer(question), so there is nothing to call. "
        "'ragstage init' writes an example."
    )
