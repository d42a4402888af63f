"""The spans of one trace, in any order, put together as a case and its trace."""

from collections.abc import Collection, Container, Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from ragstage.formats.context import context_in
from ragstage.formats.otlp.searches import searches_of, with_implied_steps
from ragstage.formats.otlp.tree import Tree
from ragstage.formats.usage import ModelUsage, totals
from ragstage.records.case import Case
from ragstage.records.span import Span
from ragstage.records.trace import Chunks, Entry, Search, Trace
from ragstage.text.prompts import answering_prompts

RAG_ROLES = ("retriever", "reranker", "llm")


def rag_route(spans: Collection[Span]) -> str | None:
    """The route of a request that reached a RAG step. Failures on that route count, however early."""
    if any(span.role in RAG_ROLES or span.documents is not None for span in spans):
        return next((span.route for span in spans if span.route), None)
    return None


def entry_of_spans(spans: Sequence[Span], routes: Container[str | None] = ()) -> Entry | None:
    """Builds a case and its trace, or None for no RAG request. An unrecorded question is empty."""
    tree = with_implied_steps(Tree(spans))
    steps = tree.of(*RAG_ROLES)
    outer = _outer_chains(tree, steps)
    top = next((span for span in tree.spans if span.parent is None), outer[0] if outer else None)
    began_search = any(span.asked for span in tree.of("embedding"))
    if not (
        steps
        or any(span.asked and (span.error or (span.said and span is top)) for span in outer)
        or (top and top.error and (top.route in routes or began_search))
    ):
        return None

    searches, answering = searches_of(tree), _answering(steps)
    question, asker = _question(tree, outer, searches)
    answer = next((span.said for span in (*outer[:1], *answering, *outer[1:]) if span.said), None)
    error = top.error if top else None
    if answer is None:
        error = error or next((span.error for span in reversed([*outer, *steps]) if span.error), None)
    # A streamed answer goes on after the call that started it has returned.
    ended = max(span.end for span in (top, *answering)) if top else 0
    tokens, cost = totals(_usage(tree))
    trace = Trace(
        searches=searches if len(searches) > 1 else (),
        context=None if error else _context(tree, searches, question, answer),
        tokens=tokens,
        cost=cost,
        answer=None if error else answer,
        model=next((span.model for span in answering if span.model), None),
        latency=(ended - top.start) / 1e9 if top and ended > top.start else None,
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


def _outer_chains(tree: Tree, steps: list[Span]) -> list[Span]:
    """The chains around every step, outermost first. Only these hold the user's question and answer."""
    chains = tree.of("chain")
    if not steps:
        return tree.outside(chains, chains)
    around = frozenset.intersection(*map(tree.above, steps))
    return sorted((span for span in chains if span.id in around), key=lambda span: len(tree.above(span)))


def _question(tree: Tree, outer: list[Span], searches: Sequence[Search]) -> tuple[str, Span | None]:
    """What the user asked, and the span that heard it. A message with retrieved text in it is a prompt."""
    found = [chunk.text for search in searches for chunk in search.final or () if chunk.text]
    searched, calls = tree.of("retriever")[:1], tree.of("llm")
    # An agent's model hears the question before it writes a query for its tool.
    heard = [] if tree.outside(searched, tree.of("tool")) else calls
    for span in (*outer, *heard, *searched, *tree.of("embedding")[:1], *calls):
        asked = (span.asked or "").strip()
        if asked and not (span.role == "llm" and any(text.strip() in asked for text in found)):
            return asked, span
    return "", None


def _context(tree: Tree, searches: Sequence[Search], question: str, answer: str | None) -> Chunks | None:
    """The retrieved text that stands in the prompt. None unless the spans hold both."""
    if not searches or not all(chunk.text for search in searches for chunk in search.final or ()):
        return None
    searching = tree.of("retriever", "reranker")
    calls = [span for span in tree.outside(_calls(tree), searching) if span.end >= searching[0].end]
    if not calls or any(span.prompt is None for span in calls):
        return None
    prompts = answering_prompts([("\n".join(span.prompt or ()), span.said) for span in calls], answer)
    return context_in(prompts, searches, question)


def _calls(tree: Tree) -> list[Span]:
    """One span for each call to a model. Instrumentors nest several, and mark some helpers as a model's."""
    calls = [span for span in tree.of("llm") if span.prompt or span.said or span.input_tokens is not None]
    return tree.innermost(calls)


def _usage(tree: Tree) -> list[ModelUsage]:
    """What each call used. An agent's own span repeats the sum, so it counts only if no call has any."""
    counted = [span for span in tree.spans if (span.input_tokens, span.output_tokens) != (None, None)]
    return [
        ModelUsage(
            span.model,
            span.input_tokens or 0,
            span.output_tokens or 0,
            span.cached_tokens or 0,
            cost=span.cost,
        )
        for span in tree.innermost(counted)
    ]


def _answering(steps: Sequence[Span]) -> list[Span]:
    """The model's last call, and the spans around or within it. A call before a search wrote a query."""
    searched = max((span.end for span in steps if span.role != "llm"), default=0)
    calls = [s for s in steps if s.role == "llm" and s.end >= searched and (s.said or s.model or s.error)]
    calls.sort(key=lambda span: (span.end, span.start), reverse=True)
    return [
        span for span in calls if span is calls[0] or span.parent == calls[0].id or span.id == calls[0].parent
    ]
