"""An OpenTelemetry span, cut down to what scoring needs."""

from typing import Literal

from ragstage.records.base import Record
from ragstage.records.case import Turn
from ragstage.records.trace import Chunks

SpanRole = Literal["retriever", "reranker", "llm", "chain", "other"]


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
    """What a retriever or a reranker returned."""
    candidates: Chunks | None = None
    """What a reranker was given."""
    cut_short: bool = False
    """Whether the SDK dropped some of its documents, for lack of room."""
    model: str | None = None
    tags: tuple[str, ...] = ()
    error: str | None = None
