"""Reads JSON and JSON Lines, also with NaN, and with comments or a Markdown fence between records."""

import io
import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from ragstage.errors import InputError
from ragstage.formats.encoding import decode
from ragstage.formats.limits import MAX_RECORD_BYTES, TOO_DEEP, too_large_record
from ragstage.formats.values import well_formed

Placed = tuple[Any, str]
"""A value, and where it starts."""

_LENIENT = json.JSONDecoder(strict=False)  # takes NaN, which Python writes for a missing value
_BETWEEN_VALUES = re.compile(r"(?:[\s,\ufeff]+|(?://|#|```)[^\n]*)*+")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def json_lines(file: io.BufferedReader, name: str) -> Iterator[Placed]:
    """Streams lines of plain UTF-8 objects. From the first other line on, `json_values` takes over."""
    read_object = msgspec.json.Decoder(dict[str, Any]).decode
    number = 0
    while line := file.readline(MAX_RECORD_BYTES + 1):
        number += 1
        if line.isspace():
            continue
        place = f"{name}, line {number}"
        if len(line) > MAX_RECORD_BYTES and line.startswith(b"{"):
            raise too_large_record(place)
        try:
            value = read_object(line)
        except (ValueError, RecursionError):
            yield from json_values(decode(line + file.read(), name, number), name, number)
            return
        yield value, place


def json_values(text: str, name: str, number: int = 1) -> Iterator[Placed]:
    """Yields each value, however it is spread over lines. An outer list yields its items."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    counted = position = 0
    in_list = False
    while (position := _skip_filler(text, position)) < len(text):
        if text[position] == ("]" if in_list else "["):
            in_list = not in_list
            position += 1
            continue
        number += text.count("\n", counted, position)
        counted = position
        value, position = _next_value(text, position, name, number)
        if position - counted > MAX_RECORD_BYTES and (in_list or _skip_filler(text, position) < len(text)):
            raise too_large_record(f"{name}, line {number}")
        yield value, f"{name}, line {number}"
    if in_list:
        raise InputError(f"{name}: ends before its list does. The file is cut short; export it again.")


def _skip_filler(text: str, position: int) -> int:
    filler = _BETWEEN_VALUES.match(text, position)
    return filler.end() if filler else position


def _next_value(text: str, start: int, name: str, number: int) -> tuple[Any, int]:
    try:
        value, end = _LENIENT.raw_decode(text, start)
        if _ESCAPED_SURROGATE.search(text, start, end):
            value = json.loads(well_formed(json.dumps(value, ensure_ascii=False)))
    except json.JSONDecodeError as error:
        raise InputError(f"{name}, {_describe(error, text, start, number)}") from None
    except RecursionError:
        raise InputError(f"{name}, line {number}: the record {TOO_DEEP}.") from None
    except ValueError:
        raise InputError(f"{name}, line {number}: holds a number that is too long. Quote it.") from None
    return value, end


def _describe(error: json.JSONDecodeError, text: str, start: int, number: int) -> str:
    line_end = text.find("\n", start)
    if 0 <= line_end < error.pos and text.startswith("{", line_end + 1):
        # In JSON Lines, the parser notices an open quote or bracket only on a later line.
        return f"line {number}: not valid JSON: a quote or a bracket is not closed on this line."
    number += text.count("\n", start, error.pos)
    problem = error.msg.removesuffix(" at").removesuffix(" starting")
    found = text[error.pos : error.pos + 20].partition("\n")[0]
    where = f"at column {error.colno}, near '{found}'" if found else "at the end of the line"
    return f"line {number}: not valid JSON: {problem[0].lower()}{problem[1:]} {where}."
