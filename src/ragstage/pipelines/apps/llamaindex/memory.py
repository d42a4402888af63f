"""Gives each run its own chat memory, so that the user's is neither read nor written."""

import copy
from functools import partial
from typing import Any
from uuid import uuid4

from llama_index.core.chat_engine.types import BaseChatEngine
from llama_index.core.llms import ChatMessage
from llama_index.core.memory import BaseMemory, ChatMemoryBuffer
from llama_index.core.storage.chat_store import SimpleChatStore

from ragstage.pipelines.apps.adapter import chat_turns
from ragstage.pipelines.apps.patches import Patches, on_own_copy

_CHAT_METHODS = ("chat", "achat", "stream_chat", "astream_chat", "reset")


def isolate_memory(patches: Patches) -> None:
    wrap = partial(on_own_copy, fresh=lambda engine, _: with_own_memory(engine))
    patches.replace_methods(BaseChatEngine, _CHAT_METHODS, wrap)


def messages_of(history: list[dict[str, str]]) -> list[ChatMessage]:
    return [ChatMessage(role=role, content=text) for role, text in chat_turns(history)]


def with_own_memory(holder: Any) -> Any:
    """A copy of an engine or a workflow in which each memory is empty."""
    memories = {name: _fresh(value) for name, value in vars(holder).items() if isinstance(value, BaseMemory)}
    if not memories:
        return holder
    own = copy.copy(holder)
    vars(own).update(memories)
    return own


def _fresh(memory: Any) -> BaseMemory:
    if blocks := getattr(memory, "memory_blocks", None):  # they add to the prompt
        store = type(memory).model_fields["sql_store"].default_factory()
        facts = [{"facts": list(block.facts)} if hasattr(block, "facts") else {} for block in blocks]
        blocks = [block.model_copy(update=own) for block, own in zip(blocks, facts, strict=True)]
        changes = {"sql_store": store, "session_id": str(uuid4()), "memory_blocks": blocks}
    elif hasattr(memory, "chat_store"):
        changes = {"chat_store": SimpleChatStore()}
    else:  # a buffer needs no database, and gives the same prompt
        return ChatMemoryBuffer.from_defaults(token_limit=getattr(memory, "token_limit", None))
    fresh: BaseMemory = memory.model_copy(update=changes)
    return fresh
