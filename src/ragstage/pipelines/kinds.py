"""Converts a chunk to the type of a pipeline's own chunks, without importing its framework."""

import copy
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any
from uuid import UUID

from ragstage.formats.chunks import chunk_from
from ragstage.records.base import digest
from ragstage.records.trace import Chunk


def is_like(model: Any, other: Any) -> bool:
    """Whether code that reads `model` can read `other`: a step may have added keys to its dicts."""
    return type(other) is type(model) and (not isinstance(model, Mapping) or model.keys() <= other.keys())


def like(model: Any, chunk: Chunk) -> Any:
    """Returns `chunk` as an object of the same type as `model`."""
    text, metadata = chunk.text or "", dict(chunk.metadata or {})
    if isinstance(model, str):
        return text
    if isinstance(model, Chunk):
        return chunk
    if isinstance(model, Integral | UUID):
        return _typed_as(model, chunk.id) if chunk.id else None
    if isinstance(model, tuple | list) and not hasattr(model, "_asdict"):  # (document, score)
        return type(model)((like(model[0], chunk), *model[1:]))
    if hasattr(model, "page_content"):
        metadata = _metadata_like(model.metadata, model, chunk)
        return _with(model, {"page_content": text, "metadata": metadata, "id": chunk.id})
    if hasattr(model, "node"):
        return _with(model, {"node": like(model.node, chunk)})
    if hasattr(model, "get_content"):
        identity = chunk.id or digest(text)
        node = type(model)(text=text, id_=identity, metadata=_metadata_like(model.metadata, model, chunk))
        for shown in ("excluded_llm_metadata_keys", "text_template", "metadata_template"):
            setattr(node, shown, copy.copy(getattr(model, shown)))  # or the prompt would differ
        for relation, related in getattr(model, "relationships", {}).items():
            if related is model.source_node:  # where `ref_doc_id` is read from
                node.relationships[relation] = type(related)(node_id=chunk.doc_id or identity)
        return node
    fields = _fields_like(_fields(model), model, chunk)
    if isinstance(model, Mapping):
        return metadata | fields if "metadata" not in model else fields
    return model._replace(**fields) if hasattr(model, "_asdict") else _with(model, fields)


def _fields(model: Any) -> Mapping[str, Any]:
    if isinstance(model, Mapping):
        return model
    if hasattr(model, "_asdict"):
        return dict(model._asdict())
    names = getattr(model, "__dict__", None) or model.__slots__
    return {name: getattr(model, name) for name in names}


def _fields_like(fields: Mapping[str, Any], model: Any, chunk: Chunk) -> dict[str, Any]:
    """Fills each of the model's fields from the chunk: with its text, an id, or metadata of that name.

    The generator may read any of them, so none is left out; and none keeps the model's own content.
    """
    seen = chunk_from(model)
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
            filled[name] = _metadata_like(value, model, chunk)
        elif isinstance(value, Mapping):  # such as a Qdrant point's payload
            filled[name] = _fields_like(value, model, chunk)
        elif name in ours:
            filled[name] = _typed_as(value, ours[name])
        elif name in (chunk.metadata or {}) and value != seen.text:
            filled[name] = (chunk.metadata or {})[name]
        else:
            filled[name] = _typed_as(value, roles.get(str(value)))
    return filled


def _metadata_like(metadata: Mapping[str, Any], model: Any, chunk: Chunk) -> dict[str, Any]:
    return _fields_like(metadata, model, chunk) | (chunk.metadata or {})


def _typed_as(example: Any, value: Any) -> Any:
    if value is None:
        return type(example)() if type(example) in (str, int, bool, list, dict, tuple) else None
    return int(value) if isinstance(example, Integral) and str(value).isdigit() else value


def _with(model: Any, changes: Mapping[str, Any]) -> Any:
    changed = copy.copy(model)
    for name, value in changes.items():
        if hasattr(changed, name):
            object.__setattr__(changed, name, value)  # frozen dataclasses too
    return changed
