"""Attribute values as instrumentors write them: hidden, as JSON in a string, or as a flattened list."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

REDACTED = "__REDACTED__"
DEEPEST = 16
_ITEM = re.compile(r"(\d{1,6})\.(.+)")


def shown_text(value: Any) -> str | None:
    return value if isinstance(value, str) and value.strip() and value != REDACTED else None


def parsed(value: Any) -> Any:
    """Decodes a string that holds JSON. Lists and objects may also come as structured values."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{", '"')):
        try:
            return msgspec.json.decode(value)
        except (ValueError, RecursionError):
            return value
    return value


def flat_items(attributes: Mapping[str, Any], prefix: str) -> dict[int, dict[str, Any]]:
    """A list that was flattened to `prefix.<i>.field`, in the order of its numbers."""
    items: dict[int, dict[str, Any]] = defaultdict(dict)
    for key, value in attributes.items():
        if key.startswith(prefix) and (found := _ITEM.fullmatch(key, len(prefix))):
            items[int(found[1])][found[2].removeprefix("document.").removeprefix("message.")] = value
    return dict(sorted(items.items()))


def first(attributes: Mapping[str, Any], *keys: str) -> Any:
    """The value under the first of the keys that has one, since each instrumentor has its own."""
    return next((attributes[key] for key in keys if attributes.get(key) is not None), None)


def nested(value: Any) -> Iterator[tuple[str, Any]]:
    """Everything inside a value, the outermost first, each with its key or that of the list that holds it."""
    level: list[tuple[str, Any]] = [("", value)]
    for _ in range(DEEPEST):
        yield from level
        level = [
            pair
            for key, item in level
            if isinstance(item, list | Mapping)
            for pair in (item.items() if isinstance(item, Mapping) else ((key, one) for one in item))
        ]
