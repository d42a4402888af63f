"""A hash of a user's judge that changes with whatever of theirs it uses, and with nothing else.

Hashing its file would miss the helpers that it imports and the arguments that it was made with, and would
take an edit to a pipeline in the same file for a new judge.
"""

import enum
import functools
import hashlib
import os
import re
import site
import sys
import sysconfig
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date, timedelta
from numbers import Number
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from ragstage.records.base import digest

_LIBRARIES = (
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
    str(Path(__file__).parents[1]),
)
_PLAIN = (type(None), bool, int, float, str, bytes, enum.Enum)
_PROMPT_FILE = re.compile(r"[^\n\0]{1,200}\.(?:md|txt|prompt|j2|jinja|ya?ml|toml)")
_SECRET = re.compile(r"key|token$|secret|password", re.IGNORECASE)
_DEEPEST = 60


def fingerprint(judge: object, *, with_data: bool) -> str:
    """Covers its code and the user's code that it names; `with_data`, also values and prompt files."""
    return digest(_Walk(with_data).describe(judge))


class _Walk:
    def __init__(self, with_data: bool) -> None:
        self._with_data = with_data
        self._seen: dict[int, tuple[int, object]] = {}
        self._depth = 0

    def describe(self, value: Any) -> Any:
        if isinstance(value, (*_PLAIN, os.PathLike)):
            return (ascii(value), _prompt_file(value, Path())) if self._with_data else None
        if id(value) in self._seen:
            return self._seen[id(value)][0] if self._with_data else None
        if self._depth > _DEEPEST:
            return None
        self._seen[id(value)] = len(self._seen), value  # held, so that its id is not used again
        self._depth += 1
        try:
            return self._parts(value)
        finally:
            self._depth -= 1

    def _all(self, values: Iterable[Any]) -> list[Any]:
        described = [self.describe(value) for value in values]
        return described if self._with_data else list(filter(None, described))

    def _parts(self, value: Any) -> Any:
        match value:
            case os._Environ():
                return None
            case dict() | list() | tuple() | deque():
                own_kind = [type(value)] if _is_users(sys.modules.get(type(value).__module__)) else []
                return self._all([*own_kind, *(value.items() if isinstance(value, dict) else value)])
            case set() | frozenset():
                return sorted(self._all(value), key=repr)
            case FunctionType():
                return self._function(value)
            case MethodType():
                return self._all((value.__func__, value.__self__))
            case functools.partial():
                return self._all((value.func, value.args, value.keywords))
            case type():
                own = [vars(base) for base in value.__mro__ if _is_users(sys.modules.get(base.__module__))]
                return value.__qualname__, self._all(_without_bookkeeping(members) for members in own)
            case ModuleType():
                return None
        return self._instance(value)

    def _instance(self, value: Any) -> Any:
        kind = type(value)
        slots = (name for base in kind.__mro__ for name in vars(base).get("__slots__", ()))
        state = {name: getattr(value, name, None) for name in slots if name != "__weakref__"}
        state |= getattr(value, "__dict__", {})
        if _is_users(sys.modules.get(kind.__module__)) or kind.__name__ == "SimpleNamespace":
            return self._all((kind, state))
        # Of a library's object: its settings, such as a model's name, and the user's function that it wraps.
        settings = [
            (name, held)
            for name, held in state.items()
            if isinstance(held, _PLAIN) and not name.startswith("_") and not _SECRET.search(name)
        ]
        inner = [state.get("__wrapped__"), state.get("func")]
        if isinstance(value, staticmethod | classmethod):
            inner.append(value.__func__)
        elif isinstance(value, property):
            inner.append(value.fget)
        elif isinstance(value, re.Pattern):
            inner += [value.pattern, value.flags]
        elif kind.__name__ == "ndarray":
            inner.append(hashlib.sha256(value.tobytes()).digest())
        elif isinstance(value, Number | date | timedelta | range):
            inner.append(repr(value))
        return kind.__qualname__, self._all(settings + inner)

    def _function(self, function: FunctionType) -> Any:
        file = function.__code__.co_filename
        if file.startswith(_LIBRARIES):
            return function.__qualname__, self.describe(getattr(function, "__wrapped__", None))
        codes = _nested(function.__code__)
        names = sorted({name for code in codes for name in code.co_names})
        constants = [held for code in codes for held in code.co_consts if not isinstance(held, CodeType)]
        used = [function.__defaults__, function.__kwdefaults__, *_named(function.__globals__, names, set())]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # a variable that has no value yet
                used.append(cell.cell_contents)
        folder = Path(file).parent
        # A module that is imported inside the function is not among its globals.
        imported = [
            _file_hash(folder / f"{name.replace('.', '/')}.py")
            for name in names
            if name not in function.__globals__ and name != Path(file).stem
        ]
        prompts = [
            _prompt_file(held, start) for held in constants for start in (Path(), folder) if self._with_data
        ]
        return (
            [(code.co_code, code.co_names) for code in codes],
            [sorted(map(ascii, held)) if isinstance(held, frozenset) else ascii(held) for held in constants],
            self._all(used),
            sorted(set(filter(None, imported + prompts))),
        )


def _nested(code: CodeType) -> list[CodeType]:
    return [
        code,
        *(inner for held in code.co_consts if isinstance(held, CodeType) for inner in _nested(held)),
    ]


def _named(namespace: Mapping[str, Any], names: list[str], entered: set[str]) -> list[Any]:
    """What these names stand for here, and in the user's modules that are among them."""
    found = []
    for value in (namespace[name] for name in names if name in namespace and not name.startswith("__")):
        if not isinstance(value, ModuleType):
            found.append(value)
        elif _is_users(value) and value.__name__ not in entered:
            entered.add(value.__name__)
            found += _named(vars(value), names, entered)
    return found


def _without_bookkeeping(members: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in members.items()
        if name == "__doc__" or isinstance(value, FunctionType) or not name.startswith("__")
    }


def _is_users(module: ModuleType | None) -> bool:
    if module is None or module.__name__ == "__main__":
        return True
    file = getattr(module, "__file__", None)
    return not file.startswith(_LIBRARIES) if file else hasattr(module, "__path__")


def _prompt_file(value: object, start: Path) -> str | None:
    if isinstance(value, str | os.PathLike) and _PROMPT_FILE.fullmatch(str(value)):
        return _file_hash(start / value)
    return None


def _file_hash(path: Path) -> str | None:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError:
        return None
