"""How to read, and to change, what a watched function takes and returns."""

import copy
import re
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal, cast

from ragstage.errors import InputError
from ragstage.formats.chunks import chunk_from
from ragstage.formats.usage import ModelUsage, field_of, usage_from
from ragstage.records.trace import Chunk

if TYPE_CHECKING:
    from ragstage.pipelines.apps.watch import WatchedCall

Kind = Literal["rewrite", "retrieve", "rerank", "pack", "generate"]
Arguments = dict[str, Any]
"""A call's arguments by name, with `self`, the defaults, and the items of `**kwargs`."""

_QUERY = ("query", "question", "query_str", "query_text", "text", "q")
_DEPTH = ("k", "top_k", "similarity_top_k", "n_results", "num_results", "max_results", "limit", "top_n", "n")
_SETTINGS = re.compile(r"self|_?(search_\w+|(\w+_)?(config|cfg|settings|options|params))")
_LISTS = ("documents", "docs", "chunks", "results", "matches", "hits", "points", "context")


class Step:
    """Goes by the usual names and types. A framework's adapter overrides what its classes do otherwise."""

    def __init__(self, kind: Kind | None) -> None:
        """The kind is None for a function that shows what it is only by what it returns."""
        self.kind = kind

    def decided(self, call: "WatchedCall", result: Any) -> "Step | None":
        """For a step with no kind: the step that this call turned out to be, if any."""
        return None

    def query(self, arguments: Arguments) -> str | None:
        name = _query_name(arguments)
        return arguments[name] if name else None

    def with_query(self, arguments: Arguments, query: str) -> Arguments:
        name = _query_name(arguments)
        return arguments | {name: query} if name else arguments

    def depth(self, arguments: Arguments) -> int | None:
        """How many chunks a retriever was asked for."""
        path = _depth_path(arguments)
        return reduce(field_of, path, cast(Any, arguments)) if path else None

    def with_depth(self, arguments: Arguments, depth: int) -> Arguments | None:
        """Asks for more chunks, or returns None if it cannot. The user's object is copied, never changed."""
        path = _depth_path(arguments) or [name for name in _DEPTH if arguments.get(name, 0) is None][:1]
        return with_field(arguments, path, depth) if path else None

    def given(self, arguments: Arguments) -> list[Any]:
        """The chunks that a reranker was handed."""
        name = _list_name(arguments)
        return list(arguments[name]) if name else []

    def with_given(self, arguments: Arguments, objects: list[Any]) -> Arguments:
        name = _list_name(arguments)
        return arguments | {name: objects} if name else arguments

    def found(self, result: Any) -> list[Any]:
        """The chunks that a retriever or a reranker returned."""
        if isinstance(result, str):
            return [result] if result.strip() else []
        if columns := dict(_columns(result).values()):
            return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        key = _list_key(result)
        if key is None and not isinstance(result, list | tuple):
            raise InputError(f"expected a list of chunks, not {type(result).__name__}")
        return list(result if key is None else result[key])

    def with_found(self, result: Any, objects: list[Any]) -> Any:
        if isinstance(result, str):
            return "\n\n".join(objects)
        if (key := _list_key(result)) is None:
            return objects
        rows = [one if isinstance(one, Mapping) else {"text": one} for one in objects]
        lists = {name: [row.get(field) for row in rows] for name, (field, _) in _columns(result).items()}
        lists = {name: [part] if _is_nested(result[key]) else part for name, part in lists.items()}
        lists = lists or {key: objects}
        if isinstance(result, Mapping):
            return {**result, **lists}
        return tuple(lists.get(at, part) for at, part in enumerate(result))

    def new_chunk(self, chunk: Chunk) -> Any:
        """The chunk as this function would return it, for when it has never returned one to copy."""
        return chunk.text or ""

    def prompt(self, arguments: Arguments) -> str:
        """The text that a generator was handed."""
        return text_in([value for name, value in arguments.items() if name != "self"])

    def with_prompt(self, arguments: Arguments, change: Callable[[str], str]) -> Arguments:
        """Changes each text that a generator is handed."""
        return {name: changed_texts(value, change) for name, value in arguments.items()}

    def reply(self, result: Any) -> str | None:
        """The text that `pack` or a generator returned. None if it is not known, as with a stream."""
        return text_in(result) or None

    def usage(self, arguments: Arguments, result: Any) -> ModelUsage | None:
        reported = field_of(result, "usage") or field_of(result, "usage_metadata")
        model = field_of(result, "model") or arguments.get("model")
        return usage_from(reported, model if isinstance(model, str) else None)


