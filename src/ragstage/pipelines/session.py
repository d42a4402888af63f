"""Taking one case through a live pipeline, and asking that pipeline more about it afterwards."""

import asyncio
import copy
import json
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, nullcontext
from typing import Any, Protocol, TypeVar

from msgspec.structs import asdict, replace

from ragstage.errors import InputError
from ragstage.formats.chunks import chunk_from
from ragstage.pipelines.kinds import is_like, like
from ragstage.pipelines.protocol import OPAQUE, Abilities, Pipeline, StepError, Timed, within
from ragstage.pipelines.results import Held, read_answer, read_chunks, read_packed, read_query, read_trace
from ragstage.records.base import digest
from ragstage.records.case import Case
from ragstage.records.run import DEEPEST_RANK
from ragstage.records.trace import Chunk, Chunks, Trace

T = TypeVar("T")
_SEARCH = ("rewrite", "retrieve", "rerank", "pack")


class Journal(Protocol):
    """One case's finished calls, each as (result in JSON, seconds), for a resumed run to go on from."""

    def recall(self, call: str) -> tuple[bytes, float] | None: ...

    def record(self, call: str, result: bytes, seconds: float) -> None: ...


class KindUnknownError(Exception):
    """A chunk must be supplied before the pipeline has shown what its chunks look like."""


class Driver:
    """What the cases of one run share."""

    def __init__(
        self, pipeline: Pipeline, abilities: Abilities, k: int, depth: int, timeout: float, repeat: int
    ) -> None:
        self.abilities = abilities
        self.k = k
        self.depth = depth
        self.repeat = repeat
        self.model_chunk: Held | None = None
        """A context of any case, to show the kind of chunk to cases whose own context is empty."""
        self.pipeline = pipeline
        self.serial = abilities.serial
        self.set_up_for: object = None
        """The session whose own search a serial pipeline ran last, and whose state it may still hold."""
        self._timeout = timeout
        self._turn = asyncio.Lock()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Inside, no step of another case comes between a serial pipeline's steps."""
        async with self._turn if self.serial else nullcontext():
            yield

    def assume_text_chunks(self) -> None:
        """For when no case has shown a chunk."""
        self.model_chunk = self.model_chunk or Held([""], ())

    async def call(self, step: str, arguments: dict[str, Any], case: Case) -> tuple[Any, float]:
        extras = {"history": [asdict(turn) for turn in case.history], "inputs": copy.deepcopy(case.inputs)}
        started, call = time.perf_counter(), self.pipeline.call(step, arguments, extras)
        result = await (call if self.abilities.keeps_time else within(self._timeout, call))
        if not isinstance(result, Timed):
            return result, time.perf_counter() - started
        if result.was_async:  # a plain function, such as a decorator's, may stand in front of an async step
            self.serial = False
        return result.result, result.seconds


