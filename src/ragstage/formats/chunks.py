"""Converts what a pipeline or a trace gives to a `Chunk`. Other libraries' types are read by attribute."""

from collections.abc import Callable, Mapping
from functools import partial
from numbers import Integral, Real
from pathlib import PurePath
from typing import Any
from uuid import UUID

import msgspec

from ragstage.errors import InputError
from ragstage.formats.rows import column_key
from ragstage.formats.values import (
    as_list,
    as_mapping,
    as_number,
    as_offset,
    as_text,
    json_safe,
    kind_of,
    optional_text,
    well_formed,
)
from ragstage.records.trace import Chunk, Chunks

SPELLINGS = {
    "text": (
        "text",
        "page_content",
        "content",
        "chunk_text",
        "passage",
        "contents",
        "body",
        "snippet",
        "chunk",
        "context",
    ),
    "id": ("id", "chunk_id", "node_id", "id_"),
    "doc_id": ("doc_id", "document_id", "source", "file_path", "file_name", "ref_doc_id"),
    "score": ("score", "relevance_score", "similarity"),
    "start": ("start", "start_char_idx", "start_index"),
    "end": ("end", "end_char_idx", "end_index"),
    "metadata": ("metadata", "meta"),
}
"""The names that each field may have. The first that is present is used."""

_KEYS = {field: tuple(map(column_key, names)) for field, names in SPELLINGS.items()}
_ALIAS_TYPES: dict[str, Any] = {"text": str, "doc_id": str | Real | UUID | PurePath}
_OWN_FIELDS = frozenset(Chunk.__struct_fields__)
_WRAPPERS = ("node", "document", "chunk", "payload", "source")
_DOC_ID_IN_METADATA = ("doc_id", "document_id", "source", "file_path", "file_name")


def chunk_from(value: Any) -> Chunk:
    if type(value) is dict and value.keys() <= _OWN_FIELDS and (chunk := _from_exact_fields(value)):
        return chunk
    if isinstance(value, str):
        return Chunk(as_text(value, "text"))
    if isinstance(value, Chunk):
        return value
    if isinstance(value, Integral | UUID) and not isinstance(value, bool):
        return Chunk(id=str(value))
    if _is_scored_pair(value):
        return msgspec.structs.replace(chunk_from(value[0]), score=as_number(value[1], "score"))
    chunk = _from_mapping(value) if isinstance(value, Mapping) else _from_object(value)
    if chunk.text is None and chunk.id is None and chunk.doc_id is None:
        has = f" with the fields {', '.join(map(str, value))}" if isinstance(value, Mapping) and value else ""
        raise InputError(
            f"a chunk is a string, or an object with 'text', 'id' or 'doc_id', not {kind_of(value)}{has}."
        )
    return chunk


def chunks_from(value: Any, field: str) -> Chunks:
    """Converts a ranked list of chunks. Errors name the field and the item."""
    chunks: list[Chunk] = []
    is_json_text = isinstance(value, str) and value.lstrip().startswith("{")  # a record, given as the context
    items = [value] if is_json_text else as_list(value, field)
    try:
        for item in items:
            chunks.append(chunk_from(item))  # noqa: PERF401 - the count so far names the bad item
    except InputError as error:
        raise InputError(f"'{field}' item {len(chunks) + 1}: {error}") from None
    return tuple(chunks)


def _is_scored_pair(value: Any) -> bool:
    is_pair = type(value) in (tuple, list) and len(value) == 2
    return is_pair and isinstance(value[1], Real) and type(value[0]) not in (tuple, list)


def _from_exact_fields(value: dict[str, Any]) -> Chunk | None:
    """The fast path for a dict in ragstage's own format. Returns None if anything needs converting."""
    try:
        chunk = msgspec.convert(value, Chunk)
    except msgspec.ValidationError:
        return None
    named = chunk.text is not None or chunk.id or chunk.doc_id
    finite = chunk.score is None or chunk.score - chunk.score == 0
    if not named or not finite or (chunk.start or 0) < 0 or (chunk.end or 0) < 0:
        return None
    for text in (chunk.text, chunk.id, chunk.doc_id):
        if text and not text.isascii() and well_formed(text) is not text:
            return None
    return chunk if chunk.metadata is None else _with_metadata(chunk, chunk.metadata)


