"""Setting an option in ragstage.toml, with every other line and all comments left as they are."""

import copy
import json
import re
import tomllib
from collections.abc import Iterator, Mapping

from ragstage.errors import InputError
from ragstage.formats.config import Config
from ragstage.formats.encoding import decode, encode_like
from ragstage.formats.reading import read_bytes
from ragstage.formats.writing import write_atomically

_STRING = r"""(?:"(?:[^"\\\n]|\\.)*"|'[^'\n]*')"""
_OPENING_COMMENTS = re.compile(r"(?:#.*\n)*")
_RUN_TABLE = re.compile(r"^[ \t]*\[[ \t]*run[ \t]*\].*\n", re.MULTILINE)


def set_run_options(config: Config, options: Mapping[str, str]) -> None:
    original = read_bytes(config.path) if config.path.exists() else b""
    text = decode(original, str(config.path), unicode_only=True)
    for name, value in options.items():
        text = _with_option(text, name, value, str(config.path))
    write_atomically(config.path, encode_like(original, text, str(config.path)))


def _with_option(text: str, name: str, value: str, path: str) -> str:
    """Wherever it is set, at the top or under [run]; else at the top, unless a table there has its name."""
    values = tomllib.loads(text)
    tables = {"": values, "run": values.get("run", {})}
    places = [
        (table, key)
        for table, options in tables.items()
        for key, held in options.items()
        if key.lower().replace("-", "_") == name and not isinstance(held, dict)
    ]
    for table, key in places or [("run" if name in values else "", name)]:
        values = copy.deepcopy(values)
        (values.setdefault(table, {}) if table else values)[key] = value
        edited = next((edit for edit in _edits(text, key, value) if _reads_as(edit, values)), None)
        if edited is None:
            raise InputError(
                f'{path}: cannot be edited safely. Write {name} = "{value}" on a line of its own.'
            )
        text = edited
    return text


def _edits(text: str, key: str, value: str) -> Iterator[str]:
    """Edits that may set the key. What each would mean is for the parser to say."""
    spelled = json.dumps(value, ensure_ascii=False)
    for found in re.finditer(rf"""\b{re.escape(key)}["']?[ \t]*=[ \t]*({_STRING})""", text):
        yield text[: found.start(1)] + spelled + text[found.end(1) :]
    newline = "\r\n" if "\r\n" in text else "\n"
    line = f"{key} = {spelled}{newline}"
    for opening in (_OPENING_COMMENTS.match(text), _RUN_TABLE.search(text)):
        if opening:
            yield text[: opening.end()] + line + text[opening.end() :]
    yield f"{text}{newline}[run]{newline}{line}"


def _reads_as(text: str, values: object) -> bool:
    try:
        return tomllib.loads(text) == values
    except tomllib.TOMLDecodeError:
        return False
