"""The spans of one trace, in any order, put together as a case and its trace."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache

from msgspec.structs import replace

from ragstage.records.case import Case
from ragstage.records.span import Span
from ragstage.records.trace import Chunks, Entry, Search, Trace

RAG_ROLES = ("retriever", "reranker", "llm")
_DEEPEST_TREE = 256


def entry_of_spans(spans: Sequence[Span]) -> Entry | None:
    """None where nothing was retrieved or answered. A question that was not recorded is empty."""
    tree = _Tree(spans)
    steps = [span for span in tree.spans if span.role in RAG_ROLES]
    # A chain around only some of the steps is a part, and its input and output are not the user's.
    around = frozenset.intersection(*map(tree.above, steps)) if steps else None
    wholes = [
        s
        for s in tree.spans
        if s.role == "chain" and (s.parent is None if around is None else s.id in around)
    ]
    wholes.sort(key=lambda span: len(tree.above(span)))
    if not steps and not any(span.asked and span.said for span in wholes):
        return None

    retrievers = [span for span in steps if span.role == "retriever"]
    answering = _answering(steps)
    heard = [*wholes, *retrievers[:1], *(span for span in steps if span.role == "llm")]
    asker = next((span for span in heard if span.asked), None)
    question = asker.asked.strip() if asker and asker.asked else ""
    answer = next((span.said for span in (*wholes[:1], *answering, *wholes[1:]) if span.said), None)

    top = next((span for span in tree.spans if span.parent is None), wholes[0] if wholes else None)
    error = top.error if top else None
    if answer is None:
        error = error or next((span.error for span in reversed([*wholes, *steps]) if span.error), None)
    searches = _searches(tree)
    trace = Trace(
        searches=searches if len(searches) > 1 else (),
        answer=None if error else answer,
        model=next((span.model for span in answering), None),
        latency=(top.end - top.start) / 1e9 if top and top.end > top.start else None,
        error=error,
    )
    if len(searches) == 1:
        query, retrieved, reranked = searches[0].query, searches[0].retrieved, searches[0].reranked
        trace = replace(trace, query=query, retrieved=retrieved, reranked=reranked)
    began = datetime.fromtimestamp(tree.spans[0].start / 1e9, UTC)
    case = Case(
        spans[0].trace_id,
        question,
        tags=tuple(sorted({tag for span in spans for tag in span.tags})),
        history=asker.history if asker else (),
        origin="real",
        metadata={"time": began.isoformat(timespec="milliseconds")},
    )
    return Entry(case, trace)


class _Tree:
    def __init__(self, spans: Sequence[Span]) -> None:
        self.spans = sorted(spans, key=lambda span: (span.start, -span.end, span.id))
        parents = {span.id: span.parent for span in spans}

        @cache
        def lineage(parent: str | None) -> frozenset[str]:
            found: set[str] = set()
            while parent is not None and parent not in found and len(found) < _DEEPEST_TREE:
                found.add(parent)
                parent = parents.get(parent)
            return frozenset(found)

        self._lineage = lineage

    def above(self, span: Span) -> frozenset[str]:
        """The ids of its ancestors."""
        return self._lineage(span.parent) - {span.id}


def _answering(steps: Sequence[Span]) -> list[Span]:
    """The model's last call, unless a search followed it: then it only wrote the query."""
    searched = max((span.end for span in steps if span.role != "llm"), default=0)
    calls = [span for span in steps if span.role == "llm" and span.end >= searched]
    return sorted(calls, key=lambda span: span.end)[-1:]


def _searches(tree: _Tree) -> tuple[Search, ...]:
    """None at all where one of them is unknown: the others alone would pass for the whole context."""
    retrievers = [span for span in tree.spans if span.role == "retriever"]
    ids = {span.id for span in retrievers}
    made: list[tuple[Span, Search]] = []
    for span in (span for span in retrievers if ids.isdisjoint(tree.above(span))):
        if span.documents is None:
            if span.error:  # a search that failed gave the prompt nothing
                continue
            return ()
        # A retriever that wraps one other filters or reorders what that one found.
        inner = [other for other in retrievers if span.id in tree.above(other)]
        if len(inner) == 1 and inner[0].documents is not None and inner[0].documents != span.documents:
            made.append((span, Search(span.asked, inner[0].documents, span.documents)))
        else:
            made.append((span, Search(span.asked, span.documents)))
    for span in (span for span in tree.spans if span.role == "reranker" and ids.isdisjoint(tree.above(span))):
        if span.documents is None:
            return ()
        fed = [at for at, (source, search) in enumerate(made) if _feeds(source, search, span)]
        for at in fed:
            made[at] = made[at][0], replace(made[at][1], reranked=span.documents)
        if not fed:
            made.append((span, Search(span.asked, span.candidates, span.documents)))
    return tuple(search for _, search in made)


def _feeds(source: Span, search: Search, reranker: Span) -> bool:
    if source.start > reranker.start:
        return False
    given, found = _marks(reranker.candidates), _marks(search.final)
    if search.reranked is not None:  # a second reranker takes over only the first one's own list
        return bool(given) and given <= found
    return not (given and found) or not given.isdisjoint(found)


def _marks(chunks: Chunks | None) -> set[str]:
    return {mark for chunk in chunks or () if (mark := chunk.text or chunk.id)}