def text_in(value: Any, depth: int = 8) -> str:
    """All the text in strings, chunks, messages, and lists and dicts of them."""
    if isinstance(value, str):
        return value
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return "\n".join(filter(None, (text_in(part, depth - 1) for part in value))) if depth else ""
    try:
        return text_in(getattr(value, "content", None) or chunk_from(value).text or "", depth - 1)
    except InputError:
        return ""


def changed_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of strings, and lists and dicts of them, with each string changed."""
    if type(value) is dict:
        return {key: changed_texts(part, change) for key, part in value.items()}
    if type(value) in (list, tuple):
        return type(value)(changed_texts(part, change) for part in value)
    return change(value) if isinstance(value, str) else value


def _query_name(arguments: Arguments) -> str | None:
    return next((name for name in (*_QUERY, *arguments) if isinstance(arguments.get(name), str)), None)


def with_field(value: Any, path: Sequence[str], part: Any) -> Any:
    """A copy of a dict or an object, with `part` at a path of keys or attributes."""
    name, *rest = path
    part = with_field(field_of(value, name), rest, part) if rest else part
    if isinstance(value, Mapping):
        return {**value, name: part}
    changed = copy.copy(value)
    object.__setattr__(changed, name, part)  # frozen dataclasses too
    return changed


def _attributes(owner: Any) -> Mapping[str, Any]:
    if isinstance(owner, Mapping):
        return owner
    is_object = hasattr(owner, "__dict__") and not isinstance(owner, type | ModuleType)  # these have no copy
    return {**vars(type(owner)), **vars(owner)} if is_object else {}


def _depth_path(owner: Any) -> list[str]:
    """Where the number of chunks is: among the arguments, on the object, or in the settings of either."""
    held = _attributes(owner)
    if names := [key for name in _DEPTH for key in (name, f"_{name}") if type(held.get(key)) is int]:
        return names[:1]
    holders = (name for name in held if _SETTINGS.fullmatch(str(name)) and held[name] is not owner)
    return next(([name, *path] for name in holders if (path := _depth_path(held[name]))), [])


def _columns(result: Any) -> dict[Any, tuple[str, list[Any]]]:
    """For texts beside lists of their ids or metadata, as Chroma gives them: each list, with its field."""
    if (key := _list_key(result)) is None:
        return {}
    parts = result.items() if isinstance(result, Mapping) else enumerate(result)
    is_nested = _is_nested(result[key])
    lists = {
        name: part[0] if is_nested else part
        for name, part in parts
        if isinstance(part, list) and _is_nested(part) == is_nested
    }
    texts = lists[key]
    lists = {name: part for name, part in lists.items() if len(part) == len(texts)}
    if not (is_nested or len(lists) > 1) or not all(isinstance(text, str) for text in texts):
        return {}
    fields = {key: "text", "ids": "id", "metadatas": "metadata", "scores": "score"}
    return {name: (fields.get(name, f"column {name}"), part) for name, part in lists.items()}


def _is_nested(part: list[Any]) -> bool:
    return len(part) == 1 and isinstance(part[0], list)


def _list_name(arguments: Arguments) -> str | None:
    return next(
        (name for name in (*_LISTS, *arguments) if isinstance(arguments.get(name), list | tuple)), None
    )


def _list_key(result: Any) -> Any:
    """Where the chunks are in a dict, or in a pair such as a tool's (text, documents)."""
    if isinstance(result, Mapping):
        return next((name for name in _LISTS if isinstance(result.get(name), list)), None)
    if isinstance(result, tuple):
        return next((at for at, part in enumerate(result) if isinstance(part, list)), None)
    return None
