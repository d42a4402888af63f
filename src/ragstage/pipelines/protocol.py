"""The interface that every pipeline adapter implements."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Collection, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

from ragstage.errors import InputError

T = TypeVar("T")

STAGED = ("rewrite", "retrieve", "rerank", "pack", "generate")
OPAQUE = "answer"


class StepError(Exception):
    """One call failed. Its case becomes an error, and the run goes on."""

    @classmethod
    def timed_out(cls, timeout: float) -> "StepError":
        return cls(f"timed out after {timeout:g} s (--timeout)")


@dataclass(frozen=True)
class Abilities:
    steps: tuple[str, ...]
    accepts_context: bool = False
    """Whether the generator can be asked with a context that ragstage supplies."""
    serial: bool = False
    """Whether it takes one case at a time, and so may keep state from one step to the next."""


class Timed(NamedTuple):
    """A step's result, and how long the step took."""

    result: Any
    seconds: float
    was_async: bool = False
    kept_state: bool = False
    """Whether the step left something in its object or module, where a later step may look for it."""


class Pipeline(ABC):
    abilities: Abilities
    build_defaults: Mapping[str, int] = MappingProxyType({})
    """For `RunSettings.build_defaults`, if a build function made it."""
    enforces_timeout = False
    """Whether `call` applies the time limit itself, and returns a `Timed`."""

    async def start(self) -> Abilities:
        """Returns the pipeline's steps. A remote pipeline is asked for them."""
        return self.abilities

    @abstractmethod
    async def call(self, step: str, arguments: dict[str, Any], extras: dict[str, Any]) -> Any:
        """Runs one step. `extras` are `history` and `inputs`, which it may ignore."""

    async def aclose(self) -> None:  # noqa: B027
        """Releases connections and processes, if the adapter has any."""


async def within(timeout: float, work: Awaitable[T]) -> T:
    """Awaits work with a time limit. Unlike `wait_for`, it abandons a step that ignores cancellation."""
    call = asyncio.ensure_future(work)
    try:
        done, _ = await asyncio.wait([call], timeout=timeout)
    finally:
        call.cancel()
    if not done:
        await asyncio.sleep(0)  # lets the call clean up before the next one takes its turn
        raise StepError.timed_out(timeout)
    if call.cancelled():
        raise StepError("the step was cancelled")
    return call.result()


def abilities_of(
    name: str, offered: Collection[str], answer_accepts_context: bool, serial: bool = False
) -> Abilities:
    """Chooses the steps to call. Separate stages reveal more than `answer`, so they are preferred."""
    if "retrieve" in offered and ("generate" in offered or OPAQUE not in offered):
        return Abilities(tuple(step for step in STAGED if step in offered), "generate" in offered, serial)
    if OPAQUE in offered:
        return Abilities((OPAQUE,), answer_accepts_context, serial)
    raise InputError(
        f"{name} has neither retrieve(query, k) nor answer(question), so there is nothing to call. "
        "'ragstage init' writes an example."
    )
