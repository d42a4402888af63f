"""Records the calls that one run of an app makes, and puts a probe's chunks into their results."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial, wraps
from operator import is_
from typing import Any, NamedTuple, TypeVar, cast, get_args
from weakref import WeakSet

from ragstage.errors import InputError, did_you_mean
from ragstage.formats.chunks import chunk_from
from ragstage.formats.usage import ModelUsage
from ragstage.formats.values import optional_text
from ragstage.pipelines.apps.steps import Arguments, Kind, Step
from ragstage.pipelines.kinds import like
from ragstage.records.trace import Chunk, Chunks
from ragstage.text.prompts import letters, standing_texts

F = TypeVar("F", bound=Callable[..., Any])
SEARCHING = ("retrieve", "rerank")


@dataclass(eq=False)
class WatchedCall:
    """One call to a watched function, with the watched calls that it made in turn."""

    step: Step
    parent: "WatchedCall | None" = None
    arguments: Arguments = field(default_factory=dict)
    again: Callable[[Arguments], Any] = field(default=lambda arguments: None)
    """Makes the call again, with these arguments."""
    inner: list["WatchedCall"] = field(default_factory=list)
    query: str | None = None
    given: Chunks = ()
    objects: list[Any] = field(default_factory=list)
    chunks: Chunks | None = None
    """`objects` as they were when a retriever or reranker returned them. None if it did not return."""
    prompt: str | None = None
    reply: str | None = None
    usage: ModelUsage | None = None
    is_reported: bool = False
    """Whether a framework's callback told of it."""

    @property
    def is_in_search(self) -> bool:
        return self.parent is not None and (self.parent.step.kind in SEARCHING or self.parent.is_in_search)

    @property
    def has_searched(self) -> bool:
        return any(call.chunks is not None or call.has_searched for call in self.inner)


class Repair(NamedTuple):
    """Chunks to put into every search's result: ahead of what it found, or else in place of it."""

    chunks: Sequence[Chunk]
    keeps_found: bool


