"""Qrels and runs as lines of fields with white space between: TREC, BEIR and MS MARCO.

A file is cut into blocks. A regular block goes to the CSV parser; any other is read line by line, which is
slower, and can say what is wrong and where.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from itertools import chain

import numpy as np
import polars as pl

from ragstage.errors import InputError
from ragstage.formats.listings import QRELS, ROWS, RUN, Kind, Listing, Part, is_rank
from ragstage.formats.reading import decode

_SPACE, _NEWLINE = b" \n"
_TO_SPACES = bytes.maketrans(b"\t\r", b"  ")


@dataclass(frozen=True)
class _Layout:
    name: str
    kind: Kind
    fields: tuple[str, ...]
    columns: tuple[int, int, int]
    """Where the query, the document and the number are."""

    @property
    def open_ended(self) -> bool:
        """trec_eval ignores whatever follows a run's tag."""
        return self.fields == RUN.fields

    def read(self, block: bytes, first_line: int, lines: int) -> pl.DataFrame:
        rows = self._read_regular(block, lines)
        if rows is None:
            rows = self._read_regular(_single_spaced(block), lines)
        if rows is None:
            return self._read_each_line(block, first_line)
        rows = rows.with_row_index("line", first_line)[ROWS.names()]
        return rows.filter(~pl.col("query").str.starts_with("#")) if b"#" in block else rows

    def _read_regular(self, block: bytes, lines: int) -> pl.DataFrame | None:
        """None unless each field is followed by exactly one separator, and all is in order."""
        separator = "\t" if b"\t" in block else " "
        if b"\r" in block or (separator == "\t" and b" " in block):
            return None
        gaps = np.frombuffer(block, np.uint8) <= _SPACE
        if gaps[0] or np.count_nonzero(gaps) != lines * len(self.fields) or (gaps[1:] & gaps[:-1]).any():
            return None
        names = dict(zip(self.columns, ROWS, strict=False))
        schema = {names.get(at, str(at)): ROWS[names.get(at, "doc")] for at in range(len(self.fields))}
        table = pl.scan_csv(block, has_header=False, separator=separator, quote_char=None, schema=schema)
        try:
            rows = table.select(*names.values()).collect()
        except (pl.exceptions.PolarsError, OSError):
            return None
        whole = len(rows) == lines and not any(rows.null_count().row(0))
        return rows if whole and self.kind.accepts(rows["value"]) else None

    def _read_each_line(self, block: bytes, first_line: int) -> pl.DataFrame:
        query, doc, value = self.columns
        rows = []
        for number, line in _data_lines(block, first_line):
            place, fields = f"{self.name}, line {number}", _split(line, len(self.fields))
            if len(fields) != len(self.fields) and not self._has_remark(fields):
                raise InputError(
                    f"{place}: found {len(fields)} fields, but this file's lines need {len(self.fields)}: "
                    f"{', '.join(self.fields)}. "
                    + ("Is the line cut short?" if len(fields) < len(self.fields) else _SPACES_IN_IDS)
                )
            try:
                ids, given = (fields[query].decode(), fields[doc].decode()), fields[value].decode()
            except UnicodeDecodeError:
                return self._read_each_line(decode(block, place).encode(), first_line)
            rows.append((*ids, self.kind.checked(given, place), number))
        return pl.DataFrame(rows, ROWS, orient="row")

    def _has_remark(self, fields: list[bytes]) -> bool:
        # An id with a space would push a word into the rank's place, and the rank into the score's.
        return self.open_ended and len(fields) > len(self.fields) and _is_number(fields[3])


_SPACES_IN_IDS = "If ids hold spaces, put tabs between the fields."


def _single_spaced(block: bytes) -> bytes:
    """The same lines, with one space between fields and none at either end."""
    text = np.frombuffer(block.translate(_TO_SPACES), np.uint8)
    text = text[~((text == _SPACE) & np.append(text[1:] <= _SPACE, True))]
    text = text[~((text == _SPACE) & np.append(True, text[:-1] == _NEWLINE))]
    return text.tobytes()


