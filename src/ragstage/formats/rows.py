"""A row of any table, and how the names of its columns are compared."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from ragstage.errors import InputError

ROWS_ABOVE_HEADER = 30
"""How far down a header is looked for."""

_NOT_A_LETTER = re.compile(r"[\W_]+")

NumberedCells = tuple[int, Sequence[str | None]]
"""The cells of one line of a sheet, with its number."""


class Row(NamedTuple):
    values: dict[str, Any]
    """By column name, as the file spells it. An empty cell is None."""
    place: str
    """Such as "cases.csv, line 7"."""
    flat: bool = False
    """Whether the row is from a sheet, where a list has to be written as text."""
    whole: dict[str, Any] | None = None
    """The row as the file has it, where `values` has a column for each field of its objects."""


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """Normalizes a column name, so that "Doc ID", "docId" and "doc_id" are equal."""
    return _NOT_A_LETTER.sub("", unicodedata.normalize("NFKC", str(name)).casefold())


def find_header(lines: Sequence[NumberedCells], expected: Collection[str]) -> tuple[int, int]:
    """Returns the header's index, and how many of the expected column keys it holds.

    A tie goes to the first line that is more than half full, since a title fills fewer cells.
    """
    filled = [[cell for cell in cells if cell and cell.strip()] for _, cells in lines[:ROWS_ABOVE_HEADER]]
    hits = [
        len({column_key(cell) for cell in cells if len(cell) < 100}.intersection(expected))
        for cells in filled
    ]
    fullest = max(map(len, filled), default=0)
    ranks = [(hit, 2 * len(cells) > fullest) for hit, cells in zip(hits, filled, strict=True)]
    return (ranks.index(max(ranks)), max(hits)) if ranks else (0, 0)


def rows_under(header: NumberedCells, lines: Iterable[NumberedCells], place: str) -> Iterator[Row]:
    """Yields the rows, without empty lines and repeated headers. Each line's number is added to `place`."""
    header_number, titles = header
    named = {index: title.strip() for index, title in enumerate(titles) if title and title.strip()}
    if repeated := next((name for name, times in Counter(named.values()).items() if times > 1), None):
        raise InputError(f"{place} {header_number}: two columns are named '{repeated}'. Rename one.")
    # Unnamed columns to the left of the first name hold row numbers, such as pandas writes.
    unnamed = [index for index in range(min(named, default=0), len(titles)) if index not in named]
    overlong, has_fitting = None, False
    for number, cells in lines:
        filled = {index: cell for index, cell in enumerate(cells) if cell and not cell.isspace()}
        if not filled or cells == titles or list(cells) == ["```"]:
            continue
        if len(cells) > len(titles):
            overlong = overlong or number
        else:
            has_fitting = True
        # A separator at the end of every line is harmless. On only some, it may have shifted cells.
        if max(filled) >= len(titles) or (overlong and has_fitting):
            culprit = number if max(filled) >= len(titles) else overlong
            raise InputError(
                f"{place} {culprit}: has more cells than the header has names. Name every column, "
                "and put text that holds the separator in double quotes."
            )
        values = {name: filled.get(index) for index, name in named.items()}
        values.update((f"column {index + 1}", filled[index]) for index in unnamed if index in filled)
        yield Row(values, f"{place} {number}", flat=True)