@dataclass(eq=False)
class Watch:
    """One run of an app, for one case. Concurrent runs each have their own."""

    question: str = ""
    repair: Repair | None = None
    depth: int | None = None
    """Makes every retriever return this many chunks."""
    examples: dict[Step, Any] = field(default_factory=dict)
    """A chunk that each function once returned, which shows their type."""
    calls: list[WatchedCall] = field(default_factory=list)
    """All of them, in the order in which they began."""
    was_deepened: bool = False
    is_over: bool = False
    """A thread that the app started may live on, and then belongs to no run."""
    problem: str | None = None
    """Why a call could not be read. It is kept from the app, which might hide the error."""

    history: list[dict[str, str]] = field(default_factory=list)
    """The conversation that the app's memory starts with."""
    copies: dict[int, tuple[Any, Any]] = field(default_factory=dict)
    """By `id`, each of the app's objects that has a memory, with the copy that stands in for it."""
    _read: dict[int, tuple[Any, tuple[Any, ...], Chunk]] = field(default_factory=dict)

    @property
    def has_searched(self) -> bool:
        return any(call.chunks is not None for call in self.calls)

    def start_over(self) -> None:
        self.calls.clear()
        self.copies.clear()

    def begin(self, step: Step, parent: WatchedCall | None) -> WatchedCall:
        call = WatchedCall(step, parent)
        self.calls.append(call)
        if parent:
            parent.inner.append(call)
        return call

    def before(self, call: WatchedCall) -> Arguments | None:
        """Reads the arguments. Returns others if a probe changes them."""
        step, arguments = call.step, call.arguments
        if step.kind in (*SEARCHING, None):
            call.query = optional_text(step.query(arguments), "query")
        if step.kind in ("rerank", None):
            call.given = tuple(map(self._chunk, step.given(arguments)))
        elif step.kind == "retrieve" and self.depth and (step.depth(arguments) or 0) <= self.depth:
            deeper = step.with_depth(arguments, self.depth)
            self.was_deepened |= deeper is not None
            return deeper
        elif step.kind in ("pack", "generate"):
            change = self.repair and not call.is_in_search and self.packing_repair(step.prompt(arguments))
            changed = step.with_prompt(arguments, change) if change else None
            call.prompt = step.prompt(changed or arguments) if step.kind == "generate" else None
            return changed
        return None

    def after(self, call: WatchedCall, result: Any) -> Any:
        """Reads the result, and returns the one that the app gets."""
        step = call.step = call.step.decided(call, result) or call.step
        if step.kind is None:
            return result
        if step.kind not in SEARCHING:
            call.reply, call.usage = step.reply(result), step.usage(call.arguments, result)
            return result
        stream = isinstance(result, Iterator)
        result = list(result) if stream else result
        call.objects = step.found(result)
        call.chunks = tuple(map(self._chunk, call.objects))
        if call.objects:
            self.examples[step] = call.objects[0]
        if self.repair and not call.is_in_search:
            call.objects = self._repaired(call, self.repair, "" if isinstance(result, str) else None)
            call.chunks = tuple(map(self._chunk, call.objects))
            result = step.with_found(result, list(call.objects))
        return iter(result) if stream else result

    def packing_repair(self, prompt: str) -> Callable[[str], str] | None:
        """If packing has cut a repair's chunks, a change to the prompt's texts that puts them back."""
        if not self.repair:
            return None
        whole = letters(prompt)
        lost = [chunk.text for chunk in self.repair.chunks if chunk.text and letters(chunk.text) not in whole]
        found = [chunk.text or "" for call in self.calls for chunk in call.chunks or ()]
        # They go ahead of the chunks that are left or, if none is, ahead of the question.
        anchors = found if not lost or standing_texts(found, prompt) else [self.question]

        def change(text: str) -> str:
            if lost and (standing := standing_texts(anchors, text)):
                at = max(text.find(standing[0].text[:20]), 0)
                text = "\n\n".join([text[:at], *lost, text[at:]])
                lost.clear()
            return text

        return change if lost and found else None

    def _chunk(self, value: Any) -> Chunk:
        """Reads a chunk once, though it passes through many calls, and again if one of them changes it."""
        fields = getattr(value, "__dict__", {}).values()
        _, before, chunk = self._read.get(id(value), (None, (), None))
        if chunk is None or len(before) != len(fields) or not all(map(is_, before, fields)):
            chunk = chunk_from(value)
            if any(chunk.text is part for part in fields):  # or a change to the text would not show
                self._read[id(value)] = value, tuple(fields), chunk
        return chunk

    def _repaired(self, call: WatchedCall, repair: Repair, example: Any) -> list[Any]:
        found = list(zip(call.chunks or (), call.objects, strict=True))
        examples = [*call.objects, example, self.examples.get(call.step)]
        examples += call.step.given(call.arguments) if call.step.kind == "rerank" else []
        example = next((one for one in examples if one is not None), None)
        own = {chunk.text: original for chunk, original in found}
        supplied = [
            own.get(chunk.text) or (call.step.new_chunk(chunk) if example is None else like(example, chunk))
            for chunk in repair.chunks
        ]
        texts = {chunk.text for chunk in repair.chunks}
        return supplied + [
            original for chunk, original in found if repair.keeps_found and chunk.text not in texts
        ]


class WatchScope(NamedTuple):
    """The run that the code at hand belongs to, and the watched call that it is inside of."""

    watch: Watch
    call: WatchedCall | None = None


current: ContextVar[WatchScope | None] = ContextVar("ragstage_watch", default=None)
marked: WeakSet[Any] = WeakSet()
"""The functions that are marked as steps."""


@contextmanager
def inside(place: WatchScope | None) -> Iterator[None]:
    token = current.set(place)
    try:
        yield
    finally:
        current.reset(token)


async def awaited_inside(place: WatchScope, work: Awaitable[Any]) -> Any:
    with inside(place):
        return await work


async def collected(stream: AsyncIterator[Any]) -> list[Any]:
    return [part async for part in stream]


