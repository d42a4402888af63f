"""Options: the fields of a settings record that a user can set.

A field becomes an option when its type is annotated with `Option`. Commands, ragstage.toml and the Python
functions all read that one declaration, so a value means the same, and fails the same, wherever it is given.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, NamedTuple, TypeVar, get_args, get_origin

import msgspec
from msgspec.structs import fields

from ragstage.errors import InputError
from ragstage.records.base import Record
from ragstage.records.params import Params, read_value

Settings = TypeVar("Settings", bound=Record)
Names = tuple[str, ...]
Pairs = dict[str, str]
Price = tuple[float, float]

_LARGEST_NUMBER = 1e9
"""Takes the place of infinity, which JSON cannot hold."""
_EXPECTED: dict[object, str] = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text",
    Path: "a path",
    Names: "a name or a list of names",
    Pairs: "pairs such as NAME=VALUE",
    Params: "pairs such as NAME=VALUE",
    Price: "two numbers (such as 0.4,1.6)",
}


class Option(NamedTuple):
    help: str
    metavar: str | None = None
    flags: str = ""
    """On the command line, with spaces between them: --NAME unless given."""
    name: str = ""
    """In Python and ragstage.toml: the field's name unless given."""
    least: float | None = None
    above: float | None = None
    envvar: str | None = None
    shared: bool = False
    """Whether a value at the top of ragstage.toml holds for every command that has the option."""
    kind: Any = None
    default: Any = None
    """`options_of` takes these two from the field."""

    def __repr__(self) -> str:
        return repr(self.help)  # as help() shows it in a record's signature

    @property
    def repeatable(self) -> bool:
        return self.kind in (Names, Pairs, Params)

    @property
    def limit(self) -> str:
        if self.least is not None:
            return f"at least {self.least:g}"
        return "" if self.above is None else f"more than {self.above:g}"

    def parse(self, value: object, place: str = "") -> Any:
        """The plain Python value that `value` stands for. It may be text, a NumPy value or a path."""
        try:
            plain = msgspec.to_builtins(value, enc_hook=_builtin)
            msgspec.json.encode(plain)  # text that is not valid Unicode could not be stored
            return self._converted(plain)
        except (TypeError, ValueError, msgspec.ValidationError):
            flag = self.flags.split()[0]
            renamed = "" if self.name.replace("_", "-") in flag else f" ({flag})"
            expected = " of ".join(filter(None, (_EXPECTED[self.kind], self.limit)))
            shown = ",".join(map(str, value)) if isinstance(value, list | tuple) else value
            raise InputError(f"{place}{self.name}{renamed} must be {expected}, not '{shown}'.") from None

    def _converted(self, value: Any) -> Any:
        if self.kind is Path:
            return Path(value)
        if isinstance(value, str) and (self.repeatable or self.kind == Price):
            value = [value] if self.repeatable else value.split(",")
        if self.kind == Price:
            return msgspec.convert([self._number(part) for part in value], Price)
        if self.kind == Params and not isinstance(value, dict):
            value = {name: read_value(text) for name, text in (_pair(one, str.partition) for one in value)}
        if self.kind == Pairs:
            # A path may hold "=" as a metric's name may, but stands on the other side.
            split = str.partition if self.flags in ("--map", "--judge-option") else str.rpartition
            items = value.items() if isinstance(value, dict) else (_pair(one, split) for one in value)
            value = {name: item if isinstance(item, str) else repr(item) for name, item in items}
        value = self._number(value) if self.kind in (int, float) else value
        return msgspec.convert(value, self.kind, strict=False)

    def _number(self, value: Any) -> float:
        number = float(value)
        in_range = number >= (self.least or 0) and (self.above is None or number > self.above)
        if isinstance(value, bool) or not in_range:
            raise ValueError(value)
        return number if self.kind is int else min(number, _LARGEST_NUMBER)


@cache
def _fields_of(record: type[Record]) -> dict[str, Option]:
    found, defaults = {}, record()
    for field in fields(record):
        if get_origin(field.type) is Annotated:
            kind, option = get_args(field.type)
            name = option.name or field.name
            found[field.name] = option._replace(
                name=name,
                flags=option.flags or f"--{name.replace('_', '-')}",
                kind=get_args(kind)[0] if isinstance(kind, UnionType) else kind,
                default=getattr(defaults, field.name),
            )
    return found


def options_of(*records: type[Record]) -> dict[str, Option]:
    """The options that these records declare, by name."""
    return {option.name: option for record in records for option in _fields_of(record).values()}


def option_values(settings: Record) -> dict[str, Any]:
    """The options that `settings` sets to something other than their default, by name."""
    values = ((option, getattr(settings, field)) for field, option in _fields_of(type(settings)).items())
    return {
        option.name: parsed
        for option, value in values
        if value is not None and (parsed := option.parse(value)) != option.default
    }


def settings_from(record: type[Settings], values: Mapping[str, object], **others: object) -> Settings:
    """A checked record, from options by name. An option that is absent or None has its default."""
    given = {
        field: option.parse(values[option.name])
        for field, option in _fields_of(record).items()
        if values.get(option.name) is not None
    }
    return record(**given | others)


def _pair(
    text: object, split: Callable[[str, str], tuple[str, str, str]] = str.rpartition
) -> tuple[str, str]:
    name, _, value = split(str(text), "=")
    if not (name and value):
        raise ValueError(text)
    return name.strip(), value.strip()


def _builtin(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str):
        return str(value)
    return list(value) if isinstance(value, Iterable) else float(value)
