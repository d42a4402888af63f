"""Finds which inputs of a Haystack pipeline or component take the question, and which output answers it."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, get_args
from uuid import uuid4

from haystack.components.agents import Agent
from haystack.core.pipeline.base import PipelineBase
from haystack.dataclasses import ChatMessage

from ragstage.errors import InputError
from ragstage.pipelines.apps.adapter import (
    ANSWER_NAMES,
    HISTORY_NAMES,
    QUESTION_NAMES,
    App,
    Keys,
    chat_turns,
    chosen_key,
)
from ragstage.pipelines.apps.haystack.steps import app_classes, is_documents, text_of

_ANSWERS = (("answers",), ("last_message",), ("replies",), ANSWER_NAMES)
"""The outputs that may hold the answer, those of later components first."""
_DEEPEST_PART = 6


class _Socket(NamedTuple):
    component: str
    """Empty if the app is one component, such as an agent."""
    name: str
    type: Any
    is_needed: bool = False

    def __str__(self) -> str:
        return f"{self.component}.{self.name}".lstrip(".")

    @property
    def takes_text(self) -> bool:
        return self.type in (Any, str) or str in get_args(self.type)

    @property
    def takes_messages(self) -> bool:
        return self.name in HISTORY_NAMES and (self.type is Any or "ChatMessage" in str(self.type))


def app_from(source: Any, keys: Keys) -> App | None:
    is_ours = isinstance(source, PipelineBase) or hasattr(source, "__haystack_input__")
    return _HaystackApp(source, keys) if is_ours else None


class _HaystackApp(App):
    def __init__(self, source: Any, keys: Keys) -> None:
        self._source, self._keys = source, keys
        self._inputs = list(_open_inputs(source))
        self._outputs = _answer_outputs(source, keys.answer)
        self.answers = bool(self._outputs)
        self._named = _named(self._inputs, keys.input, "--input-key") if keys.input else []
        parts = list(_components_in(source))
        self.is_agent = any(isinstance(part, Agent) and part.tools for part in parts)
        for part in parts:
            app_classes[type(part)] = tuple((one.name, str(one.type)) for one in _outputs(part, True))

    def ask(self, question: str, history: list[dict[str, str]], inputs: dict[str, Any]) -> Any:
        data = self._data(question, history, inputs)
        if not isinstance(self._source, PipelineBase):
            getattr(self._source, "warm_up", lambda: None)()
            return self._answer({"": self._source.run(**data.get("", {}))})
        wanted = {socket.component for socket in self._outputs}
        pipeline: Any = self._source  # only its subclasses have `run`
        return self._answer(pipeline.run(data, include_outputs_from=wanted))

    def _data(self, question: str, history: list[dict[str, str]], inputs: dict[str, Any]) -> dict[str, Any]:
        """A case's `inputs` go to the inputs of their names, or are given by component as in `run`."""
        values: dict[_Socket, Any] = {}
        for socket in self._inputs:
            own = inputs.get(socket.component)
            for holder in (inputs, own if isinstance(own, Mapping) else {}):
                values |= {socket: holder[socket.name]} if socket.name in holder else {}
        asked = self._question_inputs([socket for socket in self._inputs if socket not in values])
        for socket in (socket for socket in self._inputs if socket not in values):
            if socket.takes_messages and (socket.is_needed or history or socket in asked):
                turns = [*history, {"role": "user", "content": question}] if socket in asked else history
                values[socket] = [
                    getattr(ChatMessage, f"from_{role}")(text) for role, text in chat_turns(turns)
                ]
            elif socket in asked:
                values[socket] = [question] if socket.type == list[str] else question
            elif socket.name == "chat_history_id":  # a conversation of its own in the app's message store
                values[socket] = next((v for s, v in values.items() if s.name == socket.name), uuid4().hex)
        data: dict[str, Any] = {}
        for socket, value in values.items():
            data.setdefault(socket.component, {})[socket.name] = value
        return data

    def _question_inputs(self, unfilled: list[_Socket]) -> list[_Socket]:
        """In each component: the named input, the one with a usual name, or the only text that it needs."""
        asked = []
        for component in dict.fromkeys(socket.component for socket in unfilled):
            own = [socket for socket in unfilled if socket.component == component]
            texts = [socket for socket in own if socket.takes_text and not socket.takes_messages]
            likely = (
                [socket for socket in own if socket in self._named]
                or [socket for socket in texts if socket.name in QUESTION_NAMES]
                or [socket for socket in own if socket.name == "messages" and socket.is_needed]
                or [socket for socket in texts if socket.is_needed and socket.name != "chat_history_id"]
            )
            # A super component has the inputs of all its parts.
            if component and len(likely) > 1 and likely[0] not in self._named:
                chosen_key(list(map(str, likely)), None, (), "--input-key")
            asked += likely
        if not asked:
            texts = [socket for socket in unfilled if socket.takes_text or socket.takes_messages]
            return _named(texts, chosen_key(list(map(str, texts)), None, (), "--input-key"), "--input-key")
        return asked

    def _answer(self, result: Mapping[str, Mapping[str, Any]]) -> str | None:
        """A router may have run only one of several generators."""
        found = {
            str(s): result[s.component][s.name]
            for s in self._outputs
            if s.name in result.get(s.component, {})
        }
        if not found:
            if self.answers:
                raise InputError(f"the pipeline ended without {' or '.join(map(str, self._outputs))}")
            return None
        tiers = ([key for key in found if key.rpartition(".")[2] in names] for names in _ANSWERS)
        value = found[chosen_key(next(filter(None, tiers), found), None, (), "--answer-key")]
        first = next(iter(value), "") if isinstance(value, list) else value
        return text_of(getattr(first, "data", first) or "")


