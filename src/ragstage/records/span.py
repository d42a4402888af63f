"""An OpenTelemetry span, cut down to what scoring needs."""

from typing import Literal

from ragstage.records.base import Record
from ragstage.records.case import Turn
from ragstage.records.trace import Chunks

SpanRole = Literal["retriever", "reranker", "llm", "chain", "tool", "embedding", "other"]


class Span(Record, frozen=True):
    """None means "not recorded". Of a span whose role is "other", only its place and times are kept."""

    trace_id: str
    id: str
    parent: str | None
    start: int
    end: int
    """Nanoseconds since 1970."""
    role: SpanRole = "other"
    asked: str | None = None
    """A chain's question, a retriever's query, or the last thing that a user said to a model."""
    history: tuple[Turn, ...] = ()
    said: str | None = None
    documents: Chunks | None = None
    """What a retriever, a reranker or a search tool returned, or a chain that changed the documents."""
    candidates: Chunks | None = None
    """What a reranker or such a chain was given."""
    cut_short: bool = False
    """Whether the SDK dropped some of its documents, for lack of room."""
    model: str | None = None
    prompt: tuple[str, ...] | None = None
    """The texts that a model was sent."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cost: float | None = None
    route: str | None = None
    """Of a root span: a hash of its name and HTTP path, which requests of one kind share."""
    tags: tuple[str, ...] = ()
    error: str | None = None
