"""Watches Haystack's components. They share no base class, so each is known by what it takes and returns."""

import dataclasses
import inspect
import re
import sys
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

from haystack import Document, component
from haystack.dataclasses import ChatMessage, TextContent, ToolCallResult
from haystack.document_stores.in_memory import InMemoryDocumentStore
from haystack.tools.tool import Tool

from ragstage.formats.usage import ModelUsage, usage_from
from ragstage.pipelines.apps.patches import Patches
from ragstage.pipelines.apps.steps import Arguments, Step, text_in
from ragstage.pipelines.apps.tools import SearchTool
from ragstage.pipelines.apps.watch import WatchedCall, current, inside, watched
from ragstage.records.trace import Chunk

app_classes: dict[type, tuple[tuple[str, str], ...]] = {}
"""The classes of an app's components, with the names and types of their outputs.

Haystack's registry keeps only the last class of a name, and not the outputs that an instance declares.
"""
_DOCUMENTS = re.compile(r"list\[[\w.]*\bDocument\b", re.IGNORECASE)
_VECTORS = {"query_embedding": "embedding", "query_sparse_embedding": "sparse_embedding"}
"""A retriever's input, and the embedder's output that fills it."""
_NEW_QUERY = "query to embed"


def watch(patches: Patches) -> None:
    if telemetry := sys.modules.get("haystack.telemetry._telemetry"):  # Haystack reports each pipeline's run
        patches.replace(telemetry, "telemetry", lambda _: None)
    patches.watch(Tool, ("invoke", "invoke_async"), _TOOL)
    patches.watch(InMemoryDocumentStore, ("bm25_retrieval", "embedding_retrieval"), _STORE_SEARCH)
    for owner in app_classes.keys() | component.registry.values():
        if step := _step_of(owner, app_classes.get(owner, ())):
            for name in vars(owner).keys() & ("run", "run_async"):
                patches.replace(owner, name, partial(watched, step=step))


def is_documents(annotation: Any) -> bool:
    return bool(_DOCUMENTS.search(str(annotation)))


@cache
def _step_of(owner: Any, outputs: tuple[tuple[str, str], ...]) -> Step | None:
    takes = inspect.signature(owner.run).parameters
    gives = {name: socket.type for name, socket in getattr(owner.run, "_output_types_cache", {}).items()}
    if not gives and not any(one.kind is one.VAR_KEYWORD for one in takes.values()):  # else it holds others
        gives = dict(outputs)
    if takes.keys() & ("messages", "prompt") and ("replies" in gives or owner.__name__.endswith("Generator")):
        return _MODEL
    if "text" in takes and gives.keys() & _VECTORS.values():
        return _EMBEDDER
    found = [name for name in gives if is_documents(gives[name])]
    if len(found) != 1 or "answers" in gives:  # a router has several lists
        return None
    given = [name for name, one in takes.items() if name == "documents" or is_documents(one.annotation)]
    return _Documents(found[0], given[0] if given else None)


class _Documents(Step):
    """A retriever; or, if it is given documents, a ranker, a joiner or a filter."""

    def __init__(self, output: str, given: str | None) -> None:
        super().__init__("rerank" if given else "retrieve")
        self._output, self._given = output, given or ""

    def query(self, arguments: Arguments) -> str | None:
        texts = (arguments.get(name) for name in ("query", "question", "text"))
        return next((text for text in texts if isinstance(text, str)), None)

    def decided(self, call: WatchedCall, result: Any) -> None:
        """A retriever that is given a vector searched for the text that its embedder was given."""
        if embedders := _embedders_of(call):
            call.query = next(iter(embedders.values())).arguments["text"]
            call.again = partial(_embedding_first, call.again, embedders)

    def with_query(self, arguments: Arguments, query: str) -> Arguments:
        if self.query(arguments) is not None:
            arguments = super().with_query(arguments, query)
        return arguments | {_NEW_QUERY: query} if arguments.keys() & _VECTORS else arguments

    def with_depth(self, arguments: Arguments, depth: int) -> Arguments | None:
        return arguments | {"top_k": depth} if "top_k" in arguments else super().with_depth(arguments, depth)

    def given(self, arguments: Arguments) -> list[Any]:
        parts = arguments[self._given] or []  # a joiner has a list from each sender
        return [one for part in parts for one in (part if isinstance(part, list) else [part])]

    def with_given(self, arguments: Arguments, objects: list[Any]) -> Arguments:
        is_joiner = any(isinstance(part, list) for part in arguments[self._given])
        return arguments | {self._given: [objects] if is_joiner else objects}

    def found(self, result: Any) -> list[Any]:
        return list(result if isinstance(result, list) else result.get(self._output) or ())

    def with_found(self, result: Any, objects: list[Any]) -> Any:
        return objects if isinstance(result, list) else {**result, self._output: objects}

    def new_chunk(self, chunk: Chunk) -> Document:
        return Document(id=chunk.id or "", content=chunk.text, meta=dict(chunk.metadata or {}), score=1.0)


