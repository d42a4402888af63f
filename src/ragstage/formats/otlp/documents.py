"""The documents that a span returned: as attributes, inside a chain's values, or as a tool's result."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from ragstage.errors import InputError
from ragstage.formats.chunks import SPELLINGS, chunk_from
from ragstage.formats.otlp.values import REDACTED, flat_items, nested, parsed, shown_text
from ragstage.formats.values import as_number
from ragstage.records.span import Span
from ragstage.records.trace import Chunk, Chunks

_NO_DOCUMENTS: tuple[Any, ...] = (None, "", [], {"documents": []})
_LIST_KEYS = ("documents", "docs", "context", "nodes")
_RESULT_KEYS = ("documents", "results", "matches", "hits", "chunks", "passages", "value", "output", "data")
SEARCH_TOOL = re.compile(
    r"search|retriev|look_?up|query|knowledge|doc(?!tor|ker)|information|faq", re.IGNORECASE
)
# LlamaIndex's nodes and Haystack's documents come as Python prints them, with an id but not the whole text.
_PRINTED = re.compile(r"<?(?:NodeWithScore\(node=\w+\(id_|Document\(id)='?([^,)']+)")


def with_documents(
    span: Span, attributes: Mapping[str, Any], prefix: str, output: Any, dropped: bool
) -> Span:
    """Adds the list that a retriever or a reranker returned."""
    listed = parsed(attributes.get("gen_ai.retrieval.documents", attributes.get(prefix.rstrip("."))))
    if isinstance(listed, list):
        return replace(span, documents=tuple(map(_chunk, listed)))
    items = flat_items(attributes, prefix)
    if dropped or list(items) != list(range(len(items))):
        return replace(span, cut_short=dropped)
    if items:
        return replace(span, documents=flat_chunks(items))
    if (inside := documents_in(output)) and inside[0].text:
        return replace(span, documents=inside)
    # OpenInference may write nothing for an empty list, and GenAI nothing unless the application opts in.
    hidden = any(key.startswith(prefix.rstrip(".")) for key in attributes)
    empty = inside == () or ("openinference.span.kind" in attributes and output in _NO_DOCUMENTS)
    return replace(span, documents=() if empty and not (hidden or span.error) else None)


def flat_chunks(items: Mapping[int, Mapping[str, Any]]) -> Chunks:
    return tuple(_chunk({**item, "metadata": parsed(item.get("metadata"))}) for item in items.values())


def documents_in(value: Any) -> Chunks | None:
    """A framework's own documents, anywhere in a chain's input or output. None if it holds no such list."""
    found: dict[object, Chunk] = {}
    listed = False
    for key, item in nested(value):
        listed |= item == [] and key in _LIST_KEYS
        if isinstance(item, str) and (printed := _PRINTED.match(item)):
            found.setdefault(printed[1], Chunk(id=printed[1]))
        elif (
            isinstance(item, str)
            and item.startswith('{"node": ')
            and isinstance(node := parsed(item), Mapping)
        ):
            chunk = replace(_chunk(node), metadata=None)
            found.setdefault(chunk.id, chunk)
        elif isinstance(item, Mapping) and "page_content" in item:
            chunk = _chunk({name: field for name, field in item.items() if name != "type"})
            found.setdefault((chunk.id, chunk.text), chunk)
    return tuple(found.values()) if found or listed else None


def tool_documents(name: str, result: Any) -> Chunks | None:
    """What a tool found, if it is a search: one with a search's name, or that returns passages."""
    if (own := documents_in(result)) and own[0].text:
        return own
    for _ in range(3):  # a message or an envelope may wrap the list
        if isinstance(result, Mapping):
            keys = (key for key in (*_RESULT_KEYS, "kwargs", "content") if result.get(key) is not None)
            result = parsed(result.get(next(keys, ""), result))
    named = bool(SEARCH_TOOL.search(name))
    if not isinstance(result, list):
        if not named or result in (None, REDACTED):
            return None
        result = [result] if result else []
    chunks = tuple(map(_passage, result))
    return chunks if named or any(len((chunk.text or "").split()) > 4 for chunk in chunks) else None


def _passage(item: Any) -> Chunk:
    """Reads an item of a tool's result. If no field is named as its text, the longest one is taken."""
    chunk = _chunk(item)
    texts = (
        field for _, field in nested(item) if shown_text(field) and field not in (chunk.id, chunk.doc_id)
    )
    return chunk if chunk.text else replace(chunk, text=max(texts, key=len, default=None))


def _chunk(document: Any) -> Chunk:
    """Reads a document. One with neither text nor id, or with an unreadable field, still gives a chunk."""
    fields = document if isinstance(document, Mapping) else {"text": document}
    shown = {key: value for key, value in fields.items() if value not in (None, REDACTED)}
    if isinstance(metadata := shown.pop("metadata", None), Mapping):
        # LangChain's documents have no score of their own.
        scores = [metadata[key] for key in SPELLINGS["score"] if type(metadata.get(key)) in (int, float)]
        shown = ({"score": scores[0]} if scores else {}) | shown | {"metadata": metadata}
    try:
        return chunk_from(shown)
    except InputError:
        text, score = shown_text(shown.get("content") or shown.get("text")), shown.get("score")
        score = shown.get("similarity", score)
        return Chunk(text, score=as_number(score, "score") if isinstance(score, float) else None)
