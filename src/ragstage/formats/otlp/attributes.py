"""What a span did, from its OpenInference or OpenTelemetry GenAI attributes."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from ragstage.errors import InputError
from ragstage.formats.chunks import SPELLINGS, chunk_from
from ragstage.formats.values import as_number
from ragstage.records.case import Turn
from ragstage.records.span import Span, SpanRole
from ragstage.records.trace import Chunk, Chunks

REDACTED = "__REDACTED__"
_KIND = "openinference.span.kind"
_ROLES: dict[str, SpanRole] = {
    "retriever": "retriever",
    "retrieval": "retriever",
    "reranker": "reranker",
    **dict.fromkeys(("llm", "chat", "text_completion", "generate_content"), "llm"),
    **dict.fromkeys(("chain", "agent", "invoke_agent", "invoke_workflow"), "chain"),
}
_PREFIXES: dict[str, SpanRole] = {
    "reranker.": "reranker",
    "retrieval.documents": "retriever",
    "gen_ai.retrieval.": "retriever",
    "llm.": "llm",
    "gen_ai.output.messages": "llm",
    "input.value": "chain",
    "output.value": "chain",
}
_QUESTION_KEYS = ("question", "query", "input", "user_input", "query_str", "message", "prompt", "messages")
_ANSWER_KEYS = ("answer", "output", "result", "response", "output_text", "generation", "text", "messages")
_USER, _ASSISTANT = ("user", "human"), ("assistant", "ai", "model")
_ITEM = re.compile(r"(\d{1,6})\.(.+)")
_NO_DOCUMENTS: tuple[Any, ...] = (None, "", [], {"documents": []})
_DEEPEST = 6


def described(bare: Span, attributes: Mapping[str, Any], dropped: bool) -> Span:
    """`dropped`: whether the SDK left out some of the span's attributes."""
    role, get = _role(attributes), attributes.get
    span = replace(bare, role=role, tags=_tags(_parsed(get("tag.tags"))))
    if role == "retriever":
        query = _text(get("gen_ai.retrieval.query.text")) or _question(_parsed(get("input.value")))[0]
        return _with_documents(replace(span, asked=query), attributes, "retrieval.documents.", dropped)
    if role == "reranker":
        given = _chunks(_items(attributes, "reranker.input_documents."))
        span = replace(
            span, asked=_text(get("reranker.query")), candidates=None if dropped else given or None
        )
        return _with_documents(span, attributes, "reranker.output_documents.", dropped)
    if role == "other":
        return span
    heard = _parsed(get("gen_ai.input.messages")) or _flat_messages(attributes, "llm.input_messages.")
    told = _parsed(get("gen_ai.output.messages")) or _flat_messages(attributes, "llm.output_messages.")
    question, history = _question(heard or _parsed(get("input.value")))
    if role == "chain":
        return replace(span, asked=question, history=history, said=_answer(told or get("output.value")))
    # Only the first choice is shown to a user. A model's `output.value` may be its provider's whole reply.
    said = _answer(told[:1] if isinstance(told, list) and told else get("output.value"), raw_json=False)
    names = map(get, ("llm.model_name", "gen_ai.response.model", "gen_ai.request.model"))
    return replace(span, asked=question, history=history, said=said, model=next(filter(_text, names), None))


def _role(attributes: Mapping[str, Any]) -> SpanRole:
    kind = str(attributes.get(_KIND) or attributes.get("gen_ai.operation.name") or "").lower()
    if kind and kind != "unknown":
        return _ROLES.get(kind, "other")
    # Out of room, an SDK drops attributes, and the kind may be among them.
    roles = (role for prefix, role in _PREFIXES.items() if any(key.startswith(prefix) for key in attributes))
    return next(roles, "other")


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) and value.strip() and value != REDACTED else None


