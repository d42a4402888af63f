"""Reading labels: a filled sheet, an export, or any table of scores with or without the answers."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from ragstage.calibration.labels.records import Subject
from ragstage.errors import InputError, did_you_mean
from ragstage.formats.entries import entry_from
from ragstage.formats.layouts import KNOWN_COLUMNS, ColumnMap, plan_for
from ragstage.formats.spreadsheet import restored
from ragstage.formats.tables import Row, column_key, read_rows
from ragstage.formats.values import as_flag, as_number, is_missing, kind_of, literal, optional_text
from ragstage.records.base import digest
from ragstage.records.judgement import Sample
from ragstage.records.trace import Entry

Rating = float | str
"""A number, or a word in lower case, such as the name of a level."""

_OWN = {
    "id": ("case", "case_id", "id"),
    "criterion": ("criterion", "metric"),
    "rater": ("rater", "annotator", "labeller", "labeler", "reviewer"),
    "generator": ("generator",),
    "note": ("note", "notes", "comment"),
    "judge": ("judges", "judge_score", "judge_label", "judge"),
    **{name: (name,) for name in ("key", "share", "drawn", "drawn_from", "blind", "out_of", "time")},
}
_SCORES = tuple(map(column_key, ("score", "label", "grade", "rating", "human", "human_score", "human_label")))
_PANELS = re.compile(
    r"experts|crowd|raters|ratings|labels|humans|(?:rater|annotator|human|expert)(?:\d+|[a-c])"
)
_CRITERIA = re.compile(
    r"faithfulness|correctness|answer[ _-]?relevance|retrieval|rubric\.[\w-]+", re.IGNORECASE
)
_EXPECTED = (*KNOWN_COLUMNS, *_SCORES, *(name for names in _OWN.values() for name in names))
_KEY = re.compile(r"k[0-9a-f]{24}")
_NO_RATING = frozenset({"", "-", "?", "na", "n/a", "#n/a", "nan", "none", "null", "skip"})
_STAND_IN = "\0"


@dataclass(frozen=True)
class LabelRow:
    """What one row says about one criterion."""

    place: str
    case_id: str
    criterion: str | None
    ratings: dict[str | None, Rating]
    """By rater, which is None where the file names none."""
    stored: dict[str, Rating | None] = field(default_factory=dict)
    """By judge."""
    entry: Entry | None = None
    key: str | None = None
    """In a sheet or an export, whose text is only a copy of what the key stands for."""
    details: dict[str, Any] = field(default_factory=dict)
    """Further fields of the label."""


def read_labels(
    path: str, columns: Mapping[str, str] | None = None, rater_columns: Sequence[str] = ()
) -> list[LabelRow]:
    """Rows without a score are left out. `columns` maps our field names to the file's."""
    mapped = dict(columns or {})
    rows = list(read_rows(path, (*_EXPECTED, *mapped.values(), *rater_columns)))
    if not rows:
        raise InputError(f"{path}: holds no rows. A table of labels has a case, a rater and a score in each.")
    table = _Table(
        path, list(dict.fromkeys(name for row in rows for name in row.values)), mapped, rater_columns
    )
    found: list[LabelRow] = []
    for row in rows:
        try:
            found += table.read(row)
        except InputError as error:
            message = str(error)
            raise InputError(
                message if message.startswith(row.place) else f"{row.place}: {message}"
            ) from None
    if not found:
        raise InputError(
            f"{path}: no row has a score in '{table.scores[0]}'. Fill some in, and save the file."
        )
    return _signed(found, table.raters)


def _signed(rows: list[LabelRow], raters: dict[str, str]) -> list[LabelRow]:
    """One name on a sheet stands for all of its rows."""
    unsigned = next((row for row in rows if row.key and None in row.ratings), None)
    if not (unsigned and raters):
        return rows
    if len(raters) > 1:
        raise InputError(f"{unsigned.place}: names no rater, and the sheet has several. Fill in each row's.")
    (name,) = raters.values()
    return [replace(row, ratings={who or name: given for who, given in row.ratings.items()}) for row in rows]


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


