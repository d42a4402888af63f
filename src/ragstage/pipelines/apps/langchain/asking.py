"""Finds, from a runnable's own structure and schema, how to ask it and where its answer is."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple
from uuid import uuid4

from langchain_core.documents import Document
from langchain_core.language_models import BaseLanguageModel
from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.prompts import BasePromptTemplate, MessagesPlaceholder
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import (
    Runnable,
    RunnableAssign,
    RunnableBinding,
    RunnableBranch,
    RunnableParallel,
    RunnablePassthrough,
    RunnableSequence,
    RunnableWithFallbacks,
)
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.history import RunnableWithMessageHistory
from langchain_core.vectorstores import VectorStore

from ragstage.pipelines.apps.adapter import (
    ANSWER_NAMES,
    HISTORY_NAMES,
    QUESTION_NAMES,
    App,
    Keys,
    UnclearKeyError,
    chosen_key,
)
from ragstage.pipelines.apps.langchain.memory import messages_of
from ragstage.pipelines.apps.langchain.steps import keys_read_by
from ragstage.pipelines.apps.patches import loaded
from ragstage.pipelines.apps.watch import current

_ONLY_ASYNC = re.compile(r"synchronous(ly| function| implementation)|sync invocation", re.IGNORECASE)
_FILLED_BY_AGENT = ("agent_scratchpad", "intermediate_steps")


class Shape(NamedTuple):
    """What a runnable takes: a dict with `keys` if it has any, or else a value of the JSON type `kind`."""

    keys: tuple[str, ...] = ()
    kind: str | None = None
    chats: tuple[str, ...] = ()
    """The keys that take messages."""
    is_state: bool = False
    """Whether the keys are a graph's state, which its nodes fill in too."""

    def without(self, keys: Collection[str]) -> "Shape":
        return self._replace(keys=tuple(key for key in self.keys if key not in keys))


def app_from(source: Any, keys: Keys) -> App | None:
    if isinstance(source, VectorStore):
        source = source.as_retriever()
    elif isinstance(source, loaded("langgraph.graph", "StateGraph") or ()):
        source = source.compile()
    return _RunnableApp(source, keys) if isinstance(source, Runnable) else None


class _RunnableApp(App):
    def __init__(self, runnable: Runnable[Any, Any], keys: Keys) -> None:
        self.answers = not _only_retrieves(runnable)
        self._runnable = runnable
        self._keys = keys
        self._shape = _shape(runnable)
        self.is_agent = "messages" in self._state_keys or hasattr(runnable, "agent")
        self._is_async = False

    def ask(self, question: str, history: list[dict[str, str]], inputs: dict[str, Any]) -> Any:
        place = current.get()
        assert place, "an app is asked inside a watch"
        place.watch.history = history
        value = self._input(question, messages_of(history), inputs)
        config: Any = {"configurable": {"thread_id": str(uuid4())}}
        if self._is_async:
            return self._ask_async(value, config)
        try:
            result = self._runnable.invoke(value, config)
        except (TypeError, NotImplementedError) as error:
            if _ONLY_ASYNC.search(str(error)):
                self._is_async = True
                place.watch.start_over()
                return self.ask(question, history, inputs)
            if self._shape == Shape() and not self._keys.input and not place.watch.has_searched:
                raise TypeError(f"{error}. If the app takes a dict, name its key with --input-key") from error
            raise
        return self._answer(result, value)

    async def _ask_async(self, value: Any, config: Any) -> str | None:
        return self._answer(await self._runnable.ainvoke(value, config), value)

    def _input(self, question: str, history: list[BaseMessage], inputs: dict[str, Any]) -> Any:
        shape, given = self._shape, self._keys.input
        conversation = [*history, HumanMessage(question)]
        if shape.kind != "object" and not shape.keys and (shape.kind == "string" or not given):
            return conversation if shape.kind == "array" else question
        chats = [key for key in shape.keys if key in (*shape.chats, *HISTORY_NAMES)]
        free = [key for key in shape.keys if key not in inputs and key not in chats]
        if given:
            key = given if not shape.is_state else chosen_key(shape.keys, given, (), "--input-key")
        elif shape.is_state and (usual := [key for key in QUESTION_NAMES if key in free]):
            key = usual[0]  # beside a question, a query is one that a node writes
        elif chats and (not free or (shape.is_state and "messages" in chats)):
            key = "messages" if "messages" in chats else chats[-1]
        else:
            key = chosen_key(free, None, QUESTION_NAMES, "--input-key")
        # A function may read the history in a way that no schema shows.
        value: dict[str, Any] = {name: list(history) for name in chats or ["chat_history"] * bool(history)}
        if shape.is_state and "messages" in chats:
            value["messages"] = list(conversation)
        return value | inputs | {key: conversation if key in chats else question}

    def _answer(self, result: Any, asked: Any) -> str | None:
        if not self.answers:
            return None
        given = self._keys.answer
        for key in given.split(".") if given else ():
            fields = _fields(result)
            result = fields.get(chosen_key([*fields, *self._state_keys], key, (), "--answer-key"), "")
        return self._text(
            result, asked if isinstance(asked, Mapping) else {}, () if given else self._state_keys
        )

    @property
    def _state_keys(self) -> tuple[str, ...]:
        return self._shape.keys if self._shape.is_state else ()

    def _text(self, result: Any, asked: Mapping[str, Any], declared: Collection[str] = ()) -> str | None:
        if isinstance(result, BaseMessage):
            return "" if result.type in ("human", "system") else result.text
        if isinstance(result, str | int | float) or result is None:
            return "" if result is None else str(result)
        if isinstance(result, list | tuple):
            last = result[-1] if result else ""
            return None if isinstance(last, Document) else self._text(last, {})
        fields = _fields(result)
        if {"role", "content"} <= fields.keys():
            return str(fields["content"])
        keys = [key for key in dict.fromkeys([*fields, *declared]) if key not in asked or key == "messages"]
        usual = [key for key in keys if key in ANSWER_NAMES]
        filled = [key for key in usual if fields.get(key)]
        if not usual or (not filled and "messages" in fields):
            usual = [key for key in ("structured_response", "messages") if fields.get(key)][:1]
        texts = [key for key in keys if isinstance(fields.get(key), str | BaseMessage)]
        likely = filled or usual[:1] or [key for key in texts if key not in (*QUESTION_NAMES, "context")]
        if not likely:
            among = ", ".join(fields) or type(result).__name__
            raise UnclearKeyError(
                f"The app returned no text, only {among}. Name the answer with --answer-key KEY."
            )
        return self._text(fields.get(chosen_key(likely, None, ["answer"], "--answer-key")), {})