def _parsed(value: Any) -> Any:
    """Lists and objects come as JSON strings or as structured values."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            return msgspec.json.decode(value)
        except (ValueError, RecursionError):
            return value
    return value


def _tags(value: Any) -> tuple[str, ...]:
    return tuple(tag.strip() for tag in (value if isinstance(value, list) else [value]) if _text(tag))


def _items(attributes: Mapping[str, Any], prefix: str) -> dict[int, dict[str, Any]]:
    """A list that was flattened to `prefix.<i>.field`, in the order of its numbers."""
    items: dict[int, dict[str, Any]] = defaultdict(dict)
    for key, value in attributes.items():
        if key.startswith(prefix) and (found := _ITEM.fullmatch(key, len(prefix))):
            items[int(found[1])][found[2].removeprefix("document.").removeprefix("message.")] = value
    return dict(sorted(items.items()))


def _with_documents(span: Span, attributes: Mapping[str, Any], prefix: str, dropped: bool) -> Span:
    listed = _parsed(attributes.get("gen_ai.retrieval.documents", attributes.get(prefix.rstrip("."))))
    if isinstance(listed, list):
        return replace(span, documents=tuple(map(_chunk, listed)))
    items = _items(attributes, prefix)
    if dropped or list(items) != list(range(len(items))):
        return replace(span, cut_short=dropped)
    if items:
        return replace(span, documents=_chunks(items))
    # OpenInference may write nothing for an empty list, and GenAI nothing unless the application opts in.
    shown = _parsed(attributes.get("output.value"))
    hidden = any(key.startswith(prefix.rstrip(".")) for key in attributes)
    empty = _KIND in attributes and shown in _NO_DOCUMENTS and not (hidden or span.error)
    return replace(span, documents=() if empty else None)


def _chunks(items: Mapping[int, Mapping[str, Any]]) -> Chunks:
    return tuple(_chunk({**item, "metadata": _parsed(item.get("metadata"))}) for item in items.values())


def _chunk(document: Any) -> Chunk:
    """A document with neither text nor id, or with a field that cannot be read, still counts."""
    fields = document if isinstance(document, Mapping) else {"text": document}
    shown = {key: value for key, value in fields.items() if value not in (None, REDACTED)}
    if isinstance(metadata := shown.pop("metadata", None), Mapping):
        # LangChain's documents have no score of their own.
        scores = [metadata[key] for key in SPELLINGS["score"] if type(metadata.get(key)) in (int, float)]
        shown = ({"score": scores[0]} if scores else {}) | shown | {"metadata": metadata}
    try:
        return chunk_from(shown)
    except InputError:
        text, score = _text(shown.get("content") or shown.get("text")), shown.get("score")
        return Chunk(text, score=as_number(score, "score") if isinstance(score, float) else None)


def _flat_messages(attributes: Mapping[str, Any], prefix: str) -> list[dict[str, Any]]:
    return [
        {
            "role": item.get("role"),
            "content": item.get("content")
            or [part.get("message_content.text") for part in _items(item, "contents.").values()],
        }
        for item in _items(attributes, prefix).values()
    ]


def _turn(message: Any) -> tuple[str, str | None]:
    """The role and the text of a message in GenAI's, OpenAI's or LangChain's form."""
    if isinstance(message, list) and len(message) == 2:
        message = {"role": message[0], "content": message[1]}
    if not isinstance(message, Mapping):
        return "", _text(message)
    inner = message.get("data") or message.get("kwargs")
    fields = inner if isinstance(inner, Mapping) else message
    content = fields.get("parts") or fields.get("content")
    if isinstance(content, list):
        content = "\n".join(filter(None, map(_part, content)))
    return str(fields.get("role") or fields.get("type") or message.get("type") or "").lower(), _text(content)


def _part(part: Any) -> str | None:
    if not isinstance(part, Mapping):
        return _text(part)
    return _text(part.get("content") or part.get("text")) if part.get("type", "text") == "text" else None


def _conversation(messages: list[Any]) -> list[tuple[str, str | None]]:
    turns = [(role, text) for role, text in map(_turn, messages) if role in (*_USER, *_ASSISTANT, "")]
    return [("assistant" if role in _ASSISTANT else "user", text) for role, text in turns]


def _question(value: Any, depth: int = 0) -> tuple[str | None, tuple[Turn, ...]]:
    """What was asked, and the turns before it."""
    if isinstance(value, list):
        turns = _conversation(value)
        last = max((at for at, (role, _) in enumerate(turns) if role == "user"), default=None)
        if last is None:
            return None, ()
        return turns[last][1], tuple(Turn(role, text) for role, text in turns[:last] if text)
    if not isinstance(value, Mapping) or depth > _DEEPEST:
        return _text(value), ()
    inner = [value[key] for key in _QUESTION_KEYS if key in value] or list(value.values())[: len(value) == 1]
    found = (_question(item, depth + 1) for item in inner)
    question, history = next((pair for pair in found if pair[0]), (None, ()))
    if isinstance(earlier := value.get("chat_history") or value.get("history"), list):
        history = tuple(Turn(role, text) for role, text in _conversation(earlier) if text)
    return question, history


def _answer(given: Any, *, raw_json: bool = True, depth: int = 0) -> str | None:
    """`raw_json`: whether to look inside JSON, where a chain puts its answer among its other outputs."""
    value = _parsed(given) if depth == 0 else given
    if isinstance(value, list) and value and (raw_json or value is given):
        role, text = _turn(value[-1])
        return text if role in _ASSISTANT or (role == "" and not raw_json) else None
    if not isinstance(value, Mapping) or not raw_json or depth > _DEEPEST:
        return _text(value)
    inner = (_answer(value[key], depth=depth + 1) for key in _ANSWER_KEYS if key in value)
    return next(filter(None, inner), None) or _answer([value], depth=depth + 1)
