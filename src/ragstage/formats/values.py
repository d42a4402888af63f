"""Converts a value, as people write it, to the type that a field needs. Errors name the field."""

import ast
import json
import math
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date, time
from decimal import Decimal
from pathlib import PurePath
from typing import Any, TypeVar
from uuid import UUID

import msgspec

from ragstage.errors import InputError
from ragstage.formats.limits import MAX_DEPTH, TOO_DEEP

T = TypeVar("T")

_YES = frozenset({"true", "yes", "y", "t", "1", "1.0", "x", "on"})
_NO = frozenset({"false", "no", "n", "f", "0", "0.0", "off"})
_PLAIN = frozenset({int, bool, type(None)})

_STRING = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
# NumPy prints an array with no commas, and Python would read its strings as one.
_STRING_LIST = re.compile(rf"\[\s*(?:{_STRING}[\s,]*)*+\]", re.DOTALL)
_NOTHING = frozenset({"", "-", "--", "\u2013", "\u2014", "n/a", "n.a", "na", "#n/a", "none", "null", "nil"})
_GROUPED = re.compile(r"(-?[1-9]\d{0,2}([,.' \u2019])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?")
_NUMBER_LIST = re.compile(r"\[[\s\d]+\]")
_STARTS_AS_LITERAL = re.compile(r"""\[\s*(?:["'{]|[\w.]+\()|\{\s*["']""")


@contextmanager
def errors_at(place: str) -> Iterator[None]:
    """Puts `place` in front of the message of an `InputError` that the block raises, unless it is there."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {str(error).removeprefix(f'{place}: ')}") from None


def each_item(convert: Callable[[Any], T], items: Iterable[Any], field: str) -> list[T]:
    """Converts the items of a list. An error names the field and the item."""
    done: list[T] = []
    try:
        for item in items:
            done.append(convert(item))  # noqa: PERF401 - the count so far names the bad item
    except InputError as error:
        raise InputError(f"'{field}' item {len(done) + 1}: {error}") from None
    return done


def kind_of(value: Any) -> str:
    """Describes a value for an error message."""
    if value is None:
        return "null"
    if isinstance(value, str | int | float):
        shown = repr(value)
        return shown if len(shown) <= 40 else f"{shown[:36]}..."
    if isinstance(value, Mapping):
        return "an object"
    return "a list" if isinstance(value, list | tuple) else f"a value of type {type(value).__name__}"


def wrong_value(field: str, wanted: str, value: Any) -> InputError:
    return InputError(f"'{field}' must be {wanted}, not {kind_of(value)}.")


def is_missing(value: Any) -> bool:
    """Whether the value is None, NaN, or pandas' NA or NaT."""
    return (
        value is None
        or (isinstance(value, float) and math.isnan(value))
        or type(value).__name__ in ("NAType", "NaTType")
    )


def says_nothing(value: Any) -> bool:
    """Whether the value is what people type for an empty cell, such as N/A, a dash or "none"."""
    return isinstance(value, str) and len(value) < 20 and value.strip().strip("().").lower() in _NOTHING


def says_no(value: Any) -> bool:
    return says_nothing(value) or (isinstance(value, str) and value.strip().lower() in _NO)


def native(value: Any) -> Any:
    """A NumPy array or number as Python's own list or number."""
    return value.tolist() if hasattr(value, "tolist") else value


def well_formed(text: str) -> str:
    """Replaces lone surrogates, which cannot be stored. JavaScript and PDF extractors produce them."""
    if not text.isascii():
        try:
            text.encode("utf-32")
        except UnicodeEncodeError:
            return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def as_fields(record: object) -> Any:
    """Returns a record as the dicts and lists that reading its JSON would give."""
    return msgspec.json.decode(msgspec.json.encode(record))


def as_text(value: Any, field: str) -> str:
    """Converts to text. 7 and 7.0 both give "7", since pandas turns a column with gaps into floats."""
    if isinstance(value, str):
        return well_formed(str(value))
    value = native(value)
    if isinstance(value, bool):
        return str(value).lower()
    if type(value) is float and value.is_integer():
        return str(int(value))
    if isinstance(value, int | float | Decimal | UUID | PurePath | date | time):
        return str(value)
    raise wrong_value(field, "text", value)


def optional_text(value: Any, field: str) -> str | None:
    return None if value is None or is_missing(value) else as_text(value, field)


