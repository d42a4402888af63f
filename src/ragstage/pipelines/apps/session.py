"""Runs one case through a watched app, and then its probes."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from ragstage.errors import InputError
from ragstage.pipelines.apps.adapter import ANSWER_NAMES, UnclearKeyError, chosen_key
from ragstage.pipelines.apps.pipeline import WatchedPipeline
from ragstage.pipelines.apps.reading import WatchedSearch, prompts_of, searches_of, trace_of
from ragstage.pipelines.apps.steps import Arguments
from ragstage.pipelines.apps.watch import Repair, Watch, WatchedCall
from ragstage.pipelines.kinds import is_like, like
from ragstage.pipelines.protocol import OPAQUE, StepError
from ragstage.pipelines.results import read_trace
from ragstage.pipelines.session import Driver, Journal, KindUnknownError, Session
from ragstage.records.case import Case
from ragstage.records.run import DEEPEST_RANK
from ragstage.records.trace import Chunk, Chunks, Trace
from ragstage.text.prompts import letters

_NO_SEARCH = (
    "the app made no search that ragstage could watch, so the evidence cannot be put in. Mark the function "
    'that searches with @ragstage.step("retrieve"), or write generate(question, chunks) or '
    "answer(question, context=None)."
)


def session_for(driver: Driver, case: Case, journal: Journal | None) -> Session:
    return (WatchedSession if isinstance(driver.pipeline, WatchedPipeline) else Session)(
        driver, case, journal
    )


class WatchedSession(Session):
    def __init__(self, driver: Driver, case: Case, journal: Journal | None = None) -> None:
        super().__init__(driver, case, journal)
        assert isinstance(driver.pipeline, WatchedPipeline)
        self._pipeline = driver.pipeline
        self._searches: list[WatchedSearch] | None = None
        """None until the app has run in this process."""

    async def run(self) -> Trace:
        try:
            self._trace = await self.ask_again("")
        except StepError as error:
            is_opaque = str(error) == _NO_SEARCH and not self._pipeline.app  # it cannot be given a context
            self._trace = Trace() if is_opaque else replace(self._trace, error=str(error))
            return self._trace
        finally:
            self._driver.case_ended()
        searched = self._trace.watched and bool(self._trace.all_searches)
        steps = ("retrieve", *self.abilities.steps) if searched else self.abilities.steps
        can_repair = searched and self.abilities.accepts_context
        self.abilities = dataclasses.replace(self.abilities, steps=steps, accepts_context=can_repair)
        return replace(self._trace, latency=sum(self.timings.values()))

    def adopt_context(self, scored: Trace) -> None:
        """The app makes its own context in every probe."""

    async def deeper(self) -> Chunks | None:
        found = []
        for search in {(_retriever(one), one.query): one for one in await self._live_searches()}.values():
            if len(search.retrieved) >= DEEPEST_RANK:
                found.append(search.retrieved)
                continue
            watch = self._pipeline.new_watch(depth=DEEPEST_RANK)
            if search.source and _takes_depth(search.source):
                again = await self._repeat(search.source, search.source.arguments, watch)
            if not watch.was_deepened:
                raise StepError("the retriever cannot be asked for more chunks")
            found.append(again.chunks or ())
        return _best_first(found)

    async def without_rewrite(self) -> Chunks | None:
        question = self._case.question
        if any(search.query == question for search in await self._live_searches()):
            return None
        return await self.search(question, "original")

    async def search(self, query: str, probe: str) -> Chunks | None:
        searches, found = await self._live_searches(), []
        if any(search.query is None or not search.source for search in searches):
            return None
        # The same retriever gives the same chunks, however often an agent called it.
        for search in {_retriever(one): one for one in searches}.values():
            first, *rerankers = search.calls
            last = await self._repeat(first, first.step.with_query(first.arguments, query))
            for call in rerankers:
                if last.objects:  # many rerankers reject an empty list
                    arguments = call.step.with_given(call.arguments, _as_given(call, last))
                    again = await self._repeat(call, call.step.with_query(arguments, query))
                    last = last if again.chunks is None else again
            found.append(last.chunks or ())
        return _best_first(found)

    async def ask_again(self, probe: str) -> Trace:
        given = self._case.given_context
        return await self._ask(probe, None if given is None else Repair(list(map(Chunk, given)), False))

    async def ask_with(self, probe: str, chunks: Sequence[Chunk], *, keep_context: bool = False) -> Trace:
        if not (self._trace.watched or self._pipeline.app or any(self._pipeline.searched)):
            if self._trace.error:  # it may have failed before its search
                raise StepError(self._trace.error)
            # Whether the function ever searches is known once the other cases have run.
            raise InputError(f"--gold: {_NO_SEARCH}") if self._driver.model_chunk else KindUnknownError
        return await self._ask(probe, Repair(chunks, keep_context))

    async def _ask(self, probe: str, repair: Repair | None = None) -> Trace:
        name = f"{probe}.watched"
        if earlier := self._journal.recall(name) if self._journal else None:
            trace, seconds = msgspec.json.decode(earlier[0], type=Trace), earlier[1]
        else:
            trace, seconds = await self._watch_app(probe, repair)
            if self._journal:
                self._journal.record(name, msgspec.json.encode(trace), seconds)
        if not probe:
            self.timings[self.abilities.steps[-1]] = seconds
        return trace

    async def _watch_app(self, probe: str, repair: Repair | None) -> tuple[Trace, float]:
        watch, question = (
            self._pipeline.new_watch(question=self._case.question, repair=repair),
            self._case.question,
        )
        try:
            result, seconds = await self._call_watched({"question": question}, watch, probe)
            own = Trace() if self._pipeline.app and result is None else read_trace(self._named(result))[0]
        except (StepError, InputError) as error:
            for cause in (error, error.__cause__):
                if isinstance(cause, UnclearKeyError):
                    raise cause from None
            if not probe:
                self._trace = replace(trace_of(watch, question, None), context=None)
            raise StepError(f"{self.abilities.steps[-1]}: {error}") from error
        trace = self._combined(own, watch)
        self._pipeline.searched.add(watch.has_searched)
        if repair and self._trace.all_searches and not searches_of(watch):
            raise StepError("the app did not search when it was asked again. Turn off its cache for the run")
        if repair:
            _check_arrival(repair, watch, trace)
        elif not probe:
            self._searches = searches_of(watch)
        return trace, seconds

    def _named(self, result: Any) -> Any:
        """A function may pass on a chain's dict, where the answer has another name."""
        key = self._pipeline.answer_key
        if not isinstance(result, Mapping) or ("answer" in result and not key):
            return result
        names = list(result) if key else [name for name in ANSWER_NAMES if isinstance(result.get(name), str)]
        return {**result, "answer": result[chosen_key(names, key, (), "--answer-key")]} if names else result

    def _combined(self, own: Trace, watch: Watch) -> Trace:
        """What the app says of itself, with what was watched where it says nothing."""
        seen = trace_of(watch, self._case.question, own.answer)
        trace = own if own.tokens is not None else replace(own, tokens=seen.tokens, cost=seen.cost)
        trace = replace(trace, model=own.model or seen.model, watched=seen.watched)
        if own.all_searches and not _only_repeats(own, seen):
            return trace
        if seen.watched:
            lists = {name: getattr(seen, name) for name in ("query", "retrieved", "reranked", "searches")}
            context = own.context if seen.context is None else seen.context
            return replace(trace, **lists, context=context, empty_fields=())
        forms = {plain.form for item in self._case.evidence for plain in item.alternatives}
        prompts = prompts_of(watch, own.answer)
        app = self._pipeline.app
        if own.context is None and app and prompts and forms <= {"quote", "passage"}:
            # The prompt still shows whether the evidence arrived.
            return replace(trace, context=tuple(map(Chunk, prompts)), watched=app.is_agent)
        return replace(trace, context=(), watched=True) if app and app.is_agent else trace

    async def _live_searches(self) -> list[WatchedSearch]:
        if self._searches is None:  # the trace came from the journal
            watch = self._pipeline.new_watch()
            await self._call_watched({"question": self._case.question}, watch, "search")
            self._searches = searches_of(watch)
        return self._searches

    async def _repeat(
        self, call: WatchedCall, arguments: Arguments, watch: Watch | None = None
    ) -> WatchedCall:
        """Makes one of the app's calls again, with the same object, and returns the new call."""
        watch = watch or self._pipeline.new_watch()
        await self._call_watched({"work": partial(call.again, arguments)}, watch, "search")
        return watch.calls[0]

    async def _call_watched(self, arguments: dict[str, Any], watch: Watch, probe: str) -> tuple[Any, float]:
        async with self._driver.turn():
            step = "retrieve" if "work" in arguments else OPAQUE
            try:
                outcome = await self._driver.call(step, arguments | {"watch": watch}, self._case, probe)
            finally:
                watch.is_over = True
        if watch.problem:
            raise StepError(watch.problem)
        return outcome


