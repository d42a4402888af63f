"""Reads a block of lines whose fields have white space between them.

A regular block goes to the CSV parser. Any other is read line by line, which is slower, and can say what is
wrong and where.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO

import numpy as np
import polars as pl

from ragstage.errors import InputError
from ragstage.formats.encoding import decode
from ragstage.formats.trec.listings import ROWS, RUN, FileKind
from ragstage.text.wording import count

_SPACE, _NEWLINE = b" \n"
_SPACES_IN_IDS = "If ids hold spaces, put tabs between the fields."
_TO_SPACES = bytes.maketrans(b"\t\r", b"  ")


@dataclass(frozen=True)
class FieldLayout:
    name: str
    kind: FileKind
    fields: tuple[str, ...]
    columns: tuple[int, int, int]
    """Where the query, the document and the number are."""
    quoted: bool = False
    """Whether a field may be quoted as in CSV, which BEIR does to ids that hold a quote."""

    @property
    def open_ended(self) -> bool:
        """Whether extra fields are allowed: trec_eval ignores whatever follows a run's tag."""
        return self.fields == RUN.fields

    def read(self, block: bytes, first_line: int) -> pl.DataFrame:
        if self.quoted and b'"' in block:
            return self._read_each_line(block, first_line)
        rows = self._read_regular(block)
        if rows is None:
            rows = self._read_regular(_single_spaced(block))
        if rows is None:
            return self._read_each_line(block, first_line)
        rows = rows.with_row_index("line", first_line)
        return rows.filter(~pl.col("query").str.starts_with("#")) if b"#" in block else rows

    def _read_regular(self, block: bytes) -> pl.DataFrame | None:
        """The fast path. Returns None unless every field is valid and has exactly one separator after it."""
        separator = "\t" if b"\t" in block[: block.find(b"\n")] else " "
        gaps, width = _single_gaps(block), len(self.fields)
        if not gaps or gaps % width:
            return None
        names = dict(zip(self.columns, ("query", "doc", "value"), strict=True))
        schema = {names.get(at, str(at)): ROWS[names.get(at, "doc")] for at in range(width)}
        wanted = sorted({*names, width - 1})
        try:
            rows = pl.read_csv(
                block, has_header=False, columns=wanted, separator=separator, quote_char=None, schema=schema
            )
        except (pl.exceptions.PolarsError, OSError):
            return None
        # Every line reaches its last field, so none is short; and there are no gaps left for a long one.
        whole = len(rows) * width == gaps and not any(column.has_nulls() for column in rows)
        return rows[list(names.values())] if whole and self.kind.accepts(rows["value"]) else None

    def _read_each_line(self, block: bytes, first_line: int) -> pl.DataFrame:
        query, doc, value = self.columns
        decode(block, self.name, first_line)  # names a line that is not UTF-8
        rows = []
        for number, line in data_lines(block, first_line):
            place, fields = f"{self.name}, line {number}", _split(line, len(self.fields))
            if self.quoted:
                fields = list(map(_unquoted, fields))
            if len(fields) != len(self.fields) and not self._has_remark(fields):
                raise InputError(
                    f"{place}: found {count(len(fields), 'field')}, but each line needs "
                    f"{len(self.fields)}: {', '.join(self.fields)}. "
                    + ("Is the line cut short?" if len(fields) < len(self.fields) else _SPACES_IN_IDS)
                )
            ids, given = (fields[query].decode(), fields[doc].decode()), fields[value].decode()
            rows.append((number, *ids, self.kind.checked(given, place)))
        return pl.DataFrame(rows, ROWS, orient="row")

    def _has_remark(self, fields: list[bytes]) -> bool:
        # An id with a space would push a word into the rank's place, and the rank into the score's.
        return self.open_ended and len(fields) > len(self.fields) and is_number(fields[3])


def _single_gaps(block: bytes) -> int:
    """Counts separators and line ends. Returns 0 if any two are adjacent."""
    text = np.frombuffer(block, np.uint8)
    # One bit for each byte, so that gaps are counted 64 bytes at a time.
    bits = np.packbits(text <= _SPACE, bitorder="little")
    gaps = np.append(bits, np.zeros(-len(bits) % 8, np.uint8)).view("<u8")
    if text[0] <= _SPACE or (gaps & (gaps >> 1)).any() or ((gaps[:-1] >> 63) & gaps[1:]).any():
        return 0
    return int(np.bitwise_count(gaps).sum(dtype=np.uint32))


def _unquoted(field: bytes) -> bytes:
    return field[1:-1].replace(b'""', b'"') if len(field) > 2 and field[:1] == field[-1:] == b'"' else field


def _single_spaced(block: bytes) -> bytes:
    """Returns the lines with one space between fields and none at either end."""
    text = np.frombuffer(block.translate(_TO_SPACES), np.uint8)
    text = text[~((text == _SPACE) & np.append(text[1:] <= _SPACE, True))]
    text = text[~((text == _SPACE) & np.append(True, text[:-1] == _NEWLINE))]
    return bytes(text)


def data_lines(block: bytes, first_line: int) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(map(bytes.strip, BytesIO(block)), first_line):
        if line and not line.startswith(b"#"):
            yield number, line


def _split(line: bytes, width: int) -> list[bytes]:
    """Splits a line into fields. If tabs alone give enough fields, spaces belong to the ids."""
    fields = line.split()
    if len(fields) == width:
        return fields
    return by_tab if len(by_tab := split_at_tabs(line)) >= width else fields


def split_at_tabs(line: bytes) -> list[bytes]:
    return [field for field in map(bytes.strip, line.split(b"\t")) if field]


def is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True
