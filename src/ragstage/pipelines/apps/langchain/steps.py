"""Watches LangChain's retrievers, post-processors, prompts and models."""

import dis
import inspect
import re
from collections.abc import Callable, Mapping
from functools import lru_cache, partial, wraps
from types import CodeType
from typing import Any, cast
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.documents import BaseDocumentCompressor, BaseDocumentTransformer, Document
from langchain_core.language_models import BaseChatModel, BaseLLM
from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult
from langchain_core.prompt_values import ChatPromptValue, StringPromptValue
from langchain_core.prompts import BasePromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import StructuredTool, Tool
from langchain_core.tracers.context import register_configure_hook
from langchain_core.vectorstores import VectorStore

from ragstage.formats.usage import usage_from
from ragstage.pipelines.apps.adapter import ANSWER_NAMES, QUESTION_NAMES
from ragstage.pipelines.apps.patches import Patches, loaded
from ragstage.pipelines.apps.steps import Arguments, Step, changed_texts, text_in, with_field
from ragstage.pipelines.apps.tools import SearchTool
from ragstage.pipelines.apps.watch import WatchedCall, current, record
from ragstage.records.trace import Chunk

_INVOKE = ("invoke", "ainvoke")
_TEXTS = re.compile(r"(\w+_)?(documents|docs|contexts?|chunks|passages)")
"""The keys of a state under which plain strings may be documents."""
_SCORED = ("_with_score", "_with_relevance_scores", "_with_score_by_vector")
_SEARCHES = [f"similarity_search{ending}" for ending in ("", "_by_vector", *_SCORED)]
_SEARCHES += ["max_marginal_relevance_search", "max_marginal_relevance_search_by_vector", "hybrid_search"]


def watch_steps(patches: Patches) -> None:
    patches.watch(BaseRetriever, (*_INVOKE, "_get_relevant_documents", "_aget_relevant_documents"), _RETRIEVE)
    for name in _SEARCHES:
        patches.watch(VectorStore, (name, f"a{name}"), _STORE_SEARCHES[name])
    patches.watch(BaseDocumentCompressor, ("compress_documents", "acompress_documents"), _RERANK)
    patches.watch(BaseDocumentTransformer, ("transform_documents", "atransform_documents"), _RERANK)
    patches.watch(BasePromptTemplate, _INVOKE, _TEMPLATE)
    for function in (RunnableLambda, loaded("langgraph._internal._runnable", "RunnableCallable")):
        patches.watch(function, _INVOKE, _FUNCTION)
    for tool in (StructuredTool, Tool):
        patches.watch(tool, ("_run", "_arun"), _TOOL)
    for model in (BaseChatModel, BaseLLM):
        for name in ("generate_prompt", "agenerate_prompt"):
            patches.replace(model, name, _with_packing_repair)


class _DocumentStep(Step):
    def __init__(self, kind: Any, is_scored: bool = False) -> None:
        super().__init__(kind)
        self._is_scored = is_scored

    def query(self, arguments: Arguments) -> str | None:
        return None if "embedding" in arguments else super().query(arguments)

    def with_depth(self, arguments: Arguments, depth: int) -> Arguments | None:
        deeper = super().with_depth(arguments, depth)
        if deeper and type(deeper.get("fetch_k")) is int:  # the candidates that the k are chosen from
            return deeper | {"fetch_k": max(deeper["fetch_k"], depth)}
        return deeper

    def new_chunk(self, chunk: Chunk) -> Any:
        metadata = {"source": chunk.doc_id} if chunk.doc_id else {}
        document = Document(chunk.text or "", id=chunk.id, metadata=metadata | (chunk.metadata or {}))
        return (document, 1.0) if self._is_scored else document


class _Function(_DocumentStep):
    """A function in a chain or a node in a graph. It is a step if it finds documents, or changes them."""

    def decided(self, call: WatchedCall, result: Any) -> Step | None:
        key = _documents_key(call.arguments["input"])
        found = _documents_in(result, key)
        if found is None or _holds_new_answer(call, result) or _are_other_texts(found, call):
            return None
        before = next((inner.chunks for inner in call.inner if inner.chunks), call.given)
        is_top = list(map(_text, found)) == [chunk.text for chunk in before[: len(found)]]
        if before and is_top and _only_cuts(call.arguments["self"]):
            return None  # it packs, as the same cut would in the function that formats them
        if call.has_searched or (found and not call.given):
            return _FUNCTION_RETRIEVE if found or _documents_key(result, call.has_searched) else None
        if not found and key and result is found and key not in keys_read_by(call.arguments["self"]):
            return None  # an empty list may be anything, such as no chat history
        is_unchanged = list(map(_text, found)) == [chunk.text for chunk in call.given]
        return None if is_unchanged else _FUNCTION_RERANK

    def query(self, arguments: Arguments) -> str | None:
        value = arguments["input"]
        key = _question_key(value)
        return _fields(value)[key] if key else value if isinstance(value, str) else None

    def with_query(self, arguments: Arguments, query: str) -> Arguments:
        value = arguments["input"]
        if key := _question_key(value):
            return arguments | {"input": _with_field(value, key, query)}
        return arguments | {"input": query} if isinstance(value, str) else arguments

    def given(self, arguments: Arguments) -> list[Any]:
        value = arguments["input"]
        if isinstance(value, list) and value and all(isinstance(part, list) for part in value):
            value = [document for part in value for document in part]  # several searches, to be fused
        return _documents_in(value) or []

    def with_given(self, arguments: Arguments, objects: list[Any]) -> Arguments:
        value = arguments["input"]
        if isinstance(value, list) and isinstance(value[0], list):
            return arguments | {"input": [objects]}
        return arguments | {"input": self.with_found(value, objects)}

    def found(self, result: Any) -> list[Any]:
        key = _documents_key(result, may_be_empty=True)
        return list(_fields(result)[key] if key else result)

    def with_found(self, result: Any, objects: list[Any]) -> Any:
        key = _documents_key(result, may_be_empty=True)
        return _with_field(result, key, objects) if key else objects


