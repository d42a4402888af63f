"""Opens qrels or a run: a file of any format, a dict or a data frame."""

import io
import json
import os
import re
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from ragstage.errors import InputError
from ragstage.formats.encoding import as_utf8, decode
from ragstage.formats.limits import MAX_RECORD_BYTES, MEGABYTE, TOO_DEEP, too_large_record
from ragstage.formats.reading import open_bytes
from ragstage.formats.trec.blocks import data_lines
from ragstage.formats.trec.lines import read_trec
from ragstage.formats.trec.listings import QRELS, FileKind, Listing, Progress, is_rank
from ragstage.formats.values import as_text, is_missing, kind_of
from ragstage.records.frames import DataFrame

Documents = Mapping[str, float] | Collection[str]
Source = str | os.PathLike[str] | Mapping[str, Documents] | DataFrame
"""A path, `{query: {document: number}}`, `{query: [document, ...]}`, or a pandas or polars data frame."""

BLOCK_BYTES = 8 * MEGABYTE
_PART_ROWS = 250_000
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+")
_NESTED_JSON = re.compile(rb'\s*\{\s*(?:\}|"(?:[^"\\]|\\.)*"\s*:\s*[\[{])')


def is_frame(source: object) -> bool:
    return hasattr(source, "collect") or hasattr(source, "columns")


def open_listing(source: Source, kind: FileKind, name: str, progress: Progress | None = None) -> Listing:
    """Opens qrels or a run. Messages call a source that is not a file `name`."""
    if isinstance(source, str | os.PathLike):
        return _from_file(os.fspath(source), kind, progress)
    if isinstance(source, Mapping):
        return _from_nested(source.items(), kind, name)
    if is_frame(source):
        return _from_frame(source.collect() if isinstance(source, pl.LazyFrame) else source, kind, name)
    raise InputError(
        f"{name}: expected a path, {{query: {{document: {kind.number}}}}} or a data frame, "
        f"not {kind_of(source)}."
    )


def _from_file(path: str, kind: FileKind, progress: Progress | None) -> Listing:
    blocks = _blocks(path, progress)
    head = next(blocks, b"\n")
    if _NESTED_JSON.match(head):
        return _from_json(b"".join(chain([head], blocks)), kind, path)
    regular_file = Path(path).is_file()
    if listing := read_trec(path, kind, head, blocks):
        return replace(listing, rereadable=regular_file)
    blocks.close()
    if not any(data_lines(head, 1)):
        return Listing(path, iter(()), str)
    if not regular_file:
        raise InputError(f"{path}: a pipe must carry {kind.layouts}. Save any other table to a file.")
    return _from_table(path, kind)


def _blocks(path: str, progress: Progress | None) -> Generator[bytes, None, None]:
    """Yields blocks of whole lines, each with its line feed."""
    with open_bytes(path) as opened:
        total, done = Path(path).stat().st_size, 0
        file = as_utf8(opened, path)
        if _ends_in_cr(file.peek()):
            file = io.BufferedReader(io.BytesIO(re.sub(b"\r\n?", b"\n", file.read())))
        while block := _to_end_of_line(file):
            if len(block) == BLOCK_BYTES + MAX_RECORD_BYTES:
                if done or not _NESTED_JSON.match(block):
                    raise too_large_record(f"{path}, after byte {done:,}")
                block += file.read()
            done += len(block)
            if progress:  # a gzipped file outgrows its size
                progress(done // MEGABYTE, max(total, done) // MEGABYTE)
            yield block if block.endswith(b"\n") else block + b"\n"


def _to_end_of_line(file: io.BufferedIOBase) -> bytes:
    if not file.seekable():
        return file.read(BLOCK_BYTES) + file.readline(MAX_RECORD_BYTES)
    start = file.tell()  # finding the end first spares a copy of the block
    file.seek(start + BLOCK_BYTES)
    rest = len(file.readline(MAX_RECORD_BYTES))
    file.seek(start)
    return file.read(BLOCK_BYTES + rest)


def _ends_in_cr(start: bytes) -> bool:
    return b"\n" not in start and b"\r" in start


class _Pairs(list[tuple[str, Any]]):
    """A JSON object that keeps its repeated keys."""


def _from_json(data: bytes, kind: FileKind, path: str) -> Listing:
    try:
        queries = json.loads(decode(data, path), object_pairs_hook=_Pairs)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}: not valid JSON at column {error.colno}: {error.msg}. "
            f"The file must be one object: {{query: {{document: {kind.number}}}}}."
        ) from None
    except RecursionError:
        raise InputError(f"{path}: the file {TOO_DEEP}.") from None
    except ValueError:
        raise InputError(f"{path}: holds a number that is too long. Quote it.") from None
    is_table = kind.columns([key for key, _ in queries])
    return _from_table(path, kind) if is_table else _from_nested(queries, kind, path)