class Session:
    def __init__(self, driver: Driver, case: Case, journal: Journal | None = None) -> None:
        self.abilities = driver.abilities
        self.timings: dict[str, float] = {}
        self._driver = driver
        self._case = case
        self._journal = journal
        self._trace = Trace()
        self._seen: list[Held] = []
        self._context: Held | None = None
        self._search: list[tuple[str, dict[str, Any]]] = []
        """The case's own calls ahead of `generate`."""
        self._asked_early: dict[str, Trace | StepError] = {}
        self._searched = ""
        """A hash of their results. A call is recalled only after the results that it was made after."""

    async def run(self) -> Trace:
        """What the pipeline does for the case, as far as it gets."""
        try:
            async with self._driver.turn():
                self._driver.set_up_for = self
                if self._case.given_context is not None:
                    await self._run_on_given_context(tuple(map(Chunk, self._case.given_context)))
                elif OPAQUE in self.abilities.steps:
                    await self._run_opaque()
                else:
                    await self._run_staged()
                    if self._trace.answer is not None:
                        await self._ask_early(f"repeat{number}" for number in range(self._driver.repeat - 1))
        except StepError as error:
            return replace(self._trace, error=str(error))
        return replace(self._trace, latency=sum(self.timings.values()) if self.timings else None)

    async def deeper(self) -> Chunks | None:
        if "retrieve" not in self.abilities.steps or self._driver.depth >= DEEPEST_RANK:
            return None
        query = self._case.question if self._trace.query is None else self._trace.query
        arguments = {"query": query, "k": DEEPEST_RANK}
        async with self._driver.turn():
            self._driver.set_up_for = None
            return self._keep(await self._call("retrieve", arguments, read_chunks, "deeper")).chunks

    async def without_rewrite(self) -> Chunks | None:
        """The final list for the question as it was asked; None if that is what was searched for."""
        question = self._case.question
        if "rewrite" not in self.abilities.steps or self._trace.query == question:
            return None
        async with self._driver.turn():
            self._driver.set_up_for = None
            found = await self._retrieve(question, "original")
            return (await self._rerank(question, found, "original") or found).chunks

    async def ask_again(self, probe: str) -> Trace:
        """The generator once more on the same context; the whole pipeline, where that is all there is."""
        if early := self._asked_early.pop(probe, None):
            if isinstance(early, StepError):
                raise early
            return early
        async with self._driver.turn():
            if self._context is None or not self.abilities.accepts_context:
                return (await self._call(OPAQUE, {"question": self._case.question}, read_trace, probe))[0]
            return await self._generate(self._context, probe)

    async def ask_with(self, probe: str, chunks: Sequence[Chunk], *, keep_context: bool = False) -> Trace:
        """The generator on these chunks, alone or ahead of the real context."""
        supplied = self._supplied(chunks)
        if keep_context and self._context:
            supplied.objects.extend(self._context.objects)
        async with self._driver.turn():
            trace = await self._generate(supplied, probe)
            await self._ask_early(["control"] if keep_context else [])
            return trace

    async def _ask_early(self, probes: Iterable[str]) -> None:
        """Asks now what is sure to be asked later, when the pipeline's state would have to be restored."""
        if self._driver.serial and self._search and self._context is not None:
            for probe in probes:
                try:
                    self._asked_early[probe] = await self._generate(self._context, probe)
                except StepError as error:
                    self._asked_early[probe] = error

    async def _run_staged(self) -> None:
        steps, query = self.abilities.steps, self._case.question
        if "rewrite" in steps:
            query = await self._call("rewrite", {"question": query}, read_query)
            self._note(query=query)
        found = await self._retrieve(query)
        self._note(retrieved=found.chunks)
        if reranked := await self._rerank(query, found):
            self._note(reranked=reranked.chunks)
        context = (reranked or found).top(self._driver.k)
        if "pack" in steps:
            context = await self._call("pack", {"chunks": context.handed_on()}, read_packed)
        self._set_context(context)
        self._note(context=context.chunks)
        if "generate" in steps:
            self._trace = await self._generate(context)

    async def _run_opaque(self) -> None:
        self._trace, self._seen = await self._call(OPAQUE, {"question": self._case.question}, read_trace)

    async def _run_on_given_context(self, chunks: Chunks) -> None:
        if self.abilities.accepts_context:
            self._context = self._supplied(chunks)
            self._note(context=chunks)
            self._trace = await self._generate(self._context)

    def adopt_context(self, scored: Trace) -> None:
        """An opaque trace may leave its context to be worked out from its lists."""
        if self._context is None and scored.context is not None:
            self._trace = scored
            objects = [self._original(chunk, None) or chunk.text or "" for chunk in scored.context]
            self._set_context(Held(objects, scored.context))

    async def _retrieve(self, query: str, probe: str = "") -> Held:
        return self._keep(
            await self._call("retrieve", {"query": query, "k": self._driver.depth}, read_chunks, probe)
        )

    async def _rerank(self, query: str, found: Held, probe: str = "") -> Held | None:
        if "rerank" not in self.abilities.steps:
            return None
        if not found.objects:  # many rerankers reject an empty list, and an empty retrieval is no error
            return found
        return self._keep(
            await self._call("rerank", {"query": query, "chunks": found.handed_on()}, read_chunks, probe)
        )

    async def _generate(self, context: Held, probe: str = "") -> Trace:
        step, name = ("generate", "chunks") if "generate" in self.abilities.steps else (OPAQUE, "context")
        said = await self._call(
            step, {"question": self._case.question, name: context.handed_on()}, read_answer, probe
        )
        return replace(
            self._trace, answer=said.answer, citations=said.citations, model=said.model, error=None
        )

    async def _call(
        self, step: str, arguments: dict[str, Any], read: Callable[[Any], T], probe: str = ""
    ) -> T:
        name = f"{probe}.{step}.{self._searched}"
        earlier = self._journal.recall(name) if self._journal else None
        if not probe and step in _SEARCH:
            self._search.append((step, _with_new_lists(arguments)))
        try:
            if earlier:
                result, seconds = json.loads(earlier[0]), earlier[1]
                if step in _SEARCH:
                    self._driver.set_up_for = None
            else:
                if not probe or step == "generate":
                    await self._restore_state(len(self._search) - (step in _SEARCH))
                    self._driver.set_up_for = self
                result, seconds = await self._driver.call(step, arguments, self._case)
            value = read(result)
        except (StepError, InputError) as error:
            raise StepError(f"{step}: {error}") from error
        if self._journal and not earlier and _is_json(result):
            self._journal.record(name, json.dumps(result).encode(), seconds)
        if not probe:
            self.timings[step] = seconds
            if isinstance(value, Held):
                self._searched = digest(self._searched, [(chunk.id, chunk.text) for chunk in value.chunks])
            elif isinstance(value, str):
                self._searched = digest(value)
        return value

    async def _restore_state(self, steps: int) -> None:
        """Repeats the case's first steps if others have run since: a bot may keep `self.docs` from them."""
        if self._driver.serial and self._driver.set_up_for is not self:
            self._driver.set_up_for = None
            for step, arguments in self._search[:steps]:
                await self._driver.call(step, _with_new_lists(arguments), self._case)

    def _note(self, **fields: Any) -> None:
        self._trace = replace(self._trace, **fields)

    def _keep(self, held: Held) -> Held:
        self._seen.append(held)
        return held

    def _set_context(self, context: Held) -> None:
        self._context = self._keep(context)
        if context.objects:
            self._driver.model_chunk = context

    def _supplied(self, chunks: Sequence[Chunk]) -> Held:
        model = self._context if self._context and self._context.objects else self._driver.model_chunk
        if model is None:
            if chunks:
                raise KindUnknownError
            return Held([], ())
        first = model.objects[0]
        objects = [self._original(chunk, first) or like(first, chunk) for chunk in chunks]
        return Held(objects, tuple(chunks), model.is_one_text)

    def _original(self, chunk: Chunk, model: Any) -> Any:
        """The very object that the pipeline returned for this chunk, unless a later step has altered it."""
        for held in reversed(self._seen):
            for original, seen in zip(held.objects, held.chunks, strict=False):
                same = seen.id == chunk.id and seen.text in (chunk.text, None)
                if same and (
                    model is None or (is_like(model, original) and chunk_from(original).text == seen.text)
                ):
                    return original
        return None


def _with_new_lists(arguments: dict[str, Any]) -> dict[str, Any]:
    """A step may sort or cut its list in place."""
    return {name: copy.copy(value) for name, value in arguments.items()}


def _is_json(value: Any, depth: int = 20) -> bool:
    """Whether JSON gives it back as it is. The next step must get objects of the pipeline's own kinds."""
    if type(value) is dict and all(type(key) is str for key in value):
        value = list(value.values())
    if type(value) is list:
        return depth > 0 and all(_is_json(item, depth - 1) for item in value)
    return value is None or type(value) in (str, int, float, bool)