async def _streamed(parts: Awaitable[Any]) -> AsyncIterator[Any]:
    for part in await parts:
        yield part


def record(step: Step) -> WatchedCall | None:
    """Adds a call that a framework's callback reports, for the caller to fill in. None outside a run."""
    if (place := current.get()) is None or place.watch.is_over:
        return None
    call = place.watch.begin(step, place.call)
    call.is_reported = True
    return call


def step(kind: Kind) -> Callable[[F], F]:
    """Marks a function or method of your app as one of its steps. Outside a run, it changes nothing.

    Args:
        kind: "retrieve" for a search, which returns chunks; "rerank" for a function that takes chunks and
            returns the ones to keep; "pack" for one that returns the prompt or its context; "generate" for
            the call to the model; "rewrite" for one that rewrites the question.
    """
    if kind not in get_args(Kind):
        hint = did_you_mean(kind, get_args(Kind)) if isinstance(kind, str) else ""
        raise InputError(
            f'Name the step, as in @ragstage.step("retrieve"): {", ".join(get_args(Kind))}.{hint}'
        )

    def mark(function: F) -> F:
        if isinstance(function, staticmethod | classmethod):
            return cast(F, type(function)(mark(function.__func__)))
        marked.add(wrapper := watched(function, Step(kind)))
        return wrapper

    return mark


def watched(function: F, step: Step) -> F:
    """Wraps a sync or async function, so that a run sees its calls."""
    signature: list[inspect.Signature] = []

    def call_with(target: Callable[..., Any], arguments: Arguments) -> Any:
        positional, keywords = _split(signature[0], arguments)
        return target(*positional, **keywords)

    @wraps(function)
    def wrapper(*positional: Any, **keywords: Any) -> Any:
        if (place := current.get()) is None or place.watch.is_over:
            return function(*positional, **keywords)
        signature[:] = signature or [inspect.signature(function)]
        watch, changed = place.watch, None
        call = watch.begin(step, place.call)
        with _kept_from_the_app(watch, step, function):
            call.arguments, call.again = (
                _by_name(signature[0], positional, keywords),
                partial(call_with, wrapper),
            )
            changed = watch.before(call)

        def finished(result: Any) -> Any:
            result = iter(list(result)) if step.kind in SEARCHING and isinstance(result, Iterator) else result
            with _kept_from_the_app(watch, step, function):
                return watch.after(call, result)
            return result

        async def finished_later(work: Awaitable[Any]) -> Any:
            return finished(await awaited_inside(WatchScope(watch, call), work))

        with inside(WatchScope(watch, call)):
            result = function(*positional, **keywords) if changed is None else call_with(function, changed)
            if step.kind in SEARCHING and isinstance(result, AsyncIterator):
                return _streamed(finished_later(collected(result)))
            return finished_later(result) if inspect.iscoroutine(result) else finished(result)

    @wraps(function)
    async def async_wrapper(*positional: Any, **keywords: Any) -> Any:
        return await wrapper(*positional, **keywords)

    @wraps(function)
    def generator_wrapper(*positional: Any, **keywords: Any) -> Any:
        return (yield from wrapper(*positional, **keywords))

    if inspect.isgeneratorfunction(function):
        return cast(F, generator_wrapper)
    return cast(F, async_wrapper if inspect.iscoroutinefunction(function) else wrapper)


@contextmanager
def _kept_from_the_app(watch: Watch, step: Step, function: Any) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        name = getattr(function, "__qualname__", function)
        watch.problem = watch.problem or f"{name}, watched as '{step.kind}', cannot be read: {error}"


def _by_name(signature: inspect.Signature, positional: Any, keywords: Any) -> Arguments:
    bound = signature.bind(*positional, **keywords)
    bound.apply_defaults()
    arguments = dict(bound.arguments)
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            arguments |= arguments.pop(name)
    return arguments


def _split(signature: inspect.Signature, arguments: Arguments) -> tuple[list[Any], Arguments]:
    positional, keywords = [], dict(arguments)
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            positional += keywords.pop(name)
        elif parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            positional.append(keywords.pop(name))
    return positional, keywords