def _from_mapping(value: Mapping[str, Any]) -> Chunk:
    left = {column_key(name): (name, item) for name, item in value.items() if item is not None}
    inner = next((key for key in _WRAPPERS if key in left and isinstance(left[key][1], Mapping)), None)
    if inner and "text" not in left and "content" not in left:
        wrapped = left.pop(inner)[1]
        left = {column_key(name): (name, item) for name, item in wrapped.items() if item is not None} | left

    def take(field: str) -> Any:
        """Pops a field. An alias is used only if its value has the right type: `chunk` may be a number."""
        own, *others = _KEYS[field]
        fits = _ALIAS_TYPES.get(field, object)
        keys = (
            [own]
            if own in left
            else [key for key in others if key in left and isinstance(left[key][1], fits)]
        )
        return left.pop(keys[0])[1] if keys else None

    chunk = _assemble(take)
    metadata = as_mapping(take("metadata") or {}, "metadata")
    left.pop("embedding", None)
    return _with_metadata(chunk, {**dict(left.values()), **metadata})


def _from_object(value: Any) -> Chunk:
    inner = getattr(value, "node", value)  # a LlamaIndex NodeWithScore
    if isinstance(payload := getattr(value, "payload", None), Mapping):  # a Qdrant point
        return _from_mapping({name: getattr(value, name, None) for name in ("id", "score")} | dict(payload))

    def take(field: str) -> Any:
        holder = value if field == "score" else inner
        found = map(partial(_attribute, holder), SPELLINGS[field])
        return next((item for item in found if item is not None), None)

    chunk = _assemble(take)
    if chunk.text is None and hasattr(inner, "get_content"):
        chunk = msgspec.structs.replace(chunk, text=optional_text(inner.get_content(), "text"))
    metadata = take("metadata")
    metadata = metadata if isinstance(metadata, Mapping) else {}
    if hasattr(inner, "ref_doc_id") and any(metadata.get(key) for key in _DOC_ID_IN_METADATA):
        # LlamaIndex makes up a new document id each time that it loads a file; the file's name lasts.
        chunk = msgspec.structs.replace(chunk, doc_id=None if _is_uuid(chunk.doc_id) else chunk.doc_id)
    return _with_metadata(chunk, metadata)


def _attribute(holder: Any, name: str) -> Any:
    found = getattr(holder, name, None)
    return None if callable(found) else found


def _is_uuid(identifier: str | None) -> bool:
    try:
        UUID(identifier or "")
    except ValueError:
        return False
    return True


def _assemble(take: Callable[[str], Any]) -> Chunk:
    return Chunk(
        text=optional_text(take("text"), "text"),
        id=optional_text(take("id"), "id") or None,
        doc_id=optional_text(take("doc_id"), "doc_id") or None,
        score=as_number(take("score"), "score"),
        start=as_offset(take("start"), "start"),
        end=as_offset(take("end"), "end"),
    )


def _with_metadata(chunk: Chunk, given: Mapping[str, Any]) -> Chunk:
    """Adds the metadata, and fills empty ids and offsets from it, since frameworks keep them there."""
    metadata = json_safe(given, "metadata")

    def named(*keys: str) -> str | None:
        for key in keys:
            if type(found := metadata.get(key)) in (str, int):
                return as_text(found, key)
        return None

    start, end = chunk.start, chunk.end
    if start is None and type(index := metadata.get("start_index")) is int and index >= 0:
        start, end = index, None if chunk.text is None else index + len(chunk.text)
    identifier = named("chunk_id", "id") if chunk.id is None else chunk.id
    doc_id = chunk.doc_id or named(*_DOC_ID_IN_METADATA)
    return Chunk(chunk.text, identifier, doc_id, chunk.score, start, end, metadata or None)
