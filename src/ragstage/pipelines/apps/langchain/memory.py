"""Gives each run its own chat memory and checkpoints, so that the user's are neither read nor written."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from langchain_core._api import suppress_langchain_deprecation_warning
from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.messages import BaseMessage, convert_to_messages, get_buffer_string
from langchain_core.runnables.history import RunnableWithMessageHistory

from ragstage.pipelines.apps.adapter import chat_turns
from ragstage.pipelines.apps.patches import Patches, loaded, on_own_copy, own_copy
from ragstage.pipelines.apps.watch import Watch, current

_MEMORY_METHODS = ("load_memory_variables", "aload_memory_variables", "save_context", "asave_context")
_GRAPH_METHODS = ("stream", "astream", "get_state", "aget_state", "update_state", "aupdate_state")


def isolate_memory(patches: Patches) -> None:
    patches.replace(RunnableWithMessageHistory, "_merge_configs", _with_own_history)
    for base, names, fresh in (
        (loaded("langchain_classic.memory.chat_memory", "BaseChatMemory"), _MEMORY_METHODS, _fresh_memory),
        (loaded("langchain.memory.chat_memory", "BaseChatMemory"), _MEMORY_METHODS, _fresh_memory),
        (loaded("langgraph.pregel", "Pregel"), _GRAPH_METHODS, _fresh_graph),
    ):
        patches.replace_methods(base, names, partial(on_own_copy, fresh=fresh))


def messages_of(history: list[dict[str, str]]) -> list[BaseMessage]:
    return convert_to_messages(chat_turns(history))


def _with_own_history(merge: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(merge)
    def wrapper(self: Any, *configs: Any) -> Any:
        if (place := current.get()) is None:
            return merge(self, *configs)
        config = super(RunnableWithMessageHistory, self)._merge_configs(*configs)
        history = own_copy(place.watch, self.get_session_history, _fresh_history)
        return config | {"configurable": config.get("configurable", {}) | {"message_history": history}}

    return wrapper


def _fresh_history(_: Any, watch: Watch) -> InMemoryChatMessageHistory:
    # The user did not write this line, so its deprecation is no news for them.
    with suppress_langchain_deprecation_warning():
        return InMemoryChatMessageHistory(messages=messages_of(watch.history))


def _fresh_memory(memory: Any, watch: Watch) -> Any:
    history = _fresh_history(memory, watch)
    summaries = {"buffer": get_buffer_string(history.messages), "moving_summary_buffer": ""}
    fields = {name: text for name, text in summaries.items() if name in vars(memory)}
    return memory.model_copy(update=fields | {"chat_memory": history})


def _fresh_graph(graph: Any, watch: Watch) -> Any:
    if not (serde := getattr(graph.checkpointer, "serde", None)):
        return graph
    from langgraph.checkpoint.memory import InMemorySaver

    saver = own_copy(watch, graph.checkpointer, lambda *_: InMemorySaver(serde=serde))
    own = object.__new__(type(graph))
    vars(own).update(vars(graph), checkpointer=saver)
    return own
