"""Reads a table's rows with one column map. If that is ambiguous, the error gives the --map options."""

import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ragstage.errors import InputError, did_you_mean
from ragstage.formats.doubts import AmbiguityChecks, likely_field, text_path
from ragstage.formats.encoding import named_encoding
from ragstage.formats.known_layouts import HOME_MADE, OURS, Layout
from ragstage.formats.layouts import (
    GOLD_FIELDS,
    KNOWN_COLUMNS,
    MEANINGS,
    NOTHING,
    AmbiguityError,
    ColumnMap,
    map_options,
    plan_for,
    read_by,
    recognise_layout,
)
from ragstage.formats.paths import compiled, leaf_paths, name_key, parsed_cell, search_all
from ragstage.formats.reading import suffix_of
from ragstage.formats.rows import Row
from ragstage.formats.tables import JSON_LINES_SUFFIXES
from ragstage.formats.values import as_list, as_mapping, errors_at, is_missing
from ragstage.text.wording import snippet, some

_ROWS_LOOKED_AHEAD = 1000
_NAMES_SHOWN = 40
_MOST_AMBIGUITIES = 8
_LABELS = ("reference", *GOLD_FIELDS)
OUTPUTS = ("answer", "retrieved")


class PlannedTable:
    """A table with its column map. Many rows are read first, since tools leave out empty fields.

    `files` names the cases and, if they stand apart, the traces; it is empty for rows from Python. With
    `is_log`, an ambiguous label gives a warning and not an error.
    """

    def __init__(
        self,
        rows: Iterator[Row],
        name: str,
        mapped: Mapping[str, str],
        files: tuple[str, ...],
        *,
        wanted: tuple[str, ...] = (*_LABELS, *OUTPUTS),
        is_log: bool = False,
    ) -> None:
        self.name, self._given, self._files, self._wanted, self._is_log = name, mapped, files, wanted, is_log
        self._traces = "reference" not in wanted
        self._head = list(islice(rows, _ROWS_LOOKED_AHEAD))
        self.first_place = self._head[0].place if self._head else name
        layout = recognise_layout(_example_values(self._head) | ({"trace_id": True} if self._traces else {}))
        self._layout = layout if layout.objects or layout.rows else None
        if self._layout:
            self._head, rows = list(_reshaped(self._head, layout)), _reshaped(rows, layout)
        self.columns = _example_values(self._head)
        """Each column, with a value that it holds."""
        self._rows = chain(self._head, rows)
        self._warnings: list[str] = []
        self.plan = self._plan_or_refuse(name)

    def __iter__(self) -> Iterator[tuple[Row, ColumnMap]]:
        known = self.columns.keys()
        for row in self._rows:
            if not row.values.keys() <= known:
                self._add_new_columns(row)
            yield row, self.plan

    @property
    def fields(self) -> set[str]:
        return {*self.plan.fields.values(), *self.plan.reached, *(self.plan.paths.keys() & self._given)}

    def missing(self, field: str) -> InputError:
        """Returns the error for a field that no column holds."""
        theirs = self._given.get(field, field)
        problem = f"no field '{theirs}'."
        if fault := compiled(theirs).problem:
            problem = f"'{theirs}' is neither a column nor a JMESPath expression: {fault}."
        near = did_you_mean(theirs, map(str, self.columns)).partition("'")[2].removesuffix("'?")
        unused = {column: self.columns[column] for column in self._unused()}
        lists = (column for column, value in unused.items() if isinstance(value, list))
        guess = near or (next(lists, None) if field == "retrieved" else None)
        guess = guess or (text_path(unused, field) if field in ("question", "reference", "answer") else None)
        reading = MEANINGS.get(field, f"the {field}") if guess else "not in the file"
        return self.refusal(AmbiguityError(self.first_place, problem, {reading: {field: guess or NOTHING}}))

    def refusal(self, doubt: AmbiguityError, place: str = "") -> InputError:
        """Returns the error that gives the options for each reading, the file's paths, and a command."""
        readings = {reading: self._completed(pairs) for reading, pairs in doubt.readings.items()}
        paths = (path for column, value in self.columns.items() for path in leaf_paths(str(column), value))
        lines = [
            f"{place or self.name}: {doubt.problem} The file has: {_listed(paths)}.",
            *(f"  If it is {reading}: {map_options(pairs)}" for reading, (pairs, _) in readings.items()),
        ]
        pairs, has_answers = next(iter(readings.values()))
        pairs = {**self._given, **pairs}
        if not self._files:
            return InputError("\n".join([*lines, f"In Python, for example: columns={pairs}"]))
        cases, *traces = (f"./{file}" if file.startswith("-") else file for file in self._files)
        words = [cases, *(["--traces", *traces] if traces else [])]
        words += ["--encoding", encoding] if (encoding := named_encoding()) else []
        if has_answers:
            words = ["run", *words]
        else:  # a run would need a pipeline too
            words = ["testset", "convert", *words, "--out", f"{Path(cases).stem.lstrip('-')}.cases.jsonl"]
        return InputError(
            "\n".join([*lines, f"For example: ragstage {shlex.join(words)} {map_options(pairs)}"])
        )

    def notices(self, copied: Collection[str] = ()) -> list[str]:
        """Says how the columns were read. `copied` are gold fields that only repeat the retrieved text."""
        plan, found = self.plan, []
        read = {column: [field] for column, field in plan.fields.items() if field not in copied}
        paths = {field: path for field, path in plan.paths.items() if field in plan.reached - set(copied)}
        for field, path in paths.items():
            source = " with ".join(sorted(read_by([path], self.columns)) or path.roots)
            read.setdefault(path.expression if field in self._given else source, []).append(field)
        if plan.layout is not OURS or any([name_key(c)] != list(map(name_key, read[c])) for c in read):
            layout = "" if plan.layout in (OURS, HOME_MADE) else f"{plan.layout.name} layout; "
            readings = ", ".join(
                f"{column} as {' and '.join(MEANINGS.get(field, field) for field in fields)}"
                for column, fields in read.items()
            )
            used = {*read, *read_by(paths.values(), self.columns)}
            unused = _listed(column for column in self.columns if column not in used) or "nothing"
            found.append(f"{self.name}: {layout}read {readings}; left unused: {unused}.")
        found += [
            f"{self.name}: '{column}' is not a field, and is only kept as metadata. Did you mean '{meant}'? "
            f"Rename it, or pass {map_options({meant: column})}."
            for column in self._unused()
            if (meant := likely_field(column))
            and meant not in {*self.fields, *self._given, *_LABELS, *OUTPUTS}
        ]
        found += [
            f"{self.name}: no row has a value at '{self._given[field]}', so nothing was read as '{field}'. "
            "Check that path in --map."
            for field in plan.paths
            if field in self._given and field not in plan.reached
        ]
        return found + self._warnings

    def _unused(self) -> list[str]:
        return [column for column in self.columns if column not in {*self.plan.fields, *self.plan.inside}]

    def _plan_or_refuse(self, place: str) -> ColumnMap:
        try:
            return self._planned(self._given, self._warnings)
        except AmbiguityError as doubt:
            raise self.refusal(doubt, place) from None

    def _planned(self, given: Mapping[str, str], warnings: list[str]) -> ColumnMap:
        """Returns the plan under these --map options, or raises the first doubt about it."""
        mapped = {field: theirs for field, theirs in given.items() if not (self._traces and field in _LABELS)}
        plan = plan_for(
            self.columns, mapped, self.name, traces=self._traces, examples=self.columns, layout=self._layout
        )
        for row in self._head:
            if unreached := {field: path for field, path in plan.paths.items() if field not in plan.reached}:
                with errors_at(row.place):
                    plan.reached.update(search_all(unreached, row.whole or row.values))
        doubts = AmbiguityChecks(self.name, plan, mapped, self.columns, self._head)
        for doubt in doubts.missing_text(needs_question=not self._traces):
            raise doubt
        found = [*doubts.two_answers(), *doubts.unread_columns(self._wanted)]
        lone = None if self._traces else doubts.lone_answer()
        # JSON Lines and Python's rows with only our names are in our own format, where `answer` is a trace's.
        is_ours = not self._files or suffix_of(self.name) in JSON_LINES_SUFFIXES
        if lone and (doubts.seems_hand_made or not is_ours):
            found, lone = [*found, lone], None
        if found and not self._is_log:
            raise found[0]
        warnings[:] = map(str, found[:1])
        if lone and not self._is_log:
            warnings.append(
                f"{self.name}: read 'answer' as what the pipeline answered. "
                f"If it is the right answer, pass {map_options(lone.readings['a golden set'])}."
            )
        return plan

    def _completed(self, pairs: dict[str, str]) -> tuple[dict[str, str], bool]:
        """Adds the likeliest options for each further doubt. Also returns whether answers are then read."""
        for _ in range(_MOST_AMBIGUITIES):
            try:
                plan = self._planned({**self._given, **pairs}, [])
            except AmbiguityError as doubt:
                pairs = pairs | next(iter(doubt.readings.values()))
            else:
                return pairs, "answer" in {*plan.fields.values(), *plan.reached}
        return pairs, False

    def _add_new_columns(self, row: Row) -> None:
        new = [column for column in row.values if column not in self.columns]
        self.columns.update(
            _example_values([row._replace(values={column: row.values[column] for column in new})])
        )
        may_matter = (name_key(c) in KNOWN_COLUMNS or "." in str(c) or likely_field(c) for c in new)
        if self._given.keys() <= self.fields and not any(may_matter):
            return
        plan = self._plan_or_refuse(row.place)
        for column, field in self.plan.fields.items():
            if plan.fields.get(column) != field:
                problem = f"'{new[0]}' appears here for the first time, and changes what '{column}' means."
                meanings = dict.fromkeys((plan.fields.get(column, field), field))
                readings = {MEANINGS.get(meaning, meaning): {meaning: column} for meaning in meanings}
                raise self.refusal(AmbiguityError(row.place, problem, readings), row.place)
        plan.reached.update(self.plan.reached)
        self.plan = plan


