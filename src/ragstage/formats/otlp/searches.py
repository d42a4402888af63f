"""The searches of one trace, from its retrievers and rerankers and the spans that act as such."""

from msgspec.structs import replace

from ragstage.formats.otlp.tree import Tree
from ragstage.records.span import Span
from ragstage.records.trace import Chunk, Chunks, Search


def with_implied_steps(tree: Tree) -> Tree:
    """Adds a retriever or a reranker inside each tool and chain that did the work of one."""
    declared = tree.of("retriever", "reranker")
    tools = [span for span in tree.of("tool") if span.documents is not None]
    chains = tree.outside([span for span in tree.of("chain") if span.documents is not None], declared)
    acting = {span.id for span in tree.innermost([*declared, *tools, *chains])}
    asked_last = max((span.start for span in tree.of("llm")), default=None)
    known: dict[str, Chunk] = {}
    implied = []
    for span in tree.spans:
        if span.role in ("tool", "chain") and span.id in acting:
            step = replace(
                span,
                id=f"{span.id}.step",
                parent=span.id,
                end=span.start,
                asked=span.asked if span.role == "tool" else None,
                documents=_completed(span.documents, known),
                candidates=_completed(span.candidates, known),
                error=None,
            )
            if step.candidates and _identities(step.documents) <= _identities(step.candidates):
                # After the answer, a shorter list is only the sources that are shown.
                if asked_last is None or span.start <= asked_last:
                    implied.append(replace(step, role="reranker"))
            elif span.role == "tool" or _is_new(step.documents, known, alone=not declared):
                implied.append(replace(step, role="retriever"))
        if span.id in acting or span.role == "retriever":
            known |= {mark: c for c in span.documents or () if c.text for mark in (c.id, c.text) if mark}
    return Tree([*tree.spans, *implied]) if implied else tree


def searches_of(tree: Tree) -> tuple[Search, ...]:
    """The trace's searches. Empty if one is unknown, since the rest would pass for the whole context."""
    retrievers = tree.of("retriever")
    made: list[tuple[Span, Search]] = []
    for span in tree.outside(retrievers, retrievers):
        if span.documents is None:
            if span.error:  # a search that failed gave the prompt nothing
                continue
            return ()
        # A retriever that wraps one other filters or reorders what that one found.
        inner = [other for other in retrievers if span.id in tree.above(other)]
        query = span.asked or _embedded_for(span, tree)
        if len(inner) == 1 and inner[0].documents is not None and inner[0].documents != span.documents:
            made.append((span, Search(query, inner[0].documents, span.documents)))
        else:
            made.append((span, Search(query, span.documents)))
    for span in tree.outside(tree.of("reranker"), retrievers):
        if span.documents is None:
            return ()
        fed = [at for at, (source, search) in enumerate(made) if _feeds(source, search, span)]
        for at in fed:
            made[at] = made[at][0], replace(made[at][1], reranked=span.documents)
        if not fed:
            made.append((span, Search(span.asked, span.candidates, span.documents)))
    return tuple(search for _, search in made)


def _is_new(returned: Chunks | None, known: dict[str, Chunk], *, alone: bool) -> bool:
    """Whether a chain searched, and did not just pass on what an earlier step had found."""
    if not returned:
        return alone and not known
    return all(chunk.text for chunk in returned) and not _identities(returned) <= known.keys()


def _embedded_for(retriever: Span, tree: Tree) -> str | None:
    """The query of a retriever that was given a vector: the text that was embedded last."""
    texts = [span.asked for span in tree.of("embedding") if span.asked and span.start <= retriever.end]
    return texts[-1] if texts else None


def _completed(chunks: Chunks | None, known: dict[str, Chunk]) -> Chunks | None:
    return chunks and tuple(c if c.text else known.get(c.id or "", c) for c in chunks)


def _feeds(source: Span, search: Search, reranker: Span) -> bool:
    if source.start > reranker.start:
        return False
    given, found = _identities(reranker.candidates), _identities(search.final)
    if search.reranked is not None:  # a second reranker takes over only the first one's own list
        return bool(given) and given <= found
    return not (given and found) or not given.isdisjoint(found)


def _identities(chunks: Chunks | None) -> set[str]:
    return {mark for chunk in chunks or () if (mark := chunk.text or chunk.id)}
