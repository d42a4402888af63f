"""How to read, and to change, what a watched function takes and returns."""

import copy
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal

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
        owner = _attributes(arguments.get("self"))
        return next((held[name] for held in (arguments, owner) for name in _depth_names(held)), None)

    def with_depth(self, arguments: Arguments, depth: int) -> Arguments | None:
        """Asks for more chunks, or returns None if it cannot. The user's object is copied, never changed."""
        if names := _depth_names(arguments):
            return arguments | {names[0]: depth}
        if names := _depth_names(_attributes(arguments.get("self"))):
            owner = copy.copy(arguments["self"])
            vars(owner)[names[0]] = depth
            return arguments | {"self": owner}
        unset = next((name for name in _DEPTH if name in arguments and arguments[name] is None), None)
        return arguments | {unset: depth} if unset else None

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
        key = _list_key(result)
        if key is None and not isinstance(result, list | tuple):
            raise InputError(f"expected a list of chunks, not {type(result).__name__}")
        return list(result if key is None else result[key])

    def with_found(self, result: Any, objects: list[Any]) -> Any:
        if isinstance(result, str):
            return "\n\n".join(objects)
        if (key := _list_key(result)) is None:
            return objects
        if isinstance(result, Mapping):
            return {**result, key: objects}
        return tuple(objects if at == key else part for at, part in enumerate(result))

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


def _attributes(owner: Any) -> Mapping[str, Any]:
    return {**vars(type(owner)), **vars(owner)} if hasattr(owner, "__dict__") else {}


def _depth_names(held: Mapping[str, Any]) -> list[str]:
    return [key for name in _DEPTH for key in (name, f"_{name}") if type(held.get(key)) is int]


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
