"""Reads the turns of a conversation, and takes a case out of a whole one."""

from collections.abc import Mapping
from typing import Any

from ragstage.errors import InputError
from ragstage.formats.rows import column_key
from ragstage.formats.values import as_list, as_text, wrong_value
from ragstage.records.case import Turn

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant"}


def _part(turn: Any, *names: str) -> Any:
    if isinstance(turn, Mapping):
        turn = {str(name).lower(): value for name, value in turn.items()}
    found = (turn.get(name) if isinstance(turn, dict) else getattr(turn, name, None) for name in names)
    return next((value for value in found if value is not None), None)


def is_conversation(value: Any) -> bool:
    return isinstance(value, list) and any(_role(turn) == "user" for turn in value)


def _role(turn: Any) -> str | None:
    role = _part(turn, "role", "type")
    return _ROLES.get(column_key(role), column_key(role)) if isinstance(role, str) else None


def turns_from(value: Any, column: str) -> tuple[Turn, ...]:
    turns = []
    for item in as_list(value, column):
        role, content = _role(item), _part(item, "content", "text")
        if role is None or (content is None and not _part(item, "tool_calls")):
            raise wrong_value(column, 'a list of turns such as {"role": "user", "content": "Hello"}', item)
        if isinstance(content, list):
            texts = (part if isinstance(part, str) else _part(part, "text") for part in content)
            content = "\n".join(str(text or "") for text in texts).strip()
        turns.append(Turn(role, as_text("" if content is None else content, f"{column}: content")))
    return tuple(turns)


def last_exchange(value: Any, column: str) -> dict[str, Any]:
    """Returns the user's last turn as `question`, with the `history` before it and the `answer` to it."""
    given = as_list(value, column)
    turns = turns_from(given, column)
    at = max((at for at, turn in enumerate(turns) if turn.role == "user"), default=None)
    if at is None:
        raise InputError(f"'{column}' holds a conversation in which the user says nothing. Add a question.")
    fields: dict[str, Any] = {"question": turns[at].content}
    if history := [turn for turn in turns[:at] if turn.content and turn.role != "tool"]:
        fields["history"] = history
    if turns[-1].role == "assistant" and turns[-1].content:
        fields["answer"] = turns[-1].content
        if isinstance(context := _part(given[-1], "context"), str | list):
            fields["context"] = context
    return fields
