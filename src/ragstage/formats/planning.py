"""Reading a table as it streams, with one plan for all of its rows."""

import re
from collections.abc import Iterator, Mapping
from itertools import chain, islice

from ragstage.errors import InputError, did_you_mean
from ragstage.formats.layouts import (
    KNOWN_COLUMNS,
    OURS,
    RECORDED_FIELDS,
    ColumnMap,
    field_of,
    near_misses,
    plan_for,
)
from ragstage.formats.rows import Row, column_key
from ragstage.formats.values import dig

_ROWS_LOOKED_AHEAD = 1000
_LIKE_AN_ANSWER = re.compile(
    r"(?:model|llm|bot|chatbot|rag|ai|assistant|system|generated|predicted|pred|actual|final)?"
    r"(?:answer|response|output|reply|completion|prediction|generation)(?:text)?"
)


class PlannedTable:
    """A table with its column map. Many rows are read first, since tools leave out empty fields."""

    def __init__(
        self, rows: Iterator[Row], name: str, mapped: Mapping[str, str], *, traces: bool = False
    ) -> None:
        self.name, self._mapped, self._traces = name, mapped, traces
        head = list(islice(rows, _ROWS_LOOKED_AHEAD))
        self.columns = dict.fromkeys(column for row in head for column in row.values)
        self.first_place = head[0].place if head else name
        self.plan = plan_for(self.columns, mapped, name, traces=traces)
        self._rows = chain(head, rows)
        self._reached: set[str] = set()

    def __iter__(self) -> Iterator[tuple[Row, ColumnMap]]:
        known = self.columns.keys()
        for row in self._rows:
            if not row.values.keys() <= known:
                self._admit(row)
            yield row, self.plan
            for field, path in self.plan.paths.items():
                if field not in self._reached and dig(row.values, path) is not None:
                    self._reached.add(field)

    @property
    def fields(self) -> set[str]:
        return {*self.plan.fields.values(), *self.plan.paths}

    @property
    def unread_answers(self) -> str | None:
        """The column that seems to hold the answers, in a table of traces from which none are read."""
        if "answer" in self.fields or RECORDED_FIELDS.isdisjoint(self.fields):
            return None
        slips = self._near_misses()
        unread = (column for column in self.columns if column not in self.plan.fields)
        return next(
            (c for c in unread if slips.get(c) == "answer" or _LIKE_AN_ANSWER.fullmatch(column_key(c))), None
        )

    def missing(self, field: str) -> InputError:
        """Returns the error for a field that no column holds."""
        wanted = self._mapped.get(field, field)
        slips = [column for column, meant in self._near_misses().items() if meant == field]
        hint = did_you_mean(wanted, map(str, self.columns)) if field in self._mapped else ""
        present = ", ".join(str(column)[:40] for column in islice(self.columns, 20))
        return InputError(
            f"{self.first_place}: no field '{wanted}'. The file has: {present}."
            + (hint or f" Name the right one with --map {field}={slips[0] if slips else 'NAME'}.")
        )

    def notices(self) -> list[str]:
        found, slips = [], self._near_misses()
        if unread := self.unread_answers:
            slips[unread] = "answer"
        if self.plan.layout is not OURS:
            readings = ", ".join(
                f"{column} as {_MEANINGS.get(field, field)}"
                for column, field in self.plan.fields.items()
                if column_key(column) != column_key(field)
            )
            found.append(f"{self.name}: {self.plan.layout.name} layout; read {readings}.")
        found += [
            f"{self.name}: '{column}' is not a field, and is only kept as metadata. Did you mean '{meant}'? "
            f"Rename it, or pass --map {field_of(meant)}={column}."
            for column, meant in slips.items()
        ]
        found += [
            f"{self.name}: no row has a value at '{self._mapped[field]}', so nothing was read as '{field}'. "
            "Check that path in --map."
            for field in self.plan.paths
            if field not in self._reached
        ]
        return found

    def _near_misses(self) -> dict[str, str]:
        return near_misses(self.columns, {*self.plan.fields, *(path[0] for path in self.plan.paths.values())})

    def _admit(self, row: Row) -> None:
        new = [column for column in row.values if column not in self.columns]
        self.columns.update(dict.fromkeys(new))
        if not self._mapped and KNOWN_COLUMNS.isdisjoint(map(column_key, new)):
            return
        plan = plan_for(self.columns, self._mapped, row.place, traces=self._traces)
        for column, field in self.plan.fields.items():
            if plan.fields.get(column) != field:
                raise InputError(
                    f"{row.place}: '{new[0]}' appears here for the first time, and changes what '{column}' "
                    f"means. Settle it with --map {plan.fields.get(column, field)}={column}."
                )
        self.plan = plan


_MEANINGS = {
    "passages": "gold passages",
    "gold_chunks": "gold chunks",
    "chunk_ids": "gold chunk ids",
    "doc_ids": "gold documents",
    "retrieved_ids": "retrieved ids",
    "retrieved_chunks": "retrieved",
}
