"""What files of labels and files of pairs share: finding their columns, and reading their cells."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

from ragstage.errors import InputError, did_you_mean
from ragstage.formats.entries import entry_from
from ragstage.formats.layouts import plan_for
from ragstage.formats.rows import column_key
from ragstage.formats.spreadsheet import restored
from ragstage.formats.tables import Row, read_rows
from ragstage.formats.values import is_missing, kind_of, parse_literal
from ragstage.records.trace import Entry

Rating = float | str
"""A number, or a word in lower case, such as the name of a level."""

_NO_RATING = frozenset({"", "-", "?", "na", "n/a", "#n/a", "nan", "none", "null", "skip"})


class RatedTable:
    """A file's rows, with its own columns (such as the rater's) told apart from those of the case."""

    def __init__(
        self, path: str, names: Mapping[str, Sequence[str]], mapped: Mapping[str, str], others: Iterable[str]
    ) -> None:
        """`names` are the usual names of each own column, and `others` may also stand in the header."""
        self.path = path
        self.rows = list(read_rows(path, (*chain(*names.values()), *others, *mapped.values())))
        if not self.rows:
            raise InputError(f"{path}: holds no rows. It needs a header, and a row for each labelled answer.")
        self.columns = list(dict.fromkeys(name for row in self.rows for name in row.values))
        self.own = own_columns(self.columns, names)
        self.own |= {ours: self.column_named(mapped[ours]) for ours in names if ours in mapped}
        self._mapped = {ours: theirs for ours, theirs in mapped.items() if ours not in names}

    def column_named(self, name: str) -> str:
        if not (found := own_columns(self.columns[::-1], {name: [name]})):
            hint = did_you_mean(name, self.columns) or f" It has: {', '.join(self.columns)}."
            raise InputError(f"{self.path}: has no column '{name}'.{hint}")
        return found[name]

    def plan_cases(self, taken: Collection[str], **mapped: str) -> None:
        """Takes the case and its trace from all other columns."""
        self._content = [column for column in self.columns if column not in taken]
        self.plan = plan_for(self._content, self._mapped | mapped, self.path)

    def entry(self, row: Row) -> Entry:
        """The row's case and trace. A summary is labelled against its source, so the question is optional."""
        values = {column: row.values.get(column) for column in self._content}
        return entry_from(
            row._replace(values=values), self.plan, needs_question="question" in self.plan.paths
        )


def own_columns(columns: Iterable[str], names: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """For each field, the column with the first of its names that the file has."""
    by_key = {column_key(column): column for column in columns}
    keys = ((ours, column_key(name)) for ours, usual in names.items() for name in reversed(usual))
    return {ours: by_key[key] for ours, key in keys if key in by_key}


def rating_from(value: Any) -> Rating | None:
    if is_missing(value):
        return None
    if isinstance(value, Mapping | list):
        raise InputError(f"a score must be a number or a word, not {kind_of(value)}.")
    if isinstance(value, bool):
        return float(value)
    word = " ".join(restored(str(value)).casefold().split())
    if word in _NO_RATING:
        return None
    with suppress(ValueError):
        number = float(word.removesuffix("%").replace(",", ".").replace("\u2212", "-"))
        if math.isfinite(number):
            return number / 100 if word.endswith("%") else number
    return word


def structured_cell(row: Row, column: str | None) -> Any:
    """A column's value, also where a sheet spells a list or an object as text."""
    value = row.values.get(column) if column else None
    return parse_literal(value, column) if column and row.flat and isinstance(value, str) else value
