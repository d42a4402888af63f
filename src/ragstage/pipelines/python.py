"""A pipeline in this process: a module, an object or one function, sync or async."""

import asyncio
import inspect
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from ragstage import user_thread
from ragstage.errors import InputError
from ragstage.formats.python import describe_exception
from ragstage.pipelines.protocol import OPAQUE, STAGED, Pipeline, StepError, Timed, abilities_of, within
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


class _StepFunction:
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.function = function
        self.is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
        required, signature = _REQUIRED[name], inspect.signature(function)
        later = list(signature.parameters.values())[len(required) :]
        k_by_position = name == "retrieve" and _is_slot_for_k(later[:1]) and "k" not in signature.parameters
        self._by_position = (*required, "k") if k_by_position else required
        self._by_name = {one.name for one in later} & {"history", "inputs", _OPTIONAL.get(name, "")}
        try:
            positional, keywords = self.bind(dict.fromkeys([*required, "k", *_BY_NAME]))
            signature.bind(*positional, **keywords)
        except TypeError as error:
            expected = ", ".join(required) + (", k" if name == "retrieve" else "")
            raise InputError(
                f"The pipeline's {name}{signature} cannot be called as {name}({expected}): {error}."
            ) from None

    def bind(self, values: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        by_name = {name: values[name] for name in self._by_name if name in values}
        return [values[name] for name in self._by_position], by_name


def _is_slot_for_k(parameters: list[inspect.Parameter]) -> bool:
    return any(p.kind not in (p.KEYWORD_ONLY, p.VAR_KEYWORD) and p.name not in _BY_NAME for p in parameters)


def _namespace(function: Callable[..., Any]) -> dict[str, Any]:
    """The attributes of a method's object, or the variables of a function's module."""
    owner = getattr(function, "__self__", inspect.unwrap(function))
    return getattr(owner, "__globals__" if inspect.isfunction(owner) else "__dict__", {})


def _was_assigned_to(namespace: dict[str, Any], before: dict[str, Any]) -> bool:
    """Whether a variable was set. Numbers do not count: they are counters and clocks, not a case's state."""
    changed = [value for name, value in list(namespace.items()) if value is not before.get(name)]
    return not all(isinstance(value, int | float) for value in changed)


class PythonPipeline(Pipeline):
    enforces_timeout = True

    def __init__(self, source: Any, name: str, timeout: float, concurrency: int | None) -> None:
        """Sync steps run on the user's thread, unless `concurrency` asks for more than one at a time."""
        source = source() if isinstance(source, type) else source
        found = {
            step: source.get(step) if isinstance(source, Mapping) else getattr(source, step, None)
            for step in (*STAGED, OPAQUE)
        }
        functions = {step: function for step, function in found.items() if callable(function)}
        if callable(source) and not functions:
            functions = {OPAQUE: source}
        opaque = inspect.signature(functions[OPAQUE]).parameters if OPAQUE in functions else None
        context = opaque.get("context") if opaque else None
        abilities = abilities_of(name, functions, context is not None)
        self._steps = {step: _StepFunction(step, functions[step]) for step in abilities.steps}
        self._threads = DaemonThreads() if (concurrency or 1) > 1 else None
        serial = not self._threads and not all(step.is_async for step in self._steps.values())
        self._namespaces = [_namespace(step.function) for step in self._steps.values()] if serial else []
        self.abilities = replace(abilities, serial=serial)
        self._timeout = timeout
        self.seconds_waited = 0.0
        """How long sync steps held the user's thread without computing, which threads could overlap."""
        self._defaults = {"context": None} if context and context.default is context.empty else {}

    async def call(self, step: str, arguments: dict[str, Any], extras: dict[str, Any]) -> Timed:
        before = [dict(namespace) for namespace in self._namespaces]
        timed = await self._call(step, arguments, extras)
        return timed._replace(kept_state=any(map(_was_assigned_to, self._namespaces, before)))

    async def _call(self, step: str, arguments: dict[str, Any], extras: dict[str, Any]) -> Timed:
        work = self._work(step, self._defaults | arguments | extras)
        if "work" in arguments or not self._steps[step].is_async:
            timed = await self._call_sync(work)
            if not isinstance(timed.result, Awaitable | AsyncIterator):
                return timed
            work = partial(getattr, timed, "result")
        return await user_thread.await_there(within(self._timeout, _timed_async(work)))

    def _work(self, step: str, values: dict[str, Any]) -> Callable[[], Any]:
        positional, keywords = self._steps[step].bind(values)
        return partial(self._steps[step].function, *positional, **keywords)

    async def _call_sync(self, work: Callable[[], Any]) -> Timed:
        thread = user_thread.current.get()
        assert thread, "a job with a Python pipeline runs beside the user's thread"
        if self._threads:
            running: Future[Timed] = self._threads.submit(thread.context.copy().run, self._timed, work)
            return await within(self._timeout, asyncio.wrap_future(running))
        try:
            return await thread.call(partial(self._timed, work), self._timeout)
        except user_thread.OutOfTime:
            raise StepError.timed_out(self._timeout) from None

    def _timed(self, work: Callable[[], Any]) -> Timed:
        """Times the step on its own thread, so that waiting in the queue does not count as latency."""
        started, computed = time.perf_counter(), time.thread_time()
        with _as_step_error():
            try:
                timed = Timed(_as_list(work()), time.perf_counter() - started)
            except asyncio.CancelledError:  # from a loop of the step's own
                raise RuntimeError("the step was cancelled") from None
        if not self._threads:
            self.seconds_waited += timed.seconds - (time.thread_time() - computed)
        return timed


async def _timed_async(work: Callable[[], Any]) -> Timed:
    started = time.perf_counter()
    with _as_step_error():
        result = work()
        if inspect.isawaitable(result):
            result = await result
        result = [item async for item in result] if isinstance(result, AsyncIterator) else _as_list(result)
    return Timed(result, time.perf_counter() - started, was_async=True)


@contextmanager
def _as_step_error() -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        raise StepError(describe_exception(error)) from error


def _as_list(result: Any) -> Any:
    return list(result) if isinstance(result, Iterator) else result