def _only_repeats(own: Trace, seen: Trace) -> bool:
    """Whether the app names just the chunks that its searches ended in, as a response's sources do."""
    final = [chunk for search in seen.all_searches for chunk in search.final or ()]
    names = [{(chunk.id, chunk.doc_id, chunk.text) for chunk in one} for one in (own.all_chunks, final)]
    return seen.watched and own.context is None and names[0] == names[1]


def _check_arrival(repair: Repair, watch: Watch, trace: Trace) -> None:
    """An answer that was written without the repair's chunks says nothing about them."""
    if not searches_of(watch):
        raise StepError(_NO_SEARCH)
    prompt = letters("\n".join(prompts_of(watch, trace.answer)))
    if prompt and not all(letters(chunk.text or "") in prompt for chunk in repair.chunks):
        raise StepError("the evidence was put into the search's result, and did not reach the prompt")


def _as_given(reranker: WatchedCall, search: WatchedCall) -> list[Any]:
    """A search's chunks, in the type that the app turns them into for its reranker."""
    example = next(iter(reranker.step.given(reranker.arguments)), search.objects[0])
    return [
        one if is_like(example, one) else like(example, chunk)
        for one, chunk in zip(search.objects, search.chunks or (), strict=True)
    ]


def _takes_depth(call: WatchedCall) -> bool:
    deepens = call.step.kind == "retrieve" and call.step.with_depth(call.arguments, DEEPEST_RANK) is not None
    return deepens or any(map(_takes_depth, call.inner))


def _retriever(search: WatchedSearch) -> object:
    return search.calls[0].step, id(search.calls[0].arguments.get("self"))


def _best_first(lists: Sequence[Chunks]) -> Chunks:
    """Interleaves several searches' chunks, each once."""
    ranked = sorted(
        ((rank, chunk) for chunks in lists for rank, chunk in enumerate(chunks)), key=lambda pair: pair[0]
    )
    return tuple({(chunk.id, chunk.text): chunk for _, chunk in ranked}.values())
