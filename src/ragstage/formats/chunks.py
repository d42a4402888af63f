"""Converts what a pipeline or a trace gives to a `Chunk`. Other libraries' types are read by attribute."""

import re
from collections.abc import Mapping
from functools import lru_cache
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
    each_item,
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
_UUID = re.compile(r"(?:-?[\da-f]){32}", re.IGNORECASE)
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
    chunk = _from_mapping(value if isinstance(value, Mapping) else _attributes(value))
    if chunk.text is None and chunk.id is None and chunk.doc_id is None:
        has = f" with the fields {', '.join(map(str, value))}" if isinstance(value, Mapping) and value else ""
        raise InputError(
            f"a chunk is a string, or an object with 'text', 'id' or 'doc_id', not {kind_of(value)}{has}."
        )
    return chunk


def chunks_from(value: Any, field: str) -> Chunks:
    """Converts a ranked list of chunks. Errors name the field and the item."""
    is_json_text = isinstance(value, str) and value.lstrip().startswith("{")  # a record, given as the context
    return tuple(each_item(chunk_from, [value] if is_json_text else as_list(value, field), field))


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
        aliases = (key for key in others if key in left and isinstance(left[key][1], fits))
        key = own if own in left else next(aliases, None)
        return left.pop(key)[1] if key else None

    chunk = Chunk(
        text=optional_text(take("text"), "text"),
        id=optional_text(take("id"), "id") or None,
        doc_id=optional_text(take("doc_id"), "doc_id") or None,
        score=as_number(take("score"), "score"),
        start=as_offset(take("start"), "start"),
        end=as_offset(take("end"), "end"),
    )
    metadata = as_mapping(take("metadata") or {}, "metadata")
    left.pop("embedding", None)
    return _with_metadata(chunk, {**dict(left.values()), **metadata})


def _attributes(value: Any) -> dict[str, Any]:
    """Returns the fields of a chunk that another library's object has."""
    if isinstance(payload := _attribute(value, "payload"), Mapping):  # a Qdrant point
        return {name: getattr(value, name, None) for name in ("id", "score")} | dict(payload)
    inner = _attribute(value, "node") or value  # a LlamaIndex NodeWithScore
    fields: dict[str, Any] = {}
    for field, names in SPELLINGS.items():
        found = (_attribute(value if field == "score" else inner, name) for name in names)
        fields[field] = next((item for item in found if item is not None and not callable(item)), None)
    if fields["text"] is None and hasattr(inner, "get_content"):
        fields["text"] = inner.get_content()
    if not isinstance(fields["metadata"], Mapping):
        fields["metadata"] = {}
    has_file_name = any(map(fields["metadata"].get, _DOC_ID_IN_METADATA))
    if hasattr(inner, "ref_doc_id") and has_file_name and _UUID.fullmatch(str(fields["doc_id"])):
        fields["doc_id"] = None  # LlamaIndex makes up a new one each time that it loads the file
    return fields


def _attribute(value: Any, name: str) -> Any:
    """The attribute, or None. It skips names that a Pydantic model lacks, as those are slow."""
    if (declared := _pydantic_names(value.__class__)) and not (name in declared or value.__pydantic_extra__):
        return None
    return getattr(value, name, None)


@lru_cache
def _pydantic_names(kind: Any) -> frozenset[str]:
    fields = getattr(kind, "__pydantic_fields__", None)
    return frozenset([*fields, *dir(kind)] if fields else ())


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
