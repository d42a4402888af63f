"""What ragstage asks of a pipeline, whatever carries the calls."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from ragstage.errors import InputError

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
    """Whether calls must take turns."""


class Timed(NamedTuple):
    """A result, from an adapter that can time a step more exactly than its caller can."""

    result: Any
    seconds: float


class Pipeline(Protocol):
    async def start(self) -> Abilities: ...

    async def call(self, step: str, arguments: dict[str, Any], extras: dict[str, Any]) -> Any:
        """`extras` are `history` and `inputs`, for the steps that want them. Cancelled on a time-out."""

    async def aclose(self) -> None: ...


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
