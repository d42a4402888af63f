"""Turns the calls that a watch recorded into a trace."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ragstage.formats.context import context_in
from ragstage.formats.usage import totals
from ragstage.pipelines.apps.watch import SEARCHING, Watch, WatchedCall
from ragstage.records.trace import Chunks, Search, Trace
from ragstage.text.prompts import answering_prompts


@dataclass
class WatchedSearch:
    """A search, with the calls that a probe needs to repeat it."""

    query: str | None
    retrieved: Chunks
    reranked: Chunks | None = None
    source: WatchedCall | None = None
    """The call that returned `retrieved`. None if only a reranker was seen."""
    calls: list[WatchedCall] = field(default_factory=list)
    """A retrieval and the rerankers after it, which together gave the final list."""

    @property
    def final(self) -> Chunks:
        return self.retrieved if self.reranked is None else self.reranked


def trace_of(watch: Watch, question: str, answer: str | None) -> Trace:
    searches = tuple(Search(one.query, one.retrieved, one.reranked) for one in searches_of(watch))
    only = searches[0] if len(searches) == 1 else Search()
    used = [call.usage for call in watch.calls if call.usage and not _has_inner(call, "usage")]
    tokens, cost = totals(used)
    return Trace(
        query=only.query,
        retrieved=only.retrieved,
        reranked=only.reranked,
        searches=searches if len(searches) > 1 else (),
        context=context_in(prompts_of(watch, answer), searches, question) if searches else None,
        answer=answer,
        model=used[-1].model if used else None,
        tokens=tokens,
        cost=cost,
        watched=bool(searches),
    )


def searches_of(watch: Watch) -> list[WatchedSearch]:
    return _searches(call for call in watch.calls if call.parent is None)


def prompts_of(watch: Watch, answer: str | None) -> list[str]:
    """The prompts that the answer was written from; if no model was seen, what was packed for it."""
    calls = [call for call in watch.calls if not call.is_in_search]
    searched = [at for at, call in enumerate(calls) if call.step.kind in SEARCHING]
    calls = calls[searched[0] if searched else 0 :]
    asked = [(call.prompt, call.reply) for call in calls if call.prompt and not _has_inner(call, "prompt")]
    packed = [call.reply or "" for call in calls if call.step.kind == "pack"]
    return answering_prompts(asked, answer) if asked else packed[-1:]


def _has_inner(call: WatchedCall, name: str) -> bool:
    return any(getattr(inner, name) or _has_inner(inner, name) for inner in call.inner)


def _searches(calls: Iterable[WatchedCall]) -> list[WatchedSearch]:
    searches: list[WatchedSearch] = []
    for call in calls:
        if call.chunks is None:  # not a search, or one that failed
            searches += _searches(call.inner)
        elif call.step.kind == "retrieve":
            searches += _retrieval(call, call.chunks)
        else:
            searches = searches or [WatchedSearch(call.query, call.given)]
            given = set(_texts(call.given))
            for search in [one for one in searches if given.intersection(_texts(one.final))] or searches[-1:]:
                search.reranked = call.chunks
                search.calls.append(call)
    return searches


def _retrieval(call: WatchedCall, found: Chunks) -> list[WatchedSearch]:
    """The searches behind one call to a retriever, which may wrap, fuse or filter others."""
    inner = _searches(call.inner)
    queries = list(dict.fromkeys(search.query for search in inner if search.query is not None))
    if len(queries) > 1:  # one question became several
        kept = set(_texts(found))
        if not all(kept.issuperset(_texts(search.final)) for search in inner):
            for search in inner:
                search.reranked = found
        return inner
    query = queries[0] if queries else call.query
    if len(inner) == 1 and (search := inner[0]).query is not None:
        before, after = _texts(search.final), _texts(found)
        is_top = after == before[: call.step.depth(call.arguments)]
        if search.reranked is not None or (not is_top and set(after) <= set(before)):
            search.reranked = found
        elif after != before or search.source is None:
            return [WatchedSearch(query, found, None, call, [call])]
        else:
            search.retrieved = found
        # A retriever that rewrites its query would rewrite a probe's too.
        search.calls = [call] if call.query == query else search.calls
        return inner
    if reranks := [one for one in call.inner if one.step.kind == "rerank"]:
        return [WatchedSearch(query, reranks[0].given, found, call, [call])]
    return [WatchedSearch(query, found, None, call, [call])]


def _texts(chunks: Chunks) -> Sequence[str | None]:
    return [chunk.text or chunk.id for chunk in chunks]
