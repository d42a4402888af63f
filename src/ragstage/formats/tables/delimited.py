"""Reads CSV and TSV, and finds the separator and the header."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from itertools import islice

from ragstage.errors import InputError
from ragstage.formats.limits import MAX_RECORD_BYTES, MEGABYTE, too_large_record
from ragstage.formats.rows import ROWS_ABOVE_HEADER, NumberedCells, Row, find_header, rows_under

_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[\r\n]', re.IGNORECASE)


def delimited_rows(text: str, name: str, expected: Collection[str], usual: str) -> Iterator[Row]:
    """Yields the rows. `usual` is the separator that the file's name suggests, and wins a tie."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    declared = _SEPARATOR_LINE.match(text)
    separators = declared[1] if declared else usual + ",;\t|"
    found = {separator: _header(text, separator, expected, bool(declared)) for separator in separators}
    separator = max(found, key=lambda separator: found[separator][0])
    lines = islice(_lines(text, separator, name), found[separator][1], None)
    if header := next(lines, None):
        yield from rows_under(header, lines, f"{name}, line")


def _header(text: str, separator: str, expected: Collection[str], skip: int) -> tuple[tuple[int, int], int]:
    """Returns how well the separator fits, and the index of the header that it gives."""
    reader = csv.reader(io.StringIO(text[:MEGABYTE], newline=""), delimiter=separator, skipinitialspace=True)
    lines = list(enumerate(islice(reader, skip, ROWS_ABOVE_HEADER)))
    index, hits = find_header(lines, expected)
    if hits:
        return (hits, len(lines[index][1])), skip + index
    widths = [len(cells) for _, cells in lines[index:]]
    return (0, widths.count(widths[0]) if widths and widths[0] > 1 else 0), skip + index


def _lines(text: str, separator: str, name: str) -> Iterator[NumberedCells]:
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True
    )
    number = 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise too_large_record(f"{name}, line {number}") from None
        raise InputError(
            f"{name}, line {number}: a cell opens with a double quote and does not end with one. "
            'Put the whole cell in quotes, and write each quote inside it twice ("").'
        ) from error
