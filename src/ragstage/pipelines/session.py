"""Runs one case through a live pipeline, and then the probes that diagnose it."""

import asyncio
import copy
import json
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from typing import Any, Protocol, TypeVar

from msgspec.structs import asdict, replace

from ragstage.errors import InputError
from ragstage.formats.chunks import chunk_from
from ragstage.pipelines.kinds import is_like, like
from ragstage.pipelines.protocol import OPAQUE, Abilities, Pipeline, StepError, Timed, within
from ragstage.pipelines.results import (
    StepOutput,
    read_answer,
    read_chunks,
    read_packed,
    read_query,
    read_trace,
)
from ragstage.records.base import digest
from ragstage.records.case import Case
from ragstage.records.run import DEEPEST_RANK
from ragstage.records.trace import Chunk, Chunks, Trace

T = TypeVar("T")
_SEARCH = ("rewrite", "retrieve", "rerank", "pack")
_FROM_GENERATOR = ("answer", "citations", "model", "tokens", "cost")


class Journal(Protocol):
    """Stores a case's finished calls as (result in JSON, seconds), so that a resumed run skips them."""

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
        self.model_chunk: StepOutput | None = None
        """Any case's context. It shows the pipeline's chunk type to cases whose own context is empty."""
        self.pipeline = pipeline
        self.serial = abilities.serial
        self.state_owner: object = None
        """The session whose own search a serial pipeline ran last, and whose state it may still hold."""
        self.probe_calls: Counter[str] = Counter()
        """The calls that only probes made, by step."""
        self._timeout = timeout
        self._lock = asyncio.Lock()
        self._was_async = False
        self._kept_state = False
        self._cases_with_state = 0

    @property
    def can_be_probed(self) -> bool:
        return self.abilities.accepts_context or "retrieve" in self.abilities.steps

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """While this is held, no other case can call a serial pipeline."""
        if self.serial:
            async with self._lock:
                if self.serial:  # that may have ended during the wait
                    yield
                    return
        yield

    def case_ended(self) -> None:
        """Async steps overlap once a whole case has kept no state. A first case may just load something."""
        self._cases_with_state += self._kept_state
        if self._was_async and not self._kept_state and self._cases_with_state < 2:
            self.serial = False
        self._was_async = self._kept_state = False

    def assume_text_chunks(self) -> None:
        """Falls back to plain strings, for a run in which no case returned a chunk."""
        self.model_chunk = self.model_chunk or StepOutput([""], ())

    async def call(
        self, step: str, arguments: dict[str, Any], case: Case, probe: str = ""
    ) -> tuple[Any, float]:
        if probe and not probe.startswith("repeat"):
            self.probe_calls[step] += 1
        extras = {"history": [asdict(turn) for turn in case.history], "inputs": copy.deepcopy(case.inputs)}
        started, call = time.perf_counter(), self.pipeline.call(step, arguments, extras)
        result = await (call if self.pipeline.enforces_timeout else within(self._timeout, call))
        if not isinstance(result, Timed):
            return result, time.perf_counter() - started
        # A plain function, such as a decorator's, may stand in front of an async step.
        self._was_async |= result.was_async
        self._kept_state |= result.kept_state
        return result.result, result.seconds


