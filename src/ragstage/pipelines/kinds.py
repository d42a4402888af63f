"""Converts a chunk to the type of a pipeline's own chunks, without importing its framework."""

import copy
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any
from uuid import UUID

from ragstage.formats.chunks import chunk_from
from ragstage.records.base import digest
from ragstage.records.trace import Chunk


def is_like(example: Any, other: Any) -> bool:
    """Whether code that reads `example` can read `other`: a step may have added keys to its dicts."""
    return type(other) is type(example) and (
        not isinstance(example, Mapping) or example.keys() <= other.keys()
    )


def like(example: Any, chunk: Chunk) -> Any:
    """Returns `chunk` as an object of the same type as `example`."""
    text, metadata = chunk.text or "", dict(chunk.metadata or {})
    if isinstance(example, str):
        return text
    if isinstance(example, Chunk):
        return chunk
    if isinstance(example, Integral | UUID):
        return _typed_as(example, chunk.id) if chunk.id else None
    if isinstance(example, tuple | list) and not hasattr(example, "_asdict"):  # (document, score)
        return type(example)((like(example[0], chunk), *example[1:]))
    if hasattr(example, "page_content"):
        metadata = _metadata_like(example.metadata, example, chunk)
        return _with(example, {"page_content": text, "metadata": metadata, "id": chunk.id})
    if hasattr(example, "node"):
        return _with(example, {"node": like(example.node, chunk)})
    if hasattr(example, "get_content"):
        identity = chunk.id or digest(text)
        node = type(example)(
            text=text, id_=identity, metadata=_metadata_like(example.metadata, example, chunk)
        )
        for shown in ("excluded_llm_metadata_keys", "text_template", "metadata_template"):
            setattr(node, shown, copy.copy(getattr(example, shown)))  # or the prompt would differ
        for relation, related in getattr(example, "relationships", {}).items():
            if related is example.source_node:  # where `ref_doc_id` is read from
                node.relationships[relation] = type(related)(node_id=chunk.doc_id or identity)
        return node
    fields = _fields_like(_fields(example), example, chunk)
    if isinstance(example, Mapping):
        return metadata | fields if "metadata" not in example else fields
    return example._replace(**fields) if hasattr(example, "_asdict") else _with(example, fields)


def _fields(example: Any) -> Mapping[str, Any]:
    if isinstance(example, Mapping):
        return example
    if hasattr(example, "_asdict"):
        return dict(example._asdict())
    names = getattr(example, "__dict__", None) or example.__slots__
    return {name: getattr(example, name) for name in names}


def _fields_like(fields: Mapping[str, Any], example: Any, chunk: Chunk) -> dict[str, Any]:
    """Fills each of the example's fields from the chunk: with its text, an id, or metadata of that name.

    The generator may read any of them, so none is left out; and none keeps the example's own content.
    """
    seen = chunk_from(example)
    ours = {
        "id": chunk.id or digest(chunk.text),
        "doc_id": chunk.doc_id or chunk.id,
        "start": chunk.start,
        "end": chunk.end,
    }
    roles = {seen.doc_id: ours["doc_id"], seen.id: ours["id"], seen.text: chunk.text}
    filled: dict[str, Any] = {}
    for name, value in fields.items():
        if name == "score" or (isinstance(value, Real) and not isinstance(value, Integral)):
            filled[name] = (chunk.metadata or {}).get(name, value)  # a score that clears the same threshold
        elif name in ("metadata", "meta") and isinstance(value, Mapping):
            filled[name] = _metadata_like(value, example, chunk)
        elif isinstance(value, Mapping):  # such as a Qdrant point's payload
            filled[name] = _fields_like(value, example, chunk)
        elif name in ours:
            filled[name] = _typed_as(value, ours[name])
        elif name in (chunk.metadata or {}) and value != seen.text:
            filled[name] = (chunk.metadata or {})[name]
        else:
            filled[name] = _typed_as(value, roles.get(str(value)))
    return filled


def _metadata_like(metadata: Mapping[str, Any], example: Any, chunk: Chunk) -> dict[str, Any]:
    return _fields_like(metadata, example, chunk) | (chunk.metadata or {})


def _typed_as(example: Any, value: Any) -> Any:
    if value is None:
        return type(example)() if type(example) in (str, int, bool, list, dict, tuple) else None
    return int(value) if isinstance(example, Integral) and str(value).isdigit() else value


def _with(example: Any, changes: Mapping[str, Any]) -> Any:
    changed = copy.copy(example)
    for name, value in changes.items():
        if hasattr(changed, name):
            object.__setattr__(changed, name, value)  # frozen dataclasses too
    return changed
