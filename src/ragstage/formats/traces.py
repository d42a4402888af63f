"""Builds a trace from the fields that a pipeline returned or a file holds."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from ragstage.errors import InputError
from ragstage.formats.chunks import chunk_from, chunks_from
from ragstage.formats.usage import totals, usage_from
from ragstage.formats.values import (
    as_list,
    as_mapping,
    as_number,
    as_text,
    each_item,
    is_missing,
    kind_of,
    optional_text,
    well_formed,
)
from ragstage.records.trace import Chunks, Search, Trace

TRACE_FIELDS = (*(name for name in Trace.__struct_fields__ if name != "watched"), "usage")


def trace_from(fields: Mapping[str, Any]) -> Trace:
    """Builds a trace. An absent field is None, an empty list is (), and unknown fields are ignored."""
    if not isinstance(fields, dict | Mapping):
        raise InputError(f"a trace is an object with fields such as 'answer', not {kind_of(fields)}.")
    get = fields.get
    searches, citations, latency, error = get("searches"), get("citations"), get("latency"), get("error")
    model = optional_text(get("model"), "model")
    listed = () if is_missing(searches) else as_list(searches, "searches")
    tokens, cost = _spent(fields, model)
    trace = Trace(
        query=optional_text(get("query"), "query"),
        retrieved=_chunks(get("retrieved"), "retrieved"),
        reranked=_chunks(get("reranked"), "reranked"),
        searches=tuple(each_item(_search, listed, "searches")),
        context=_chunks(get("context"), "context"),
        answer=optional_text(get("answer"), "answer"),
        citations=None if is_missing(citations) else tuple(map(_cited, as_list(citations, "citations"))),
        model=model,
        tokens=tokens,
        cost=cost,
        latency=None if latency is None else _seconds(latency),
        error=None if is_missing(error) or not error else _cause(error),
    )
    # An agent that searched for nothing retrieved nothing.
    no_search = not (is_missing(searches) or trace.all_searches or trace.context or trace.error)
    return replace(trace, retrieved=(), watched=True) if no_search else trace


def _chunks(value: Any, field: str) -> Chunks | None:
    return None if value is None or is_missing(value) else chunks_from(value, field)


def _search(item: Any) -> Search:
    get = as_mapping(item, "searches").get
    lists = _chunks(get("retrieved"), "retrieved"), _chunks(get("reranked"), "reranked")
    if lists == (None, None):
        raise InputError("needs 'retrieved' or 'reranked'.")
    return Search(optional_text(get("query"), "query"), *lists)


def _cited(value: Any) -> str:
    if isinstance(value, Mapping):
        chunk = chunk_from(value)
        value = chunk.id or chunk.doc_id or chunk.text
    return as_text(value, "citations")


def _seconds(value: Any) -> float | None:
    seconds = as_number(value, "latency")
    if seconds is not None and seconds < 0:
        raise InputError(f"'latency' is in seconds, and cannot be {seconds}.")
    return seconds


def _spent(fields: Mapping[str, Any], model: str | None) -> tuple[int | None, float | None]:
    """The `tokens` and `cost` as given, or else from the `usage` of one model call or of several."""
    usage, calls = fields.get("usage"), []
    if usage is not None and not is_missing(usage):
        usage = as_mapping(usage, "usage") if isinstance(usage, str) and usage.startswith("{") else usage
        calls = [usage_from(one, model) for one in (usage if isinstance(usage, list | tuple) else [usage])]
    counted, priced = totals(filter(None, calls))
    tokens, cost = (_amount(fields.get(name)) for name in ("tokens", "cost"))
    return counted if tokens is None else round(tokens), priced if cost is None else cost


def _amount(value: Any) -> float | None:
    """Reads `tokens` or `cost`. Anything but an amount gives None: files use the names for other things."""
    try:
        amount = None if value is None else as_number(value, "amount")
    except InputError:
        return None
    return amount if amount is not None and 0 <= amount < 1e15 else None


def _cause(error: Any) -> str:
    return well_formed(str(error.get("message", error) if isinstance(error, Mapping) else error))
