"""A model's own options, such as its reasoning effort, which the user adds to every request."""

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ragstage.errors import InputError
from ragstage.redaction import is_secret_name

_CAPS = ("max_tokens", "max_completion_tokens")
_RESERVED = ("model", "messages", "system", "stream", "n")


class ModelOptions:
    def __init__(self, given: Mapping[str, Any]) -> None:
        self.values: dict[str, Any] = {}
        """As they stand in a request. A dot in a name nests."""
        for name, text in sorted(given.items()):
            path = name.split(".")
            if path[0] in _RESERVED:
                raise InputError(f"--judge-option cannot set '{path[0]}', which ragstage sets itself.")
            if is_secret_name(name) and not name.endswith("tokens"):
                raise InputError(
                    f"--judge-option {name} looks like a secret, and would be stored. Use --key-variable."
                )
            value = _value(text)
            for part in reversed(path):
                value = {part: value}
            self.values = _merged(self.values, value)
        caps = [self.values[name] for name in _CAPS if name in self.values]
        if len(caps) > 1 or not all(type(cap) is int and cap > 0 for cap in caps):
            raise InputError(f"--judge-option takes one of {' and '.join(_CAPS)}, as a whole number above 0.")
        self.max_tokens: int | None = caps[0] if caps else None

    def added_to(self, body: dict[str, Any]) -> dict[str, Any]:
        """Returns the request with the options, and without those set to null. It has its cap already."""
        merged = _merged(body, {name: value for name, value in self.values.items() if name not in _CAPS})
        return {name: value for name, value in merged.items() if value is not None}

    def named_in(self, error_text: str) -> str | None:
        """Returns the option that a server's error is about, if any."""
        names = (name for name, value in self.values.items() if name not in _CAPS and value is not None)
        return next(
            (name for name in names if re.search(rf"\b{re.escape(name.lower())}\b", error_text)), None
        )


def _value(text: Any) -> Any:
    """Reads JSON, or the Python literal that a value from ragstage.toml has become. The rest is text."""
    for read in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError):
            return json.loads(json.dumps(read(text), allow_nan=False))
    return text


def _merged(base: Any, added: Any) -> Any:
    if isinstance(base, dict) and isinstance(added, dict):
        return base | {name: _merged(base.get(name), value) for name, value in added.items()}
    return added