def criterion_name(typed: str) -> str:
    name = typed.strip()
    return f"rubric.{name[7:]}" if name.lower().startswith("rubric.") else re.sub(r"[ -]+", "_", name.lower())


def column_named(name: str, columns: Sequence[str], path: str) -> str:
    found = next((column for column in columns if column_key(column) == column_key(name)), None)
    if found is None:
        hint = did_you_mean(name, columns) or f" It has: {', '.join(columns)}."
        raise InputError(f"{path}: has no column '{name}'.{hint}")
    return found


def nested(row: Row, column: str | None) -> Any:
    """A column's value, also where a sheet spells a list or an object as text."""
    value = row.values.get(column) if column else None
    return literal(value, column) if column and row.flat and isinstance(value, str) else value


def entry_with_any_question(row: Row, plan: ColumnMap) -> Entry:
    """A summary is labelled against its source, and has no question."""
    asked = next((column for column, ours in plan.fields.items() if ours == "question"), None)
    if "question" in plan.paths or (asked and (optional_text(row.values.get(asked), asked) or "").strip()):
        return entry_from(row, plan)
    fields = {column: ours for column, ours in plan.fields.items() if column != asked}
    with_stand_in = row._replace(values={**row.values, _STAND_IN: _STAND_IN})
    entry = entry_from(with_stand_in, plan._replace(fields={**fields, _STAND_IN: "question"}))
    return Entry(msgspec.structs.replace(entry.case, question=""), entry.trace)


