"""Qrels and runs as lines of text: tells TREC, BEIR and MS MARCO layouts apart by their first lines."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice

import numpy as np
import polars as pl

from ragstage.errors import InputError
from ragstage.formats.rows import ROWS_ABOVE_HEADER
from ragstage.formats.trec.blocks import FieldLayout, data_lines, is_number, split_at_tabs
from ragstage.formats.trec.listings import QRELS, RUN, FileKind, Listing, Part, is_rank

_SECOND_FIELDS = {b"Q0", b"0"}
_JSON_START = re.compile(rb'\[?\s*\{\s*"|\[\s*\{?$')
_LONGEST_HEADER = 10_000

Lines = list[tuple[int, bytes]]


def read_trec(name: str, kind: FileKind, head: bytes, rest: Iterator[bytes]) -> Listing | None:
    """Opens blocks of whole lines. Returns None if they are in none of these layouts."""
    sample = list(islice(data_lines(head, 1), ROWS_ABOVE_HEADER))
    if not sample or _JSON_START.match(sample[0][1]):
        return None
    if header := _header(name, kind, sample):
        layout, first_line = header
        if not _is_plain(layout, [line for number, line in sample if number >= first_line - 1]):
            return None
    elif plain := _layout_without_header(name, kind, sample):
        layout, first_line = plain, sample[0][0]
    else:
        return None
    parts = _parts(layout, chain([head.split(b"\n", first_line - 1)[-1]], rest), first_line)
    by_rank = is_rank(layout.fields[layout.columns[2]])
    if by_rank and not header:
        first = next(parts)()
        by_rank = _are_ranks(name, first["value"], sample[0][1].split()[-1])
        parts = chain([first.clone], parts)
    return Listing(name, parts, lambda line: f"{name}, line {line}", by_rank)


def _header(name: str, kind: FileKind, sample: Lines) -> tuple[FieldLayout, int] | None:
    """Returns the layout that a header names, and the next line's number. A title may come before it."""
    for index, (number, line) in enumerate(sample):
        split = split_at_tabs if b"\t" in line else bytes.split
        headers = [field.decode(errors="replace") for field in split(line[:_LONGEST_HEADER])]
        if not (columns := kind.columns(headers)):
            continue
        above = (split(earlier) for _, earlier in sample[:index])
        if any(len(fields) == len(headers) and is_number(fields[columns[2]]) for fields in above):
            return None
        return FieldLayout(name, kind, tuple(headers), columns, quoted=True), number + 1
    return None


def _is_plain(layout: FieldLayout, lines: list[bytes]) -> bool:
    """Whether the lines have no empty cells or other separators, which need the reader of tables."""
    filled = b"\t" not in lines[0] or all(len(split_at_tabs(line)) == len(layout.fields) for line in lines)
    return filled and not re.search(rb"[,;|]", lines[0])


def _layout_without_header(name: str, kind: FileKind, sample: Lines) -> FieldLayout | None:
    """Picks the layout by the commonest width, so that a bad first line is reported like any other."""
    widths = Counter(_width(line) for _, line in sample)
    width = max(widths, key=lambda width: (widths[width], width == len(kind.fields), width))
    if width == 3:
        return FieldLayout(name, kind, ("query", "document", "rank" if kind is RUN else "grade"), (0, 1, 2))
    if width == len(kind.fields) or any(line.split()[1:2] == [b"Q0"] for _, line in sample if not width):
        return FieldLayout(name, kind, kind.fields, (0, 2, kind.fields.index(kind.number)))
    if width == 4 and len({line.split()[1] for _, line in sample if _width(line) == 4} - _SECOND_FIELDS) > 1:
        return FieldLayout(name, kind, ("query", "document", "rank", "score"), (0, 1, 3))  # as ColBERT writes
    if width:
        raise InputError(
            f"{name}, line {sample[0][0]}: found {width} fields, but a line of a {kind.name} file has "
            f"{len(kind.fields)}: {', '.join(kind.fields)}. The qrels come first, and then the runs."
        )
    return None


def _width(line: bytes) -> int:
    """Returns the number of fields in the layout that the line fits, or 0."""
    fields = line.split(maxsplit=len(RUN.fields))
    like_trec = len(fields) > 3 and fields[1] in _SECOND_FIELDS
    for split in (fields, split_at_tabs(line)) if like_trec else (split_at_tabs(line), fields):
        if len(split) >= len(RUN.fields) and is_number(split[4]):
            return len(RUN.fields)
        if len(split) in (3, len(QRELS.fields)) and is_number(split[-1]) and not _is_cut_short(split):
            return len(split)
    return 0


def _is_cut_short(fields: list[bytes]) -> bool:
    return len(fields) == 3 and fields[1] == b"Q0"


def _are_ranks(name: str, numbers: pl.Series, first: bytes) -> bool:
    if not (numbers == numbers.round()).all():
        return False
    if first.isdigit() and numbers.min() in (0, 1):
        return True
    raise InputError(
        f"{name}: the third column could hold ranks or scores, which sort in opposite directions. "
        "Add a first line that says which: 'query doc rank' or 'query doc score'."
    )


def _parts(layout: FieldLayout, blocks: Iterator[bytes], first_line: int) -> Iterator[Part]:
    for block in filter(None, blocks):
        yield partial(layout.read, block, first_line)
        first_line += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
