"""Makes a step's call once for all the settings of one build, wherever the result would be the same."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ragstage.errors import InputError
from ragstage.formats.chunks import chunk_from
from ragstage.pipelines.protocol import Pipeline, Timed
from ragstage.records.base import digest
from ragstage.sweep.state import snapshot, was_overwritten

_CHECKED_CALLS = 3


class _Call(NamedTuple):
    outcome: Any
    chunks: object
    """The result as it was returned. A later step may change the objects in it."""


@dataclass
class Memory:
    """The calls of one build, and what they have shown about sharing them."""

    calls: dict[str, _Call] = field(default_factory=dict)
    keeps_state: bool = False
    depth_matters: bool = False
    """Whether a shallow retrieval is other than the start of a deep one, as with MMR."""
    counts: Counter[object] = field(default_factory=Counter)


@dataclass
class SharedSteps(Pipeline):
    pipeline: Pipeline
    memory: Memory
    source: object
    """The user's object, which is watched for state."""
    deepest: int
    scope: str
    """What the steps after `retrieve` depend on, besides their arguments."""
    shares_answers: bool

    def __post_init__(self) -> None:
        self.enforces_timeout = self.pipeline.enforces_timeout

    async def call(self, step: str, arguments: dict[str, Any], extras: dict[str, Any]) -> Any:
        memory = self.memory
        if memory.keeps_state or (step == "generate" and not self.shares_answers):
            return await self.pipeline.call(step, arguments, extras)
        if step != "retrieve" or memory.depth_matters:
            return await self._once(step, arguments, extras, self.scope)
        wanted = arguments["k"]
        deep = await self._once(step, arguments | {"k": max(wanted, self.deepest)}, extras, "")
        if wanted >= self.deepest:
            return deep
        if isinstance(found := _result(deep), list):
            memory.counts[wanted] += 1
            if memory.counts[wanted] > _CHECKED_CALLS and not memory.keeps_state:
                return _with_result(deep, found[:wanted])
        shallow = await self.pipeline.call(step, arguments, extras)
        if not isinstance(found, list) or _as_read(_result(shallow)) != _as_read(found[:wanted]):
            memory.depth_matters = True
        return shallow

    async def _once(self, step: str, arguments: dict[str, Any], extras: dict[str, Any], scope: str) -> Any:
        memory = self.memory
        key = digest(step, scope, repr({name: _as_read(value) for name, value in arguments.items()}), extras)
        known = memory.calls.get(key)
        if known and (step == "generate" or _as_read(_result(known.outcome)) == known.chunks):
            return _with_result(known.outcome, _result(known.outcome))
        memory.counts[step] += 1
        # A first call may only load a model.
        is_watched = step != "generate" and 1 < memory.counts[step] <= _CHECKED_CALLS
        before = snapshot(self.source) if is_watched else {}
        outcome = await self.pipeline.call(step, arguments, extras)
        assigned = step != "generate" and isinstance(outcome, Timed) and outcome.kept_state
        if (assigned and memory.counts[step] > 1) or (
            before and was_overwritten(before, snapshot(self.source))
        ):
            memory.keeps_state = True
        memory.calls[key] = _Call(outcome, step != "generate" and _as_read(_result(outcome)))
        return _with_result(outcome, _result(outcome))


def _result(outcome: Any) -> Any:
    return outcome.result if isinstance(outcome, Timed) else outcome


def _with_result(outcome: Any, result: Any) -> Any:
    result = list(result) if isinstance(result, list) else result  # the next step may sort it in place
    return outcome._replace(result=result) if isinstance(outcome, Timed) else result


def _as_read(value: Any) -> object:
    """A list of chunks as ragstage reads it, and any other value as it is."""
    try:
        return list(map(chunk_from, value)) if isinstance(value, list | tuple) else value
    except InputError:
        return object()  # equal to nothing; the session reports the error