def _is_documents(value: Any) -> bool:
    """Whether this is a list of documents, or of pairs of a document and its score."""
    return isinstance(value, list) and all(
        isinstance(part[0] if type(part) is tuple and part else part, Document) for part in value
    )


def _is_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(part, str) for part in value)


def _are_other_texts(found: list[Any], call: WatchedCall) -> bool:
    """Strings are documents only as a search gave them. Others may be file names, or packed for a prompt."""
    if not (found and isinstance(found[0], str)):
        return False
    calls = place.watch.calls if (place := current.get()) else []
    known = [chunk for one in calls for chunk in one.chunks or ()] or call.given
    return not set(found) <= {chunk.text for chunk in known}


def _text(document: Any) -> str:
    if isinstance(document, str):
        return document
    return cast(str, (document[0] if type(document) is tuple else document).page_content)


def _fields(value: Any) -> Mapping[str, Any]:
    """A graph's state may be a dict, a dataclass or a Pydantic model, and a node may wrap it in a command."""
    value = value.update if _is_command(value) else value
    is_record = hasattr(value, "__dataclass_fields__") or hasattr(value, "model_dump")
    return value if isinstance(value, Mapping) else getattr(value, "__dict__", {}) if is_record else {}


def _with_field(value: Any, key: str, part: Any) -> Any:
    return with_field(value, ["update", key] if _is_command(value) else [key], part)


def _is_command(value: Any) -> bool:
    return isinstance(value, loaded("langgraph.types", "Command") or ())


def _documents_key(value: Any, may_be_empty: bool = False) -> str | None:
    keys = [key for key, part in _fields(value).items() if _is_documents(part)]
    keys += [key for key, part in _fields(value).items() if _TEXTS.fullmatch(str(key)) and _is_texts(part)]
    empty = (key for key in keys if may_be_empty and any(word in str(key) for word in ("doc", "context")))
    return next((key for key in keys if _fields(value)[key]), None) or next(empty, None)


def _documents_in(value: Any, earlier_key: str | None = None) -> list[Any] | None:
    if _is_documents(value):
        return cast(list[Any], value)
    key = _documents_key(value, may_be_empty=True)
    return _fields(value)[key] if key and (_fields(value)[key] or earlier_key in (key, None)) else None


def _question_key(value: Any) -> str | None:
    return next((key for key in QUESTION_NAMES if isinstance(_fields(value).get(key), str)), None)


def _holds_new_answer(call: WatchedCall, result: Any) -> bool:
    before, after = _fields(call.arguments["input"]), _fields(result)
    replies = [inner.reply for inner in call.inner if inner.prompt and inner.reply]
    if any(
        isinstance(part, str) and part in replies[-1:] and part.lower() not in ("yes", "no")
        for part in after.values()
    ):
        return True
    return any(after.get(key) and after[key] is not before.get(key) for key in (*ANSWER_NAMES, "messages"))


def _function(runnable: Any) -> Any:
    return getattr(runnable, "func", None) or getattr(runnable, "afunc", None)


def _only_cuts(runnable: Any) -> bool:
    """Whether a function that kept the first documents went by a slice or a length, not by merit."""
    code = getattr(_function(runnable), "__code__", None)
    return code is not None and _code_only_cuts(code)


@lru_cache
def _code_only_cuts(code: CodeType) -> bool:
    slices = any("SLICE" in one.opname or type(one.argval) is slice for one in dis.get_instructions(code))
    return (slices or "len" in code.co_names) and not re.search("sort|rank|score", " ".join(code.co_names))