class Session:
    def __init__(self, driver: Driver, case: Case, journal: Journal | None = None) -> None:
        self.abilities = driver.abilities
        self.timings: dict[str, float] = {}
        self._driver = driver
        self._case = case
        self._journal = journal
        self._trace = Trace()
        self._seen: list[StepOutput] = []
        self._context: StepOutput | None = None
        self._search: list[tuple[str, dict[str, Any]]] = []
        """The case's own calls ahead of `generate`."""
        self._early_probes: dict[str, Trace | StepError] = {}
        self._searched = ""
        """A hash of their results. A call is recalled only after the results that it was made after."""

    async def run(self) -> Trace:
        """Runs the case. If a step fails, the trace holds the earlier steps and the error."""
        try:
            async with self._driver.turn():
                self._driver.state_owner = self
                if self._case.given_context is not None:
                    await self._run_on_given_context(tuple(map(Chunk, self._case.given_context)))
                elif OPAQUE in self.abilities.steps:
                    self._trace, self._seen = await self._answer()
                else:
                    await self._run_staged()
                    if self._trace.answer is not None:
                        await self._run_probes_early(f"repeat{n}" for n in range(self._driver.repeat - 1))
                self._driver.case_ended()
        except StepError as error:
            return replace(self._trace, error=str(error))
        return replace(self._trace, latency=sum(self.timings.values()) if self.timings else None)

    async def deeper(self) -> Chunks | None:
        if "retrieve" not in self.abilities.steps or self._driver.depth >= DEEPEST_RANK:
            return None
        query = self._case.question if self._trace.query is None else self._trace.query
        async with self._driver.turn():
            self._driver.state_owner = None
            return (await self._retrieve(query, "deeper", DEEPEST_RANK)).chunks

    async def without_rewrite(self) -> Chunks | None:
        """Searches for the original question. Returns None if it was not rewritten."""
        question = self._case.question
        if "rewrite" not in self.abilities.steps or self._trace.query == question:
            return None
        return await self.search(question, "original")

    async def search(self, query: str, probe: str) -> Chunks | None:
        """Retrieves and reranks for this query, with no rewrite."""
        async with self._driver.turn():
            self._driver.state_owner = None
            found = await self._retrieve(query, probe)
            return (await self._rerank(query, found, probe) or found).chunks

    async def ask_again(self, probe: str) -> Trace:
        """Calls the generator again on the same context, or the whole pipeline if it has no stages."""
        if early := self._early_probes.pop(probe, None):
            if isinstance(early, StepError):
                raise early
            return early
        async with self._driver.turn():
            if self._context is None or not self.abilities.accepts_context:
                return (await self._answer(probe))[0]
            return await self._generate(self._context, probe)

    async def ask_with(self, probe: str, chunks: Sequence[Chunk], *, keep_context: bool = False) -> Trace:
        """Calls the generator on these chunks, alone or ahead of the real context."""
        supplied = self._supplied(chunks)
        if keep_context and self._context:
            supplied.objects.extend(self._context.objects)
        async with self._driver.turn():
            trace = await self._generate(supplied, probe)
            await self._run_probes_early(["control"] if keep_context else [])
            return trace

    async def _run_probes_early(self, probes: Iterable[str]) -> None:
        """Runs probes that are sure to come, while a serial pipeline still holds this case's state."""
        if self._driver.serial and self._search and self._context is not None:
            for probe in probes:
                try:
                    self._early_probes[probe] = await self._generate(self._context, probe)
                except StepError as error:
                    self._early_probes[probe] = error

    async def _run_staged(self) -> None:
        steps, query = self.abilities.steps, self._case.question
        if "rewrite" in steps:
            query = await self._call("rewrite", {"question": query}, read_query)
            self._update_trace(query=query)
        found = await self._retrieve(query)
        self._update_trace(retrieved=found.chunks)
        if reranked := await self._rerank(query, found):
            self._update_trace(reranked=reranked.chunks)
        context = (reranked or found).top(self._driver.k)
        if "pack" in steps:
            context = await self._call("pack", {"chunks": context.for_next_step()}, read_packed)
        self._set_context(context)
        self._update_trace(context=context.chunks)
        if "generate" in steps:
            self._trace = await self._generate(context)

    async def _run_on_given_context(self, chunks: Chunks) -> None:
        if self.abilities.accepts_context:
            self._context = self._supplied(chunks)
            self._update_trace(context=chunks)
            self._trace = await self._generate(self._context)

    def adopt_context(self, scored: Trace) -> None:
        """Takes the context that scoring worked out, for a trace that reported only its lists."""
        if self._context is None and scored.context is not None:
            self._trace = scored
            objects = [self._original(chunk, None) or chunk.text or "" for chunk in scored.context]
            self._set_context(StepOutput(objects, scored.context))

    async def _answer(self, probe: str = "") -> tuple[Trace, list[StepOutput]]:
        return await self._call(OPAQUE, {"question": self._case.question}, read_trace, probe)

    async def _retrieve(self, query: str, probe: str = "", depth: int | None = None) -> StepOutput:
        arguments = {"query": query, "k": depth or self._driver.depth}
        return self._keep(await self._call("retrieve", arguments, read_chunks, probe))

    async def _rerank(self, query: str, found: StepOutput, probe: str = "") -> StepOutput | None:
        if "rerank" not in self.abilities.steps:
            return None
        if not found.objects:  # many rerankers reject an empty list, and an empty retrieval is no error
            return found
        arguments = {"query": query, "chunks": found.for_next_step()}
        return self._keep(await self._call("rerank", arguments, read_chunks, probe))

    async def _generate(self, context: StepOutput, probe: str = "") -> Trace:
        step, name = ("generate", "chunks") if "generate" in self.abilities.steps else (OPAQUE, "context")
        arguments = {"question": self._case.question, name: context.for_next_step()}
        new = await self._call(step, arguments, read_answer, probe)
        return replace(self._trace, error=None, **{name: getattr(new, name) for name in _FROM_GENERATOR})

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
                    self._driver.state_owner = None
            else:
                if not probe or step == "generate":
                    await self._restore_state(len(self._search) - (step in _SEARCH))
                    self._driver.state_owner = self
                result, seconds = await self._driver.call(step, arguments, self._case, probe)
            value = read(result)
        except (StepError, InputError) as error:
            raise StepError(f"{step}: {error}") from error
        if self._journal and not earlier and _is_json(result):
            self._journal.record(name, json.dumps(result).encode(), seconds)
        if not probe:
            self.timings[step] = seconds
            if isinstance(value, StepOutput):
                self._searched = digest(self._searched, [(chunk.id, chunk.text) for chunk in value.chunks])
            elif isinstance(value, str):
                self._searched = digest(value)
        return value

    async def _restore_state(self, steps: int) -> None:
        """Repeats the case's first steps if others have run since: a bot may keep `self.docs` from them."""
        if self._driver.serial and self._driver.state_owner is not self:
            self._driver.state_owner = None
            for step, arguments in self._search[:steps]:
                await self._driver.call(step, _with_new_lists(arguments), self._case)

    def _update_trace(self, **fields: Any) -> None:
        self._trace = replace(self._trace, **fields)

    def _keep(self, output: StepOutput) -> StepOutput:
        self._seen.append(output)
        return output

    def _set_context(self, context: StepOutput) -> None:
        self._context = self._keep(context)
        if context.objects:
            self._driver.model_chunk = context

    def _supplied(self, chunks: Sequence[Chunk]) -> StepOutput:
        model = self._context if self._context and self._context.objects else self._driver.model_chunk
        if model is None:
            if chunks:
                raise KindUnknownError
            return StepOutput([], ())
        first = model.objects[0]
        objects = [self._original(chunk, first) or like(first, chunk) for chunk in chunks]
        return StepOutput(objects, tuple(chunks), model.is_one_text)

    def _original(self, chunk: Chunk, model: Any) -> Any:
        """Finds the object that the pipeline returned for this chunk, unless a later step altered it."""
        for output in reversed(self._seen):
            for original, seen in zip(output.objects, output.chunks, strict=False):
                same = seen.id == chunk.id and seen.text in (chunk.text, None)
                if same and (
                    model is None or (is_like(model, original) and chunk_from(original).text == seen.text)
                ):
                    return original
        return None


def _with_new_lists(arguments: dict[str, Any]) -> dict[str, Any]:
    """Copies the arguments, since a step may sort or cut its list in place."""
    return {name: copy.copy(value) for name, value in arguments.items()}


def _is_json(value: Any, depth: int = 20) -> bool:
    """Whether the value survives JSON unchanged. Other objects cannot be journaled."""
    if type(value) is dict and all(type(key) is str for key in value):
        value = list(value.values())
    if type(value) is list:
        return depth > 0 and all(_is_json(item, depth - 1) for item in value)
    return value is None or type(value) in (str, int, float, bool)
