"""Taking one case through a live pipeline, and asking that pipeline more about it afterwards."""

import asyncio
import copy
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, Protocol, TypeVar

from msgspec.structs import asdict, replace

from ragstage.errors import InputError
from ragstage.formats.chunks import chunk_from
from ragstage.pipelines.kinds import is_like, like
from ragstage.pipelines.protocol import OPAQUE, Abilities, Pipeline, StepError, Timed
from ragstage.pipelines.results import Held, read_answer, read_chunks, read_packed, read_query, read_trace
from ragstage.records.case import Case
from ragstage.records.run import DEEPEST_RANK
from ragstage.records.trace import Chunk, Chunks, Trace

T = TypeVar("T")


class Journal(Protocol):
    """One case's finished calls, each as (result, seconds), so that a resumed run repeats none."""

    def recall(self, call: str) -> tuple[Any, float] | None: ...

    def record(self, call: str, result: Any, seconds: float) -> None: ...


class KindUnknownError(Exception):
    """A chunk must be supplied before the pipeline has shown what its chunks look like."""


class Driver:
    """What the cases of one run share."""

    def __init__(self, pipeline: Pipeline, abilities: Abilities, k: int, depth: int, timeout: float) -> None:
        self.abilities = abilities
        self.k = k
        self.depth = depth
        self.model_chunk: Held | None = None
        """A context of any case, to show the kind of chunk to cases whose own context is empty."""
        self._pipeline = pipeline
        self._timeout = timeout
        self._turn = asyncio.Lock() if abilities.serial else nullcontext()

    def assume_text_chunks(self) -> None:
        """For when no case has shown a chunk."""
        self.model_chunk = self.model_chunk or Held([""], ())

    async def call(self, step: str, arguments: dict[str, Any], case: Case) -> tuple[Any, float]:
        extras = {"history": [asdict(turn) for turn in case.history], "inputs": copy.deepcopy(case.inputs)}
        async with self._turn:
            started = time.perf_counter()
            call = asyncio.ensure_future(self._pipeline.call(step, arguments, extras))
            try:  # unlike wait_for, this does not wait on a step that ignores its cancellation
                done, _ = await asyncio.wait([call], timeout=self._timeout)
            finally:
                call.cancel()
            if not done:
                await asyncio.sleep(0)  # lets the call clean up before the next one takes its turn
                raise StepError(f"timed out after {self._timeout:g} s (--timeout)")
            if call.cancelled():
                raise StepError("the step was cancelled")
            result = call.result()
            return result if isinstance(result, Timed) else (result, time.perf_counter() - started)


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

    async def run(self) -> Trace:
        """What the pipeline does for the case, as far as it gets."""
        try:
            if self._case.given_context is not None:
                await self._run_on_given_context(tuple(map(Chunk, self._case.given_context)))
            elif OPAQUE in self.abilities.steps:
                await self._run_opaque()
            else:
                await self._run_staged()
        except StepError as error:
            return replace(self._trace, error=str(error))
        return replace(self._trace, latency=sum(self.timings.values()) if self.timings else None)

    async def deeper(self) -> Chunks | None:
        if "retrieve" not in self.abilities.steps or self._driver.depth >= DEEPEST_RANK:
            return None
        query = self._case.question if self._trace.query is None else self._trace.query
        arguments = {"query": query, "k": DEEPEST_RANK}
        return self._keep(await self._call("retrieve", arguments, read_chunks, "deeper")).chunks

    async def without_rewrite(self) -> Chunks | None:
        """The final list for the question as it was asked; None if that is what was searched for."""
        question = self._case.question
        if "rewrite" not in self.abilities.steps or self._trace.query == question:
            return None
        found = await self._retrieve(question, "original")
        return (await self._rerank(question, found, "original") or found).chunks

    async def ask_again(self, probe: str) -> Trace:
        """The generator once more on the same context; the whole pipeline, where that is all there is."""
        if self._context is None or not self.abilities.accepts_context:
            return (await self._call(OPAQUE, {"question": self._case.question}, read_trace, probe))[0]
        return await self._generate(self._context, probe)

    async def ask_with(self, probe: str, chunks: Sequence[Chunk], *, keep_context: bool = False) -> Trace:
        """The generator on these chunks, alone or ahead of the real context."""
        supplied = self._supplied(chunks)
        if keep_context and self._context:
            supplied.objects.extend(self._context.objects)
        return await self._generate(supplied, probe)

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
        name = f"{probe}.{step}" if probe else step
        earlier = self._journal.recall(name) if self._journal else None
        try:
            result, seconds = earlier or await self._driver.call(step, arguments, self._case)
            value = read(result)
        except (StepError, InputError) as error:
            raise StepError(f"{step}: {error}") from error
        if self._journal and not earlier:
            self._journal.record(name, result, seconds)
        if not probe:
            self.timings[step] = seconds
        return value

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