def _fields(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else getattr(value, "__dict__", {})


def _only_retrieves(runnable: Any) -> bool:
    if isinstance(runnable, RunnableBindingBase):
        return _only_retrieves(runnable.bound)
    if isinstance(runnable, RunnableBranch):
        return _only_retrieves(runnable.default)
    if isinstance(runnable, RunnableSequence):
        return _only_retrieves(runnable.last)
    return isinstance(getattr(runnable, "default", runnable), BaseRetriever)


def _shape(runnable: Any) -> Shape:
    """A chain's own schema is often that of its first step alone, so its parts are asked one by one."""
    match runnable:
        case RunnableWithMessageHistory(input_messages_key=key):
            return Shape((key,)) if key else Shape(kind="string")
        case RunnableBindingBase():
            return _shape(runnable.bound)
        case RunnableWithFallbacks():
            return _shape(runnable.runnable)
        case RunnableSequence():
            return _shape_of_steps(runnable.steps)
        case RunnableAssign():
            return _merged([Shape(kind="object"), _shape(runnable.mapper)])
        case RunnableParallel():
            return _merged(map(_shape, runnable.steps__.values()))
        case RunnableBranch():
            return _merged(
                map(_shape, [*(part for pair in runnable.branches for part in pair), runnable.default])
            )
        case BasePromptTemplate():
            parts = getattr(runnable, "messages", ())
            chats = tuple(part.variable_name for part in parts if isinstance(part, MessagesPlaceholder))
            return Shape(tuple(dict.fromkeys([*runnable.input_variables, *chats])), chats=chats)
        case BaseLanguageModel():
            return Shape(kind="array")
    return _declared_shape(runnable)


def _shape_of_steps(steps: list[Any]) -> Shape:
    first, rest = steps[0], steps[1:]
    while type(first) is RunnableBinding:
        first = first.bound
    if isinstance(first, RunnableSequence):
        return _shape_of_steps([*first.steps, *rest])
    if rest and isinstance(first, RunnableAssign):
        return _merged([_shape(first), _shape_of_steps(rest).without(first.mapper.steps__)])
    return _shape_of_steps(rest) if rest and type(first) is RunnablePassthrough else _shape(first)


def _declared_shape(runnable: Any) -> Shape:
    if builder := getattr(runnable, "builder", None):  # a graph
        keys = tuple(builder.schemas[builder.input_schema])
        return Shape(kind="array") if keys == ("__root__",) else Shape(keys, is_state=True)
    if hasattr(runnable, "input_keys"):  # a classic chain or agent
        agent = getattr(getattr(runnable, "agent", None), "runnable", None)
        shape = _merged([Shape(tuple(runnable.input_keys)), _shape(agent) if agent else Shape()])
        return shape.without([*_FILLED_BY_AGENT, *getattr(runnable.memory, "memory_variables", ())])
    try:
        schema = runnable.get_input_jsonschema()
    except Exception:  # Pydantic cannot describe every type
        schema = {}
    schema = schema.get("$defs", {}).get(schema.get("$ref", "").rpartition("/")[2], schema)
    declared = schema.get("properties", {})
    keys = tuple(key for key in declared if key != "root") or keys_read_by(runnable)
    return Shape(keys, None if "root" in declared else schema.get("type"))


def _merged(shapes: Iterable[Shape]) -> Shape:
    shapes = list(shapes)
    return Shape(
        tuple(dict.fromkeys(key for shape in shapes for key in shape.keys)),
        next((shape.kind for shape in shapes if shape.kind), None),
        tuple(key for shape in shapes for key in shape.chats),
    )
