"""A pipeline in this process: a module, an object or one function, sync or async."""

import asyncio
import contextvars
import inspect
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from typing import Any

from ragstage.errors import InputError
from ragstage.formats.python import describe_exception
from ragstage.pipelines.protocol import OPAQUE, STAGED, Abilities, StepError, Timed, abilities_of
from ragstage.pipelines.threads import DaemonThreads

_REQUIRED = {
    "rewrite": ("question",),
    "retrieve": ("query",),
    "rerank": ("query", "chunks"),
    "pack": ("chunks",),
    "generate": ("question", "chunks"),
    OPAQUE: ("question",),
}
_OPTIONAL = {"retrieve": "k", OPAQUE: "context"}
_BY_NAME = ("history", "inputs", "context")


class _Step:
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.function = function
        self._required = _REQUIRED[name]
        signature = inspect.signature(function)
        later = list(signature.parameters.values())[len(self._required) :]
        self._k_by_position = (
            name == "retrieve" and _is_slot_for_k(later[:1]) and "k" not in signature.parameters
        )
        self.named = {parameter.name for parameter in later} & {"history", "inputs", _OPTIONAL.get(name, "")}
        try:
            positional, keywords = self.bind(dict.fromkeys([*self._required, "k", *_BY_NAME]))
            signature.bind(*positional, **keywords)
        except TypeError as error:
            expected = ", ".join(self._required) + (", k" if name == "retrieve" else "")
            raise InputError(
                f"The pipeline's {name}{signature} cannot be called as {name}({expected}): {error}."
            ) from None

    def bind(self, values: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        positional = [values[name] for name in self._required] + (
            [values["k"]] if self._k_by_position else []
        )
        keywords = {name: values[name] for name in self.named if name in values}
        return positional, keywords


def _is_slot_for_k(parameters: list[inspect.Parameter]) -> bool:
    return any(p.kind not in (p.KEYWORD_ONLY, p.VAR_KEYWORD) and p.name not in _BY_NAME for p in parameters)


class PythonPipeline:
    def __init__(self, source: Any, name: str = "The pipeline") -> None:
        source = source() if isinstance(source, type) else source
        found = {
            step: source.get(step) if isinstance(source, Mapping) else getattr(source, step, None)
            for step in (*STAGED, OPAQUE)
        }
        functions = {step: function for step, function in found.items() if callable(function)}
        if callable(source) and not functions:
            functions = {OPAQUE: source}
        context = (
            inspect.signature(functions[OPAQUE]).parameters.get("context") if OPAQUE in functions else None
        )
        self._abilities = abilities_of(name, functions, context is not None)
        self._steps = {step: _Step(step, functions[step]) for step in self._abilities.steps}
        self._threads = DaemonThreads()
        self._defaults = {"context": None} if context and context.default is context.empty else {}

    async def start(self) -> Abilities:
        return self._abilities

    async def call(self, step: str, arguments: dict[str, Any], extras: dict[str, Any]) -> Any:
        positional, keywords = self._steps[step].bind(self._defaults | arguments | extras)
        function = self._steps[step].function
        try:
            if inspect.iscoroutinefunction(function):
                result = function(*positional, **keywords)
            else:
                in_context = contextvars.copy_context().run
                timed = await asyncio.wrap_future(
                    self._threads.submit(in_context, _timed, function, positional, keywords)
                )
                result = timed.result
                if not isinstance(result, Awaitable | AsyncIterator):
                    return timed
            if inspect.isawaitable(result):
                result = await result
            return [item async for item in result] if isinstance(result, AsyncIterator) else _drained(result)
        except (Exception, SystemExit) as error:
            raise StepError(describe_exception(error)) from error

    async def aclose(self) -> None:
        """The pipeline is its owner's to close."""


def _timed(function: Callable[..., Any], positional: list[Any], keywords: dict[str, Any]) -> Timed:
    """Timed on its own thread, so that the wait for the event loop does not count as latency."""
    started = time.perf_counter()
    return Timed(_drained(function(*positional, **keywords)), time.perf_counter() - started)


def _drained(result: Any) -> Any:
    return list(result) if isinstance(result, Iterator) else result