def _from_nested(queries: Iterable[tuple[Any, Any]], kind: FileKind, name: str) -> Listing:
    """Reads {query: documents}. A list of documents is the relevant ones, or a ranking from the best down."""
    keys: list[Any] = []
    docs: list[Any] = []
    numbers: list[Any] = []
    for query, given in queries:
        if isinstance(given, Mapping):
            docs += given
            numbers += given.values()
        elif isinstance(given, _Pairs):
            docs += (doc for doc, _ in given)
            numbers += (number for _, number in given)
        elif isinstance(given, list | tuple) or (isinstance(given, set | frozenset) and kind is QRELS):
            docs += given
            numbers += [1] * len(given) if kind is QRELS else range(len(given), 0, -1)
        else:
            raise InputError(
                f"{name}, query {query!r:.80}: expected {{document: {kind.number}}} or a list of documents, "
                f"not {kind_of(given)}."
            )
        if not given and kind is QRELS:  # the query still counts
            docs.append("(none)")
            numbers.append(0)
        keys += [query] * (len(docs) - len(keys))

    def place(row: int) -> str:
        return f"{name}, query {keys[row]!r:.80}, document {docs[row]!r:.80}"

    return _listing(name, kind, (keys, docs, numbers), place)


def _from_frame(frame: Any, kind: FileKind, name: str) -> Listing:
    if not isinstance(frame, pl.DataFrame) and any(frame.index.names) and not kind.columns(frame.columns):
        frame = frame.reset_index()
    headers = _headers(list(frame.columns), kind, name)
    query, doc, number = (
        frame[header] if isinstance(frame, pl.DataFrame) else frame[header].tolist() for header in headers
    )
    return _listing(
        name, kind, (query, doc, number), lambda row: f"{name}, row {row + 1}", is_rank(headers[2])
    )


def _from_table(path: str, kind: FileKind) -> Listing:
    from ragstage.formats.tables import read_rows

    columns: tuple[list[Any], list[Any], list[Any]] = [], [], []
    places: list[str] = []
    headers: list[Any] = []
    for row in read_rows(path, kind.headers):
        headers = headers or _headers(list(row.values), kind, path)
        places.append(row.place)
        for column, header in zip(columns, headers, strict=True):
            value = row.values.get(header)
            column.append(value.strip() if isinstance(value, str) else value)
    query, doc, number = columns
    columns = query, doc, _with_decimal_points(number)
    return _listing(path, kind, columns, places.__getitem__, bool(headers) and is_rank(headers[2]))


def _with_decimal_points(cells: list[Any]) -> list[Any]:
    """Reads decimal commas, unless they could all be marks between thousands."""
    if not all(isinstance(cell, str) and "." not in cell for cell in cells):
        return cells
    if not any("," in cell and not _THOUSANDS.fullmatch(cell) for cell in cells):
        return cells
    return [cell.replace(",", ".") for cell in cells]


def _headers(given: list[Any], kind: FileKind, name: str) -> list[Any]:
    if not (columns := kind.columns(given)):
        raise InputError(
            f"{name}: expected {kind.layouts}, or a table with the columns query_id, doc_id and "
            f"{kind.number_columns[0]}. Found: {', '.join(map(str, given)):.200}"
        )
    return [given[column] for column in columns]


def _listing(
    name: str,
    kind: FileKind,
    columns: tuple[Any, Any, Any],
    place: Callable[[int], str],
    by_rank: bool = False,
) -> Listing:
    query, doc, number = columns
    rows = pl.DataFrame(
        {
            "query": _ids(query, "query", place),
            "doc": _ids(doc, "document", place),
            "value": _numbers(number, kind, place),
        }
    ).with_row_index("line")
    parts: Iterator[Callable[[], pl.DataFrame]] = (part.clone for part in rows.iter_slices(_PART_ROWS))
    return Listing(name, parts, place, by_rank and kind is not QRELS)


def _ids(given: Any, field: str, place: Callable[[int], str]) -> pl.Series:
    plain = (
        given.dtype.is_integer() or given.dtype in (pl.String, pl.Categorical, pl.Enum)
        if isinstance(given, pl.Series)
        else set(map(type, given)) in ({str}, {int})
    )
    try:
        if (
            plain
            and (ids := pl.Series(given, dtype=pl.String, strict=False)).ne_missing("").all()
            and not ids.has_nulls()
        ):
            return ids
        return pl.Series([_id(value, field, row, place) for row, value in enumerate(given)], dtype=pl.String)
    except UnicodeEncodeError as error:
        raise InputError(f"The {field} id {error.object!a:.80} holds half of a character. Fix it.") from None


def _id(value: Any, field: str, row: int, place: Callable[[int], str]) -> str:
    try:
        if not is_missing(value) and (text := as_text(value, field)):
            return text
    except InputError as error:
        raise InputError(f"{place(row)}: {error}") from None
    raise InputError(f"{place(row)}: the {field} id is empty. Fill it in, or remove the row.")


def _numbers(given: Any, kind: FileKind, place: Callable[[int], str]) -> pl.Series:
    plain = (
        given.dtype.is_numeric() if isinstance(given, pl.Series) else set(map(type, given)) <= {float, int}
    )
    if plain and kind.accepts(numbers := pl.Series(given, dtype=pl.Float64, strict=False)):
        return numbers
    return pl.Series([kind.checked(value, place(row)) for row, value in enumerate(given)], dtype=pl.Float64)
