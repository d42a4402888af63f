"""Reads the rows of a table: `read_rows` from a file of any format, and `rows_from` also from Python."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ragstage.errors import InputError
from ragstage.formats.encoding import as_utf8, decode
from ragstage.formats.reading import open_bytes, suffix_of
from ragstage.formats.rows import Row, column_key
from ragstage.formats.tables.delimited import delimited_rows
from ragstage.formats.tables.json_files import Placed, json_lines, json_values
from ragstage.formats.values import is_missing, kind_of

__all__ = ["Row", "column_key", "is_listing", "read_rows", "rows_from"]

JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_MARKS_OF_A_ROW = ("question", "query", "input", "userinput", "answer", "text")
_PANDAS_ROW_NUMBER = "Unnamed: 0"
_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_rows(path: str | os.PathLike[str], expected: Iterable[str] = ()) -> Iterator[Row]:
    """Reads JSON Lines, JSON, CSV, TSV, Excel, Parquet or YAML, gzipped or not.

    `expected` are column names, in any spelling. They find the header under a title, the right sheet of a
    workbook ("book.xlsx#Sheet" names one), and the list inside a JSON or YAML document.
    """
    keys = frozenset(map(column_key, expected))
    name, sheet = _split_sheet(str(path))
    suffix = suffix_of(name)
    with open_bytes(name) as file:
        start = file.peek()[:64]
        if start.startswith(_WORKBOOK_MAGIC):
            from ragstage.formats.tables.excel import excel_rows

            yield from excel_rows(file.read(), name, keys, sheet)
        elif start.startswith(b"PAR1") or (start and suffix == ".parquet"):
            from ragstage.formats.tables.parquet import parquet_rows

            yield from parquet_rows(file.read(), name)
        elif suffix in (".yaml", ".yml"):
            from ragstage.formats.tables.yaml_files import yaml_values

            yield from _records(yaml_values(decode(file.read(), name), name), name, keys)
        elif suffix == ".json":
            yield from _records(json_values(decode(file.read(), name), name), name, keys)
        elif suffix in JSON_LINES_SUFFIXES or (suffix != ".csv" and start.lstrip().startswith((b"{", b"["))):
            yield from _records(json_lines(as_utf8(file, name), name), name, keys)
        else:
            yield from delimited_rows(
                decode(file.read(), name), name, keys, "\t" if suffix == ".tsv" else ","
            )


def rows_from(source: Any, name: str, expected: Iterable[str] = ()) -> Iterator[Row]:
    """Reads the rows of a path, a pandas or polars data frame, a dict of columns, or an iterable of dicts."""
    if isinstance(source, str | os.PathLike):
        return read_rows(source, expected)
    if hasattr(source, "collect"):
        source = source.collect()
    if hasattr(source, "iter_rows") or hasattr(source, "iterrows"):
        return (Row(row, f"{name}, row {n}", flat=True) for n, row in enumerate(_frame_rows(source), 1))
    if isinstance(source, Mapping):
        return _records(iter([(source, name)]), name, frozenset(map(column_key, expected)))
    if not isinstance(source, Iterable):
        raise InputError(f"{name}: expected a path, a list or a data frame, not {kind_of(source)}.")
    return (_row(value, f"{name}, item {number}") for number, value in enumerate(source, 1))


def is_listing(source: Any) -> bool:
    """Whether the source is an iterable of items, and not a path, a data frame or a dict of columns."""
    is_frame = any(hasattr(source, method) for method in ("collect", "iter_rows", "iterrows"))
    return isinstance(source, Iterable) and not isinstance(source, str | Mapping) and not is_frame


def _split_sheet(name: str) -> tuple[str, str | None]:
    book, _, sheet = name.rpartition("#")
    return (book, sheet) if suffix_of(book) in WORKBOOK_SUFFIXES and not Path(name).exists() else (name, None)


def _frame_rows(frame: Any) -> Iterable[dict[str, Any]]:
    if hasattr(frame, "iter_rows"):
        rows = frame.iter_rows(named=True)
    else:
        rows = frame.reset_index(drop=frame.index.name in (None, *frame.columns)).to_dict("records")
    return (
        {key: None if is_missing(value) else value for key, value in row.items() if key != _PANDAS_ROW_NUMBER}
        for row in rows
    )


def _row(value: Any, place: str) -> Row:
    if type(value) is dict:
        return Row(value, place)
    if isinstance(value, Mapping):
        return Row(dict(value), place)
    if hasattr(value, "model_dump"):  # the samples and goldens of other tools
        return Row(value.model_dump(exclude_none=True), place)
    raise InputError(f"{place}: expected an object with named fields, not {kind_of(value)}.")


def _records(values: Iterator[Placed], name: str, expected: Collection[str]) -> Iterator[Row]:
    first = list(islice(values, 2))
    if len(first) == 1 and isinstance(document := first[0][0], Mapping):
        first = _unwrapped(document, name, expected) or first
    for value, place in chain(first, values):
        yield _row(value, place)


def _unwrapped(document: Mapping[str, Any], name: str, expected: Collection[str]) -> list[Placed] | None:
    """Returns the rows inside a file's only object, or None if that object is itself a row."""

    def fit(value: Any) -> int:
        return sum(column_key(key) in expected for key in value) if isinstance(value, Mapping) else 0

    def numbered(rows: Iterable[Any], word: str) -> list[Placed]:
        return [(row, f"{name}, {word} {number}") for number, row in enumerate(rows, 1)]

    def holds_objects(part: Any) -> bool:
        return isinstance(part, list) and bool(part) and isinstance(part[0], dict)

    parts = list(document.values())
    # Under this name Haystack lists texts, and people whole cases.
    expected = set(expected) - {
        column_key(key) for key in document if holds_objects(document[key])
    }.intersection({"questions"})
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return numbered(_zipped(document["columns"], document["data"], name), "row")
    if fit(document):
        if all(isinstance(part, list) for part in parts) and not all(map(holds_objects, parts)):
            return numbered(_zipped(document, _transposed(parts, name), name), "row")
        if all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):  # pandas
            return numbered(
                ({key: part[index] for key, part in document.items()} for index in parts[0]), "row"
            )
    elif parts and all(map(fit, parts)):
        return [({"id": key, **row}, f"{name}, '{key}'") for key, row in document.items()]
    if any(isinstance(part, str) and column_key(key) in _MARKS_OF_A_ROW for key, part in document.items()):
        return None
    lists = {
        key: fit(part[0])
        for key, part in document.items()
        if holds_objects(part) and column_key(key) not in expected
    }
    best = max(lists, key=lambda key: (lists[key], "id" not in document[key][0]), default=None)
    if best is not None and lists[best] > 0 and lists[best] >= fit(document) - ("id" in document):
        return numbered(document[best], f"'{best}' item")
    return None


def _transposed(columns: list[list[Any]], name: str) -> Iterable[Any]:
    if len(set(map(len, columns))) > 1:
        raise InputError(f"{name}: its columns differ in length. Give every row a value in each, or null.")
    return map(list, zip(*columns, strict=True))


def _zipped(names: Collection[Any], rows: Iterable[Any], name: str) -> Iterator[dict[str, Any]]:
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list) or len(row) != len(names):
            raise InputError(f"{name}, row {number}: expected a list with one value for each column.")
        yield dict(zip(map(str, names), row, strict=True))
