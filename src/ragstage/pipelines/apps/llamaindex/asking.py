"""Calls a LlamaIndex query engine, chat engine, retriever, agent or workflow, and reads its answer."""

import inspect
import json
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from llama_index.core.agent.workflow import AgentOutput, AgentWorkflow, BaseWorkflowAgent
from llama_index.core.base.base_query_engine import BaseQueryEngine
from llama_index.core.base.base_retriever import BaseRetriever
from llama_index.core.base.response.schema import AsyncStreamingResponse, StreamingResponse
from llama_index.core.chat_engine.types import BaseChatEngine, StreamingAgentChatResponse
from llama_index.core.indices.base import BaseIndex
from llama_index.core.workflow import StartEvent, StopEvent, Workflow

from ragstage.errors import InputError
from ragstage.pipelines.apps.adapter import ANSWER_NAMES, HISTORY_NAMES, QUESTION_NAMES, App, Keys, chosen_key
from ragstage.pipelines.apps.llamaindex.memory import messages_of, with_own_memory
from ragstage.pipelines.apps.llamaindex.steps import reply_of
from ragstage.pipelines.apps.watch import collected

History = list[dict[str, str]]
_QUESTION_NAMES = (*QUESTION_NAMES, "user_msg")


def app_from(source: Any, keys: Keys) -> App | None:
    if isinstance(source, BaseIndex):
        raise InputError("An index answers nothing by itself. Give index.as_query_engine(), or your agent.")
    if isinstance(source, BaseChatEngine | BaseQueryEngine):
        return _Engine(source, keys.answer)
    if isinstance(source, BaseRetriever):
        return _Retriever(source)
    if isinstance(source, BaseWorkflowAgent | AgentWorkflow):
        return _Workflow(source, ["user_msg"], ["chat_history"], keys.answer, is_agent=True)
    if isinstance(source, Workflow):
        return _Workflow(source, *_start_keys(source, keys.input), keys.answer)
    return None


@dataclass
class _Retriever(App):
    retriever: BaseRetriever
    answers = False

    def ask(self, question: str, history: History, inputs: dict[str, Any]) -> None:
        self.retriever.retrieve(question)


@dataclass
class _Engine(App):
    engine: BaseChatEngine | BaseQueryEngine
    answer_key: str | None

    def ask(self, question: str, history: History, inputs: dict[str, Any]) -> str:
        if isinstance(self.engine, BaseChatEngine):
            return _answer(self.engine.chat(question, messages_of(history)), self.answer_key)
        return _answer(self.engine.query(question), self.answer_key)


@dataclass
class _Workflow(App):
    workflow: Workflow
    question_keys: list[str]
    history_keys: list[str]
    answer_key: str | None
    is_agent: bool = False

    async def ask(self, question: str, history: History, inputs: dict[str, Any]) -> str:
        given: dict[str, Any] = dict.fromkeys(self.question_keys, question)
        given |= dict.fromkeys(self.history_keys, messages_of(history))
        result = unwrapped(await with_own_memory(self.workflow).run(**inputs | given))
        if isinstance(result, AsyncIterator):
            result = iter(await collected(result))
        return _answer(result, self.answer_key)


def _start_keys(workflow: Workflow, given: str | None) -> tuple[list[str], list[str]]:
    """The fields of the start event that take the question, and those that take the history."""
    if fields := list(workflow.start_event_class.model_fields):
        history = [name for name in fields if name in HISTORY_NAMES]
        others = [name for name in fields if name not in history]
        return [chosen_key(others, given, _QUESTION_NAMES, "--input-key")], history
    # A plain start event has no schema, and takes any key. The steps that receive it name the ones they read.
    read = {
        name
        for _, step in inspect.getmembers(type(workflow), inspect.isfunction)
        if StartEvent in getattr(getattr(step, "_step_config", None), "accepted_events", ())
        for code in [inspect.unwrap(step).__code__]
        for name in (*code.co_names, *code.co_consts)
    }
    question = [name for name in _QUESTION_NAMES if name in read and not given]
    history = [name for name in HISTORY_NAMES[:2] if name in read]
    return question or [chosen_key((), given, (), "--input-key")], history


def unwrapped(result: Any) -> Any:
    """A streaming response as its text or its stream, and an agent's output as its text."""
    if isinstance(result, AsyncStreamingResponse):
        return result.async_response_gen()
    if isinstance(result, StreamingAgentChatResponse) and result.achat_stream is not None:
        return result.response or result.async_response_gen()
    if isinstance(result, StreamingAgentChatResponse):
        return result.response or result.response_gen
    return _answer(result, None) if isinstance(result, StreamingResponse | AgentOutput) else result


def _answer(result: Any, key: str | None) -> str:
    if isinstance(result, str):
        return result
    if isinstance(result, Iterator):
        return "".join(getattr(part, "delta", part) or "" for part in result)
    if isinstance(result, AgentOutput):
        return _answer(result.structured_response or result.response.content or "", key)
    if hasattr(result, "source_nodes"):  # an engine's response, which str() reads to its end if it streams
        held = vars(result).get("response", "")
        return _answer(held, key) if hasattr(held, "model_dump") else "" if held is None else str(result)
    if (reply := reply_of(result)) is not None:
        return reply
    fields = result.model_dump() if hasattr(result, "model_dump") else result
    if not isinstance(fields, Mapping):
        raise InputError(f"expected an answer, not {type(result).__name__}")
    if not (key or isinstance(result, StopEvent) or any(name in fields for name in ANSWER_NAMES)):
        return json.dumps(fields, ensure_ascii=False, default=str)
    name = chosen_key(fields, key, ANSWER_NAMES, "--answer-key")
    value = fields[name] if fields is result else getattr(result, name)
    return str(value) if isinstance(value, int | float | list) else _answer(value, None)
