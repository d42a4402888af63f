"""Reads evidence labels, and converts other tools' gold contexts and ids to labels."""

import re
from collections.abc import Mapping
from typing import Any

from ragstage.errors import InputError, did_you_mean
from ragstage.formats.limits import MAX_DEPTH, TOO_DEEP
from ragstage.formats.rows import column_key
from ragstage.formats.values import (
    as_list,
    as_number,
    as_offset,
    is_missing,
    kind_of,
    optional_text,
    parse_literal,
    says_nothing,
)
from ragstage.records.case import Evidence
from ragstage.records.trace import Chunk

_OWN_FIELDS = Evidence.__struct_fields__
_FIELDS = {column_key(name): name for name in _OWN_FIELDS}
_OTHER_SPELLINGS = {"quote": "text", "id": "chunk_id", "documentid": "doc_id", "source": "doc_id"}
_HOP_MARKER = re.compile(r"\s*<\d+-hop>\s*")
_BULLET = re.compile(r"^(?:[-*\u2022]|\d{1,2}[.)])\s+")
_QUOTED = re.compile(r'["\u201c]([^"\u201c\u201d]+)["\u201d][,;]?')
_FORMS = "a quote, or an object with 'text', 'passage', 'chunk_id', 'doc_id' or 'any'"


def evidence_from(value: Any, field: str = "evidence", depth: int = 0) -> tuple[Evidence, ...]:
    items: list[Evidence] = []
    given = as_list(value, field)
    if depth >= MAX_DEPTH // 2:  # each 'any' is an object and a list
        raise InputError(f"'{field}' {TOO_DEEP}.")
    try:
        for item in given:
            items.append(_item(item, depth))  # noqa: PERF401 - the count so far names the bad item
    except InputError as error:
        if str(error).endswith(f"{TOO_DEEP}.") and depth:
            raise
        raise InputError(f"'{field}' item {len(items) + 1}: {error}") from None
    return tuple(dict.fromkeys(items))  # an item listed twice is still one fact


def quotes_in_cell(cell: str, column: str) -> Any:
    """Reads a sheet's cell, in which each line is a quote, perhaps with a bullet or in quotation marks."""
    if not isinstance(spelled := parse_literal(cell, column), str):
        return spelled
    lines = [line.strip() for line in cell.splitlines() if not says_nothing(line)]
    lines = [_BULLET.sub("", line) for line in lines] if len(lines) > 1 else lines
    return [quoted[1] if (quoted := _QUOTED.fullmatch(line)) else line for line in lines]


def gold_evidence(chunk: Chunk) -> Evidence | None:
    """Converts another tool's gold chunk to a label. A blank chunk gives None."""
    text = chunk.text or ""
    if marker := _HOP_MARKER.match(text):
        text = text[marker.end() :]
    if text.startswith("file://"):
        raise InputError(f"{kind_of(text)} names a file. Put in its text, or pass --map passages=none.")
    if not says_nothing(text) and text.strip():
        return Evidence(passage=text, chunk_id=chunk.id, doc_id=chunk.doc_id)
    if chunk.id:
        return Evidence(chunk_id=chunk.id)
    return Evidence(doc_id=chunk.doc_id) if chunk.doc_id else None


def _item(value: Any, depth: int) -> Evidence:
    if isinstance(value, Evidence):
        return value
    if isinstance(value, str):
        value = {"text": value}
    if not isinstance(value, dict | Mapping):
        hint = f' For a chunk id, write {{"chunk_id": {value}}}.' if type(value) is int else ""
        raise InputError(f"expected {_FORMS}, not {kind_of(value)}.{hint}")
    get = (value if all(key in _OWN_FIELDS for key in value) else _with_own_names(value)).get
    start, end, grade, alternatives = get("start"), get("end"), get("grade"), get("any")
    item = Evidence(
        text=optional_text(get("text"), "text"),
        passage=optional_text(get("passage"), "passage"),
        chunk_id=optional_text(get("chunk_id"), "chunk_id") or None,
        doc_id=optional_text(get("doc_id"), "doc_id") or None,
        start=None if start is None else as_offset(start, "start"),
        end=None if end is None else as_offset(end, "end"),
        any=() if alternatives is None else evidence_from(alternatives, "any", depth + 1),
        grade=1 if grade is None else _grade(grade),
        by_machine=get("by_machine") is True,
    )
    if problem := _problem(item):
        raise InputError(problem)
    return item


def _with_own_names(value: Mapping[str, Any]) -> dict[str, Any]:
    """Renames aliases and drops unrelated fields, such as a page number. A misspelt field is an error."""
    fields: dict[str, Any] = {}
    for name, item in value.items():
        key = column_key(name)
        if is_missing(item):
            continue
        if key in _FIELDS:
            fields[_FIELDS[key]] = item
        elif key in _OTHER_SPELLINGS:
            fields.setdefault(_OTHER_SPELLINGS[key], item)
        elif hint := did_you_mean(str(name), set(_OWN_FIELDS) - set(value)):
            raise InputError(f"'{name}' is not a field of evidence.{hint}")
    return fields


def _grade(value: Any) -> float:
    grade = as_number(value, "grade")
    if grade is None:
        return 1
    if grade < 0:
        raise InputError(f"'grade' cannot be negative, as {kind_of(value)} is.")
    return int(grade) if grade.is_integer() else grade


def _problem(item: Evidence) -> str | None:
    words = item.passage if item.text is None else item.text
    if item.text is not None and item.passage is not None:
        return "has both 'text' and 'passage'. Keep one, or list them under 'any'."
    if item.any and (words is not None or item.chunk_id or item.start is not None):
        return "has 'any' beside another form. Move that one into the list."
    if words is not None:
        return None if words.strip() else "is blank. Give the words, or leave the item out."
    if item.start is None and item.end is None:
        return None if item.any or item.chunk_id or item.doc_id else f"is empty. Give {_FORMS}."
    if item.start is None or item.end is None or item.doc_id is None:
        return "a span needs 'doc_id', 'start' and 'end'."
    return None if item.start < item.end else f"'end' ({item.end}) must lie after 'start' ({item.start})."
