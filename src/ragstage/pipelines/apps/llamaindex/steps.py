"""Watches LlamaIndex's retrievers, node post-processors and models."""

import copy
from collections.abc import AsyncIterator, Callable, Iterator
from functools import wraps
from inspect import iscoroutinefunction
from typing import Any

from llama_index.core.base.base_retriever import BaseRetriever
from llama_index.core.base.llms.base import BaseLLM
from llama_index.core.llms import ChatMessage, ChatResponse, CompletionResponse, TextBlock
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.schema import NodeRelationship, NodeWithScore, QueryBundle, RelatedNodeInfo, TextNode
from llama_index.core.tools import FunctionTool

from ragstage.formats.usage import ModelUsage, field_of, usage_from
from ragstage.pipelines.apps.patches import Patches
from ragstage.pipelines.apps.steps import Arguments, Step
from ragstage.pipelines.apps.tools import SearchTool
from ragstage.pipelines.apps.watch import WatchScope, current, inside, watched
from ragstage.records.base import digest
from ragstage.records.trace import Chunk

_STREAMS = ("stream_chat", "astream_chat", "stream_complete", "astream_complete")
_DEPTHS = ("similarity_top_k", "sparse_top_k", "hybrid_top_k", "top_k", "num_chunks_per_query")


def watch_steps(patches: Patches) -> None:
    patches.watch(BaseRetriever, ("retrieve", "aretrieve"), _RETRIEVE)
    patches.watch(BaseNodePostprocessor, ("postprocess_nodes", "apostprocess_nodes"), _RERANK)
    patches.watch(FunctionTool, ("call", "acall"), _TOOL)
    patches.watch(BaseLLM, ("chat", "achat", "complete", "acomplete"), _MODEL)
    patches.replace_methods(BaseLLM, _STREAMS, lambda method: watched(_read_as_it_streams(method), _MODEL))


def reply_of(response: Any) -> str | None:
    if isinstance(response, ChatResponse | ChatMessage):
        return (response.message if isinstance(response, ChatResponse) else response).content or ""
    return response.text if isinstance(response, CompletionResponse) else None


class _Nodes(Step):
    def query(self, arguments: Arguments) -> str | None:
        """A transform such as HyDE leaves the query as it is, and has other texts embedded in its place."""
        if bundle := _bundle_name(arguments):
            return "\n".join(arguments[bundle].embedding_strs)
        return super().query(arguments)

    def with_query(self, arguments: Arguments, query: str) -> Arguments:
        if bundle := _bundle_name(arguments):
            return arguments | {bundle: QueryBundle(query)}
        return super().with_query(arguments, query)

    def with_depth(self, arguments: Arguments, depth: int) -> Arguments | None:
        own = copy.copy(arguments["self"])
        names = [
            name for name, held in vars(own).items() if name.lstrip("_") in _DEPTHS and type(held) is int
        ]
        if not names:
            return super().with_depth(arguments, depth)
        # BM25 refuses to look for more nodes than it has.
        vars(own).update(dict.fromkeys(names, min(depth, len(getattr(own, "corpus", None) or range(depth)))))
        return arguments | {"self": own}

    def new_chunk(self, chunk: Chunk) -> NodeWithScore:
        node = TextNode(
            text=chunk.text or "", id_=chunk.id or digest(chunk.text), metadata=chunk.metadata or {}
        )
        node.relationships[NodeRelationship.SOURCE] = RelatedNodeInfo(node_id=chunk.doc_id or node.node_id)
        return NodeWithScore(node=node, score=1.0)


def _bundle_name(arguments: Arguments) -> str | None:
    return next((name for name, value in arguments.items() if isinstance(value, QueryBundle)), None)


class _Tool(SearchTool):
    def name(self, tool: Any) -> str:
        return str(tool.metadata.name)

    def found(self, result: Any) -> list[Any]:
        return super().found(result.raw_output if isinstance(result.raw_output, list) else result.content)

    def with_found(self, result: Any, objects: list[Any]) -> Any:
        return result.model_copy(update={"blocks": [TextBlock(text="\n\n".join(objects))]})


class _LanguageModel(Step):
    def prompt(self, arguments: Arguments) -> str:
        return _text_of(arguments[_sent_name(arguments)])

    def with_prompt(self, arguments: Arguments, change: Callable[[str], str]) -> Arguments:
        def changed(part: Any) -> Any:
            if isinstance(part, list | tuple):
                return list(map(changed, part))
            if isinstance(part, ChatMessage | TextBlock):
                field = "text" if isinstance(part, TextBlock) else "blocks"
                return part.model_copy(update={field: changed(getattr(part, field))})
            return change(part) if isinstance(part, str) else part

        name = _sent_name(arguments)
        return arguments | {name: changed(arguments[name])}

    def reply(self, result: Any) -> str | None:
        return reply_of(result)

    def usage(self, arguments: Arguments, result: Any) -> ModelUsage | None:
        raw = field_of(result, "raw")
        names = (field_of(raw, "model"), field_of(next(iter(arguments.values())), "model"))
        model = next((name for name in names if isinstance(name, str)), None)
        reported = field_of(raw, "usage") or field_of(raw, "usage_metadata")
        return usage_from(reported, model) or usage_from(field_of(result, "additional_kwargs"), model)


def _sent_name(arguments: Arguments) -> str:
    """A model's first argument is its messages or its prompt, which a decorator may take as `*args`."""
    return "prompt" if "prompt" in arguments else list(arguments)[1]


def _text_of(sent: Any) -> str:
    if isinstance(sent, list | tuple):
        return "\n".join(map(_text_of, sent))
    return sent if isinstance(sent, str) else reply_of(sent) or ""


def _read_as_it_streams(method: Callable[..., Any]) -> Callable[..., Any]:
    """Each part of a stream holds the reply so far, and the last ones hold the usage."""

    def note(place: WatchScope, part: Any) -> Any:
        if call := place.call:
            call.reply, call.usage = reply_of(part), _MODEL.usage(call.arguments, part) or call.usage
        return part

    def parts(place: WatchScope, stream: Iterator[Any]) -> Iterator[Any]:
        while True:
            with inside(place):  # one model's stream may call another
                part = next(stream, None)
            if part is None:
                return
            yield note(place, part)

    async def async_parts(place: WatchScope, stream: AsyncIterator[Any]) -> AsyncIterator[Any]:
        while True:
            with inside(place):
                part = await anext(stream, None)
            if part is None:
                return
            yield note(place, part)

    @wraps(method)
    def wrapper(*positional: Any, **keywords: Any) -> Any:
        stream, place = method(*positional, **keywords), current.get()
        return parts(place, stream) if place and isinstance(stream, Iterator) else stream

    @wraps(method)
    async def async_wrapper(*positional: Any, **keywords: Any) -> Any:
        stream, place = await method(*positional, **keywords), current.get()
        return async_parts(place, stream) if place and isinstance(stream, AsyncIterator) else stream

    return async_wrapper if iscoroutinefunction(method) else wrapper


_RETRIEVE, _RERANK, _MODEL, _TOOL = _Nodes("retrieve"), _Nodes("rerank"), _LanguageModel("generate"), _Tool()