class _Table:
    def __init__(
        self, path: str, columns: list[str], mapped: dict[str, str], rater_columns: Sequence[str]
    ) -> None:
        by_key = {column_key(column): column for column in columns}
        self._own = {
            ours: next((by_key[key] for key in map(column_key, names) if key in by_key), None)
            for ours, names in _OWN.items()
        }
        if "case" in mapped:
            mapped["id"] = mapped.pop("case")
        self._own |= {ours: column_named(mapped.pop(ours), columns, path) for ours in _OWN if ours in mapped}
        score = [column_named(mapped.pop("score"), columns, path)] if "score" in mapped else []
        self._panels = [column_named(name, columns, path) for name in rater_columns]
        self._by_criterion: list[str] = []
        self.raters: dict[str, str] = {}
        """The names seen so far in the rater column, each in one spelling."""
        if not (score or self._panels):
            score = [by_key[key] for key in _SCORES if key in by_key]
            self._panels = [column for key, column in by_key.items() if _PANELS.fullmatch(key)]
            if not (score or self._panels):
                self._by_criterion = [column for column in columns if _CRITERIA.fullmatch(column.strip())]
        self.scores = [*score, *self._panels, *self._by_criterion]
        if len(score) > 1:
            raise InputError(
                f"{path}: both '{score[0]}' and '{score[1]}' could hold people's labels. Say which: "
                f"--map score={score[1]}"
            )
        if not self.scores:
            raise InputError(
                f"{path}: has no column of labels, only: {', '.join(columns)}. Name it 'score', or give "
                "--map score=COLUMN, or --rater-column COLUMN for each rater."
            )
        taken = {*self.scores, *(column for ours, column in self._own.items() if ours != "id")}
        self._content = [column for column in columns if column not in taken]
        if self._own["id"]:
            mapped["id"] = self._own["id"]
        self._plan = plan_for(self._content, mapped, path)
        if (
            not {*self._plan.fields.values(), *self._plan.paths} & {"id", "question", "answer"}
            and not self._own["key"]
        ):
            raise InputError(
                f"{path}: has no column that tells the case. Name it 'case', or give --map case=COLUMN."
            )

    def read(self, row: Row) -> Iterator[LabelRow]:
        named = self._text(row, "criterion")
        ratings: dict[str | None, dict[str | None, Rating]] = defaultdict(dict)
        for criterion, rater, value in self._cells(row):
            if (rating := rating_from(value)) is not None:
                ratings[criterion or named][rater] = rating
        if not ratings:
            return
        key = self._text(row, "key")
        key = key if key and _KEY.fullmatch(key) else None
        entry = self._entry(row, keyed=bool(key))
        case_id = self._text(row, "id") or (self._made_up_id(entry) if entry else "")
        for criterion, given in ratings.items():
            name = criterion and criterion_name(criterion)
            stored = self._stored(row, criterion)
            yield LabelRow(row.place, case_id, name, given, stored, entry, key, self._details(row, bool(key)))

    def _text(self, row: Row, ours: str) -> str | None:
        column = self._own[ours]
        text = optional_text(row.values.get(column), column) if column else None
        return text and ((restored(text) if row.flat else text).strip() or None)

    def _cells(self, row: Row) -> Iterator[tuple[str | None, str | None, Any]]:
        """Each with its criterion and its rater, where the row tells them."""
        if rater := self._text(row, "rater"):
            self.raters[rater.casefold()] = rater
        for column in self.scores:
            value = nested(row, column)
            by_rater: Mapping[str | None, Any]
            if column in self._by_criterion:
                by_rater = {rater: {column: value}}
            elif isinstance(value, list):
                by_rater = {f"{column} {at}": item for at, item in enumerate(value, 1)}
            elif isinstance(value, Mapping) and not rater and not all(map(_CRITERIA.fullmatch, value)):
                by_rater = value
            else:
                by_rater = {column if column in self._panels else rater: value}
            for name, given in by_rater.items():
                for criterion, rating in given.items() if isinstance(given, Mapping) else [(None, given)]:
                    yield criterion, name, rating

    def _stored(self, row: Row, criterion: str | None) -> dict[str, Rating | None]:
        column = self._own["judge"]
        value = nested(row, column)
        if column is None or value is None:
            return {}
        return {
            str(judge): rating_from(given.get(criterion) if isinstance(given, Mapping) else given)
            for judge, given in (value if isinstance(value, Mapping) else {column: value}).items()
        }

    def _entry(self, row: Row, *, keyed: bool) -> Entry | None:
        if keyed:
            return None if row.flat else _exported_entry(row.values)
        content = row._replace(values={column: row.values.get(column) for column in self._content})
        entry = entry_with_any_question(content, self._plan)
        if entry.trace and (generator := self._text(row, "generator")):
            return Entry(entry.case, msgspec.structs.replace(entry.trace, model=generator))
        return entry

    @staticmethod
    def _made_up_id(entry: Entry) -> str:
        if entry.case.question:
            return entry.case.id
        if entry.trace is None:
            raise InputError("has a score, and no case. Fill in the case's id.")
        return digest(entry.trace)[:12]

    def _details(self, row: Row, keyed: bool) -> dict[str, Any]:
        details: dict[str, Any] = {"note": self._text(row, "note")}
        if (share := rating_from(self._text(row, "share"))) is not None:
            if isinstance(share, str) or not 0 <= share <= 1:
                raise InputError(f"'share' must be a number from 0 to 1, such as 0.75, not {kind_of(share)}.")
            details["share"] = share
        if keyed and row.flat:  # a sheet holds drawn cases only
            details["drawn"] = True
        elif keyed:
            details |= {
                name: as_flag(flag, name) for name in ("drawn", "blind") if (flag := self._text(row, name))
            }
            details |= {name: text for name in ("drawn_from", "time") if (text := self._text(row, name))}
            if top := as_number(self._text(row, "out_of"), "out_of"):
                details["out_of"] = top
        return details


def _exported_entry(values: Mapping[str, Any]) -> Entry:
    """Letter for letter, since the key is a hash of it."""
    try:
        subject = msgspec.convert(
            {**values, "case_id": str(values.get("case")), "sample": msgspec.convert(values, Sample)}, Subject
        )
    except msgspec.ValidationError as error:
        raise InputError(f"is not a label as 'judge calibrate --export' writes it: {error}.") from None
    return Entry(subject.case, subject.trace)