def _embedders_of(retriever: WatchedCall) -> dict[str, WatchedCall]:
    """For each vector among a retriever's arguments, the call that made it."""
    calls = [call for call in place.watch.calls if call.step is _EMBEDDER] if (place := current.get()) else []
    found = {}
    for name in _VECTORS:
        if calls and (vector := retriever.arguments.get(name)) is not None:
            found[name] = next((call for call in calls if call.reply == _mark(vector)), calls[-1])
    return found


def _embedding_first(
    search: Callable[[Arguments], Any], embedders: dict[str, WatchedCall], given: Arguments
) -> Any:
    arguments = dict(given)
    if (query := arguments.pop(_NEW_QUERY, None)) is not None:
        with inside(None):
            for name, call in embedders.items():
                arguments[name] = call.arguments["self"].run(text=query)[_VECTORS[name]]
    return search(arguments)


def _mark(vector: Any) -> str:
    """Tells vectors apart. A pipeline hands each component a copy."""
    return str(getattr(vector, "values", vector)[:8])


class _Embedder(Step):
    def reply(self, result: Any) -> str:
        return _mark(next(result[name] for name in _VECTORS.values() if name in result))

    def usage(self, arguments: Arguments, result: Any) -> None:
        """Only the models that read and write text are counted, as in the other frameworks."""


class _GeneratorComponent(Step):
    def prompt(self, arguments: Arguments) -> str:
        return text_of(arguments[_sent_name(arguments)])

    def with_prompt(self, arguments: Arguments, change: Callable[[str], str]) -> Arguments:
        def changed(part: Any) -> Any:
            if isinstance(part, list):
                return list(map(changed, part))
            field = {ChatMessage: "_content", TextContent: "text", ToolCallResult: "result"}.get(type(part))
            if field:
                return dataclasses.replace(part, **{field: changed(getattr(part, field))})
            return change(part) if isinstance(part, str) else part

        name = _sent_name(arguments)
        return arguments | {name: changed(arguments[name])}

    def reply(self, result: Any) -> str:
        return text_of(result.get("replies", [])[:1])

    def usage(self, arguments: Arguments, result: Any) -> ModelUsage | None:
        about = result.get("meta") or [getattr(reply, "meta", {}) for reply in result.get("replies", ())]
        first = about[0] if isinstance(about, list) and about else about
        return usage_from(first.get("usage"), first.get("model")) if isinstance(first, Mapping) else None


def _sent_name(arguments: Arguments) -> str:
    return "messages" if arguments.get("messages") is not None else "prompt"


def text_of(value: Any) -> str:
    """The text of messages, with the results of tools."""
    if isinstance(value, ChatMessage):
        value = [*value.texts, *(one.result for one in value.tool_call_results)]
    return "\n".join(map(text_of, value)) if isinstance(value, list) else text_in(value)


_EMBEDDER, _MODEL = _Embedder("rewrite"), _GeneratorComponent("generate")
_TOOL, _STORE_SEARCH = SearchTool(), _Documents("documents", None)
