"""The parameters of a pipeline, as they are typed after --set and --vary."""

import json
import tomllib
from collections.abc import Mapping
from contextlib import suppress

Params = dict[str, object]
OWN_PARAMS = ("k", "candidates")
"""The parameters that are also options of a run, and so need no build function."""

_PYTHON_WORDS = {"True": True, "False": False, "None": None}


def read_value(text: str) -> object:
    """A TOML value, or else the text itself. As text, Python's False would be true, so it is read too."""
    text = text.strip()
    with suppress(ValueError, TypeError, RecursionError):
        (value,) = tomllib.loads(f"value = {text}").values()
        json.dumps(value, allow_nan=False)  # a date, or a word such as inf, stays text
        return value
    return _PYTHON_WORDS.get(text, text)


def spell_value(value: object) -> str:
    """The text that `read_value` reads as this value."""
    if value is None or (isinstance(value, str) and value and read_value(value) == value):
        return str(value)
    return _as_toml(value)


def spell_params(params: Mapping[str, object]) -> list[str]:
    return [f"{name}={spell_value(value)}" for name, value in params.items()]


def _as_toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_as_toml(name)} = {_as_toml(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_as_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)