def _listed(names: Iterable[Any]) -> str:
    return some([snippet(str(name), 100) for name in names], _NAMES_SHOWN)


def _example_values(rows: Iterable[Row]) -> dict[str, Any]:
    """Returns each column with its first value that is not empty."""
    found: dict[str, Any] = {}
    for row in rows:
        for column, value in row.values.items():
            if found.setdefault(column, None) in (None, "", [], {}) and not is_missing(value):
                found[column] = value
                with suppress(InputError):  # a cell that is cut short is refused where it is read
                    found[column] = parsed_cell(value)
    return found


def _reshaped(rows: Iterable[Row], layout: Layout) -> Iterator[Row]:
    """Yields a row for each item of the layout's lists, with a column for each field of its objects."""
    for name in layout.rows:
        rows = _items(rows, name)
    objects = set(map(name_key, layout.objects))
    for row in rows:
        values, whole = {}, dict(row.values)
        for column, value in row.values.items():
            if name_key(column) not in objects:
                values[column] = value
                continue
            with errors_at(row.place):
                inner = parsed_cell(value, column)
            if isinstance(inner, dict):
                whole[column] = inner
                values |= {f"{column}.{name}": item for name, item in inner.items()}
            elif value is not None:
                values[column] = value
        yield Row(values, row.place, row.flat, whole)


def _items(rows: Iterable[Row], name: str) -> Iterator[Row]:
    for row in rows:
        around = dict(row.values)
        if (column := next((column for column in around if name_key(column) == name), None)) is None:
            yield row
            continue
        with errors_at(row.place):
            items = [as_mapping(item, column) for item in as_list(around.pop(column), column)]
        for number, item in enumerate(items, 1):
            yield Row(around | dict(item), f"{row.place}, '{column}' item {number}")