def as_number(value: Any, field: str, *, whole: bool = False) -> float | None:
    """Converts to a number. A missing or infinite value gives None, since JSON cannot hold it.

    `whole` says that the field is a count, so that 1,500 and 1.500 can only be 1500.
    """
    if is_missing(value) or says_nothing(value):
        return None
    text = _without_separators(value, field, whole) if isinstance(value, str) else value
    try:
        number = float(text)
    except (TypeError, ValueError, OverflowError):
        raise wrong_value(field, "a number, such as 0.5", value) from None
    return number if math.isfinite(number) else None


def _without_separators(text: str, field: str, whole: bool) -> str:
    """Reads 1,5 as 1.5, and 1,234.5 or 1 234,5 as 1234.5."""
    text = unicodedata.normalize("NFKC", text).strip()
    if not (grouped := _GROUPED.fullmatch(text)):
        return text.replace(",", ".")
    digits, separator, decimals = grouped.groups()
    if not whole and decimals is None and separator in ",." and digits.count(separator) == 1:
        if separator == ".":
            return text
        raise InputError(
            f"'{field}' must be a number, and the comma in '{text}' could mark thousands or decimals. "
            f"Write {text.replace(',', '')} or {text.replace(',', '.')}."
        )
    return f"{digits.replace(separator, '')}.{decimals or 0}"


def as_offset(value: Any, field: str) -> int | None:
    number = as_number(value, field, whole=True)
    if number is not None and not (0 <= number < 2**53 and number.is_integer()):
        raise wrong_value(field, "a whole number from 0 up", value)
    return None if number is None else int(number)


def as_flag(value: Any, field: str) -> bool:
    word = str(value).strip().lower()
    if word not in _YES and word not in _NO:
        raise wrong_value(field, "true or false (or yes or no)", value)
    return word in _YES


def parse_literal(text: str, field: str) -> Any:
    """Parses a cell that holds a JSON or Python list or object. Any other text is returned unchanged."""
    cell = text.strip()
    if not cell.startswith(("[", "{")):
        return text
    try:
        return json.loads(cell, strict=False, parse_float=None if '"' in cell else _keeping_trailing_zero)
    except (ValueError, RecursionError):
        pass
    if _NUMBER_LIST.fullmatch(cell):
        return cell[1:-1].split()
    try:
        with warnings.catch_warnings(action="ignore"):  # about a stray backslash
            if _STRING_LIST.fullmatch(cell):
                return [ast.literal_eval(string) for string in re.findall(_STRING, cell, re.DOTALL)]
            return ast.literal_eval(cell)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if _STARTS_AS_LITERAL.match(cell):
            raise InputError(
                f"'{field}' starts like a list or an object but cannot be read as one: {kind_of(cell)} "
                'It may be cut short. Write it as JSON, such as ["first", "second"].'
            ) from None
    return text


def _keeping_trailing_zero(number: str) -> float | Decimal:
    """Parses a number without turning section or version 1.10 into 1.1."""
    return Decimal(number) if number.endswith("0") and not float(number).is_integer() else float(number)


def as_list(value: Any, field: str, separators: re.Pattern[str] | None = None) -> list[Any]:
    """Converts a list, a list written as text, or one item to a list. Plain text is split at `separators`."""
    if type(value) is list:
        return value
    if isinstance(value, str):
        value = parse_literal(value, field)
    if isinstance(value, str):
        if separators is None:
            return [value] if value.strip() else []
        if value.startswith("[") and value.find("]") == len(value) - 1:
            value = value[1:-1]
        return [part.strip() for part in separators.split(value) if part.strip()]
    value = native(value)
    is_record = isinstance(value, Mapping | bytes) or hasattr(value, "model_dump")
    return list(value) if isinstance(value, Iterable) and not is_record else [value]


def as_mapping(value: Any, field: str) -> Mapping[str, Any]:
    found = parse_literal(value, field) if isinstance(value, str) else value
    if not isinstance(found, Mapping):
        raise wrong_value(field, 'an object, such as {"name": "value"}', value)
    return found


def json_safe(value: Any, field: str, depth: int = 0) -> Any:
    """Returns a copy that JSON can hold. A value with no JSON form becomes text."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, str):
        return well_formed(str(value))
    if depth >= MAX_DEPTH:
        raise InputError(f"'{field}' {TOO_DEEP}.")
    if isinstance(value, dict | Mapping):
        return {well_formed(str(key)): json_safe(item, field, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_safe(item, field, depth + 1) for item in value]
    if isinstance(value, set | frozenset):
        return json_safe(sorted(value, key=str), field, depth)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if hasattr(value, "tolist"):
        return json_safe(value.tolist(), field, depth + 1)
    return None if is_missing(value) else well_formed(str(value))