def _named(sockets: list[_Socket], given: str, option: str) -> list[_Socket]:
    """The sockets that an option names, as NAME or COMPONENT.NAME, with commas between several."""
    names = [name.strip() for name in given.split(",")]
    for name in names:
        if not any(socket.name == name for socket in sockets):
            chosen_key(list(map(str, sockets)), name, (), option)
    return [socket for socket in sockets if socket.name in names or str(socket) in names]


def _open_inputs(source: Any) -> Iterator[_Socket]:
    if isinstance(source, PipelineBase):
        for component, sockets in source.inputs().items():
            for name, about in sockets.items():
                # A template's variable is optional by default, and then leaves a gap in the prompt.
                is_variable = about["type"] is Any and about.get("default_value") == ""
                yield _Socket(component, name, about["type"], about["is_mandatory"] or is_variable)
    else:
        for socket in source.__haystack_input__._sockets_dict.values():
            yield _Socket("", socket.name, socket.type, socket.is_mandatory)


def _outputs(source: Any, connected_too: bool) -> list[_Socket]:
    if not isinstance(source, PipelineBase):
        return [_Socket("", one.name, one.type) for one in source.__haystack_output__._sockets_dict.values()]
    outputs = source.outputs(connected_too).items()
    return [_Socket(component, name, one["type"]) for component, own in outputs for name, one in own.items()]


def _answer_outputs(source: Any, given: str | None) -> list[_Socket]:
    """The outputs that may hold the answer. There are none if the app only searches."""
    last, every = _outputs(source, connected_too=False), _outputs(source, connected_too=True)
    if given:
        return _named(every, given, "--answer-key")
    for outputs in (last, every):
        if found := [socket for socket in outputs if any(socket.name in names for names in _ANSWERS)]:
            return found
        if any(is_documents(socket.type) for socket in last):
            return []
    return _named(last, chosen_key(list(map(str, last)), None, (), "--answer-key"), "--answer-key")


def _components_in(value: Any, depth: int = _DEEPEST_PART) -> Iterator[Any]:
    """The components of a pipeline, and those that they hold in turn, as an agent's tools do."""
    if isinstance(value, PipelineBase):
        parts = [one for _, one in value.walk()]
    elif isinstance(value, list):
        parts = value[:50]
    elif hasattr(value, "__haystack_input__") or hasattr(value, "tool_spec"):
        yield from [value] * hasattr(value, "__haystack_input__")
        parts = list(vars(value).values())
    else:
        return
    for part in parts if depth else ():
        yield from _components_in(part, depth - 1)