def keys_read_by(runnable: Any) -> tuple[str, ...]:
    """The keys that a function looks up in its input, as x["key"] or x.get("key"). It needs no source."""
    function = _function(runnable)
    if (code := getattr(function, "__code__", None)) is None:
        return ()
    name, steps = code.co_varnames[int(inspect.ismethod(function)) :][:1], list(dis.get_instructions(code))
    keys = [
        key.argval
        for first, second, third in zip(steps, steps[1:], steps[2:], strict=False)
        if first.opname.startswith("LOAD") and (first.argval,) == name
        for key in [third if second.argval == "get" else second]
        if key is third or third.opname == "BINARY_SUBSCR" or third.argrepr == "[]"
        if key.opname == "LOAD_CONST" and isinstance(key.argval, str)
    ]
    return tuple(dict.fromkeys(keys))


class _FunctionTool(SearchTool):
    def found(self, result: Any) -> list[Any]:
        content, artifact = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
        if artifact and _is_documents(artifact):
            return list(artifact)
        parts = content if isinstance(content, list) else [content]
        return [part if isinstance(part, Document) else text_in(part) for part in parts if part]

    def with_found(self, result: Any, objects: list[Any]) -> Any:
        text = "\n\n".join(map(text_in, objects))
        return (text, result[1]) if isinstance(result, tuple) and len(result) == 2 else text


class _Template(Step):
    def prompt(self, arguments: Arguments) -> str:
        return text_in(arguments["input"])

    def with_prompt(self, arguments: Arguments, change: Callable[[str], str]) -> Arguments:
        return arguments | {"input": changed_texts(arguments["input"], change)}

    def reply(self, result: Any) -> str:
        return text_in(getattr(result, "messages", None) or result.to_string())


def _with_packing_repair(generate: Callable[..., Any]) -> Callable[..., Any]:
    """Callbacks can read a prompt, but not change it."""

    @wraps(generate)
    def wrapper(self: Any, prompts: list[Any], *positional: Any, **keywords: Any) -> Any:
        if (
            (place := current.get())
            and place.watch.repair
            and not WatchedCall(_MODEL, place.call).is_in_search
        ):
            prompts = [
                _repaired(prompt, place.watch.packing_repair(_TEMPLATE.reply(prompt))) for prompt in prompts
            ]
        return generate(self, prompts, *positional, **keywords)

    return wrapper


def _repaired(prompt: Any, change: Callable[[str], str] | None) -> Any:
    if change and isinstance(prompt, StringPromptValue):
        return StringPromptValue(text=change(prompt.text))
    if change and isinstance(prompt, ChatPromptValue):
        changed = partial(changed_texts, change=change)
        messages = [one.model_copy(update={"content": changed(one.content)}) for one in prompt.messages]
        return ChatPromptValue(messages=messages)
    return prompt


class _ModelCallbacks(BaseCallbackHandler):
    """Records each model's prompt, reply and usage, also where it streams or answers from a cache."""

    run_inline = ignore_chain = ignore_retriever = ignore_agent = True

    def get(self) -> "_ModelCallbacks | None":
        """LangChain asks this for each call, as it would a context variable."""
        return self if current.get() else None

    def on_chat_model_start(self, serialized: Any, messages: list[list[BaseMessage]], **run: Any) -> None:
        self.on_llm_start(serialized, [text_in(messages)], **run)

    def on_llm_start(self, serialized: Any, prompts: list[str], *, run_id: UUID, **run: Any) -> None:
        if call := record(_MODEL):
            call.prompt = "\n".join(prompts)
            call.arguments = {"run_id": run_id, "model": (run.get("metadata") or {}).get("ls_model_name")}

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **run: Any) -> None:
        for call in _model_calls(run_id):
            call.prompt, call.reply = None, ""

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **run: Any) -> None:
        for call in _model_calls(run_id):
            reply = response.generations[0][0]
            message = getattr(reply, "message", None)
            about = (response.llm_output or {}) | getattr(message, "response_metadata", {})
            reported = (
                getattr(message, "usage_metadata", None) or about.get("token_usage") or about.get("usage")
            )
            model = about.get("model_name") or about.get("model") or call.arguments["model"]
            call.reply, call.usage = reply.text, usage_from(reported, model)


def _model_calls(run_id: UUID) -> list[WatchedCall]:
    calls = place.watch.calls if (place := current.get()) else []
    return [call for call in calls if call.step is _MODEL and call.arguments.get("run_id") == run_id]


_RETRIEVE, _RERANK = _DocumentStep("retrieve"), _DocumentStep("rerank")
_STORE_SEARCHES = {name: _DocumentStep("retrieve", name.endswith(_SCORED)) for name in _SEARCHES}
_FUNCTION, _FUNCTION_RETRIEVE, _FUNCTION_RERANK = _Function(None), _Function("retrieve"), _Function("rerank")
_TOOL = _FunctionTool()
_TEMPLATE, _MODEL = _Template("pack"), Step("generate")
register_configure_hook(cast(Any, _ModelCallbacks()), inheritable=False)
