"""The question, the answer and the prompt, from a span's messages or from a chain's input and output."""

import ast
import re
from collections.abc import Mapping
from typing import Any

from ragstage.formats.otlp.values import DEEPEST, REDACTED, flat_items, nested, parsed, shown_text
from ragstage.records.case import Turn

_QUESTION_KEYS = (
    *("question", "query", "input", "user_input", "query_str", "user_msg"),
    *("message", "prompt", "messages", "inputs"),
)
_ANSWER_KEYS = (
    *("answer", "output", "result", "response", "output_text", "generation", "text"),
    *("messages", "outputs"),
)
_USER, _ASSISTANT = ("user", "human"), ("assistant", "ai", "model")
# A stream that nobody has read yet, or a workflow's event, as Python prints it.
_PRINTED_OBJECT = re.compile(r"<[\w.]+ object\b[^>]*>$|\w*(?:Event|Output|Response|Result)\(\w+=")
# Haystack's and LlamaIndex's messages come as Python prints them.
_PRINTED_MESSAGE = re.compile(
    r"""ChatMessage\(_?role=<[\w.]+: '(\w+)'>.{0,200}?\btext=('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
)
_LENGTH_LIMITS = (1000, 1024)


def flat_messages(attributes: Mapping[str, Any], prefix: str) -> list[dict[str, Any]]:
    return [
        {
            "role": item.get("role"),
            "content": item.get("content")
            or [part.get("message_content.text") for part in flat_items(item, "contents.").values()],
        }
        for item in flat_items(attributes, prefix).values()
    ]


def prompt_in(*values: Any) -> tuple[str, ...] | None:
    """Every text that a model was sent, tools' results too. None where some of it is hidden or cut off."""
    texts = [
        item for key, item in nested(list(values)) if isinstance(item, str) and key not in ("role", "type")
    ]
    # An SDK cuts a value at its length limit without a mark, and such limits are round numbers.
    if REDACTED in texts or any(len(text) % limit == 0 for text in texts if text for limit in _LENGTH_LIMITS):
        return None
    inner = [item for text in texts for _, item in nested(parsed(text)) if isinstance(item, str)]
    return tuple(dict.fromkeys(filter(None, inner))) or None


def question_in(value: Any, depth: int = 0) -> tuple[str | None, tuple[Turn, ...]]:
    """What was asked, and the turns before it."""
    if isinstance(value, list):
        turns = _conversation(value)
        last = max((at for at, (role, _) in enumerate(turns) if role == "user"), default=None)
        if last is None:
            return None, ()
        return turns[last][1], tuple(Turn(role, text) for role, text in turns[:last] if text)
    if not isinstance(value, Mapping) or depth > DEEPEST:
        return shown_text(value), ()
    # A Haystack pipeline takes an object for each component, and one of them names the question.
    holders = [value, *(item for item in value.values() if isinstance(item, Mapping))]
    inner = [holder[key] for holder in holders for key in _QUESTION_KEYS if key in holder]
    found = (question_in(item, depth + 1) for item in inner or list(value.values())[: len(value) == 1])
    question, history = next((pair for pair in found if pair[0]), (None, ()))
    if isinstance(earlier := value.get("chat_history") or value.get("history"), list):
        history = tuple(Turn(role, text) for role, text in _conversation(earlier) if text)
    return question, history


def answer_in(given: Any, *, raw_json: bool = True, depth: int = 0) -> str | None:
    """Finds the answer in an output. With `raw_json` it looks inside JSON, where a chain puts its answer."""
    value = parsed(given) if depth == 0 else given
    if isinstance(value, list) and value and (raw_json or value is given):
        role, text = _turn(value[-1])
        return text if role in _ASSISTANT or (role == "" and not raw_json) else None
    if not isinstance(value, Mapping) or not raw_json or depth > DEEPEST:
        return (
            None if isinstance(value, str) and _PRINTED_OBJECT.match(value) else _turn(value, plain=True)[1]
        )
    inner = (answer_in(value[key], depth=depth + 1) for key in _ANSWER_KEYS if key in value)
    return next(filter(None, inner), None) or answer_in([value], depth=depth + 1)


def _turn(message: Any, *, plain: bool = False) -> tuple[str, str | None]:
    """The role and the text of a message in GenAI's, OpenAI's or a framework's form."""
    if isinstance(message, str) and (printed := _PRINTED_MESSAGE.match(message)):
        try:
            return printed[1], shown_text(ast.literal_eval(printed[2]))
        except (ValueError, SyntaxError):
            return printed[1], None
    if isinstance(message, list) and len(message) == 2 and not plain:
        message = {"role": message[0], "content": message[1]}
    if plain or not isinstance(message, Mapping):
        return "", shown_text(message)
    inner = message.get("data") or message.get("kwargs")
    fields = inner if isinstance(inner, Mapping) else message
    content = fields.get("parts") or fields.get("content") or fields.get("blocks")
    if isinstance(content, list):
        content = "\n".join(filter(None, map(_part, _after_tools(content))))
    role = fields.get("role") or fields.get("type") or message.get("type") or ""
    return str(role).lower(), shown_text(content)


def _after_tools(parts: list[Any]) -> list[Any]:
    """The parts after the last tool result. An agent's one message may hold its whole run."""
    ends = (
        at
        for at, p in enumerate(parts, 1)
        if isinstance(p, Mapping) and p.get("type") == "tool_call_response"
    )
    return parts[max(ends, default=0) :]


def _part(part: Any) -> str | None:
    if not isinstance(part, Mapping):
        return shown_text(part)
    is_text = part.get("type", part.get("block_type", "text")) == "text"
    return shown_text(part.get("content") or part.get("text")) if is_text else None


def _conversation(messages: list[Any]) -> list[tuple[str, str | None]]:
    turns = [(role, text) for role, text in map(_turn, messages) if role in (*_USER, *_ASSISTANT, "")]
    return [("assistant" if role in _ASSISTANT else "user", text) for role, text in turns]