def _data_lines(block: bytes, first_line: int) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(map(bytes.strip, BytesIO(block)), first_line):
        if line and not line.startswith(b"#"):
            yield number, line


def _split(line: bytes, width: int) -> list[bytes]:
    """Where tabs alone give enough fields, spaces belong to the ids."""
    fields = line.split()
    if len(fields) == width:
        return fields
    by_tab = [field for field in map(bytes.strip, line.split(b"\t")) if field]
    return by_tab if len(by_tab) >= width else fields


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def read_trec(name: str, kind: Kind, head: bytes, rest: Iterator[bytes]) -> Listing | None:
    """Each block holds whole lines. None if the first line is of no layout that is known here."""
    first_line, line = next(_data_lines(head, 1), (0, b""))
    fields = line.split()
    by_tab = _split(line, 3) if b"\t" in line else fields
    if len(by_tab) in (3, 4, 6) and _is_number(by_tab[{3: 2, 4: 3, 6: 4}[len(by_tab)]]):
        fields = fields if len(fields) == len(kind.fields) and len(by_tab) != 3 else by_tab
    headers = [field.decode(errors="replace") for field in fields]
    if (columns := kind.columns(headers)) and b'"' not in line:
        layout = _Layout(name, kind, tuple(headers), columns)
        by_rank = is_rank(headers[columns[2]])
        first_line += 1
    elif plain := _headless_layout(name, kind, fields, first_line):
        layout, by_rank = plain, False
    else:
        return None
    head = head.split(b"\n", first_line - 1)[-1]
    parts = _parts(layout, chain([head], rest), first_line)
    if kind is RUN and layout.fields == _MS_MARCO and not columns:
        first = next(parts)()
        by_rank = _are_ranks(name, first["value"], fields[2])
        parts = chain([lambda: first], parts)
    return Listing(name, parts, lambda line: f"{name}, line {line}", by_rank)


_MS_MARCO = ("query", "document", "rank")


def _headless_layout(name: str, kind: Kind, fields: list[bytes], line: int) -> _Layout | None:
    numeric = [_is_number(field) for field in fields]
    if len(fields) == 3 and numeric[2] and fields[1] != b"Q0":
        return _Layout(name, kind, _MS_MARCO if kind is RUN else ("query", "document", "grade"), (0, 1, 2))
    like_run = len(fields) >= len(RUN.fields) and numeric[3] and numeric[4]
    like_qrels = len(fields) == len(QRELS.fields) and numeric[3]
    if (like_run and kind is QRELS) or (like_qrels and kind is RUN):
        raise InputError(
            f"{name}, line {line}: found {len(fields)} fields, but a line of a {kind.name} file has "
            f"{len(kind.fields)}: {', '.join(kind.fields)}. The qrels come first, and then the runs."
        )
    if like_run or like_qrels or fields[1:2] in ([b"Q0"], [b"0"]):
        return _Layout(name, kind, kind.fields, (0, 2, 4 if kind is RUN else 3))
    return None


def _are_ranks(name: str, numbers: pl.Series, first: bytes) -> bool:
    if not (numbers == numbers.round()).all():
        return False
    if first.isdigit() and numbers.min() in (0, 1):
        return True
    raise InputError(
        f"{name}: the third column could hold ranks or scores, which sort in opposite directions. "
        "Add a first line that says which: 'query doc rank' or 'query doc score'."
    )


def _parts(layout: _Layout, blocks: Iterator[bytes], first_line: int) -> Iterator[Part]:
    for block in filter(None, blocks):
        lines = int(np.count_nonzero(np.frombuffer(block, np.uint8) == _NEWLINE))
        yield partial(layout.read, block, first_line, lines)
        first_line += lines
