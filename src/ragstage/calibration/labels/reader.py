"""Reading labels: a filled sheet, an export, or any table of scores with or without the answers."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from ragstage.calibration.labels.records import Subject
from ragstage.calibration.labels.tables import RatedTable, Rating, rating_from, structured_cell
from ragstage.errors import InputError
from ragstage.formats.layouts import KNOWN_COLUMNS
from ragstage.formats.spreadsheet import restored
from ragstage.formats.tables import Row, column_key
from ragstage.formats.values import as_flag, as_number, errors_at, kind_of, optional_text
from ragstage.records.base import digest
from ragstage.records.judgement import Sample
from ragstage.records.trace import Entry

_OWN = {
    "id": ("case", "case_id", "id"),
    "criterion": ("criterion", "metric"),
    "rater": ("rater", "annotator", "labeller", "labeler", "reviewer"),
    "generator": ("generator",),
    "note": ("note", "notes", "comment"),
    "score": (),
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
_KEY = re.compile(r"k[0-9a-f]{24}")


@dataclass(frozen=True)
class LabelRequest:
    """Which labels a command was given, and how to read their files."""

    sources: Sequence[str] = ()
    """Runs and files, in any order."""
    criteria: Sequence[str] = ()
    columns: Mapping[str, str] = field(default_factory=dict)
    rater_columns: Sequence[str] = ()
    rater: str | None = None
    """For rows that name none."""
    random: bool = False
    """Whether the files label a sample that the user drew at random from the run."""
    scale: tuple[float, float] | None = None
    rubrics: str | None = None

    @property
    def wanted(self) -> list[str]:
        return [criterion_name(name) for name in self.criteria]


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

    def given_twice(self, rater: str) -> InputError:
        return InputError(
            f"'{rater}' gave case '{self.case_id}' another score in an earlier row. Keep one, or tell the "
            "raters apart in a 'rater' column."
        )


def read_labels(path: str, request: LabelRequest) -> list[LabelRow]:
    """Reads the rows that have a score."""
    table = _LabelTable(path, request)
    rows: list[LabelRow] = []
    for row in table.rows:
        with errors_at(row.place):
            rows += table.read(row)
    if not rows:
        raise InputError(f"{path}: no row has a score in '{table.scores[0]}'. Fill some in, and save it.")
    unsigned = next((row for row in rows if row.key and None in row.ratings), None)
    if not (unsigned and table.raters):
        return rows
    if len(table.raters) > 1:
        raise InputError(f"{unsigned.place}: names no rater, and the sheet has several. Fill in each row's.")
    (name,) = table.raters.values()  # one name on a sheet stands for all of its rows
    return [replace(row, ratings={who or name: given for who, given in row.ratings.items()}) for row in rows]


def criterion_name(typed: str) -> str:
    name = typed.strip()
    return f"rubric.{name[7:]}" if name.lower().startswith("rubric.") else re.sub(r"[ -]+", "_", name.lower())


class _LabelTable(RatedTable):
    def __init__(self, path: str, request: LabelRequest) -> None:
        mapped = {"id" if ours == "case" else ours: theirs for ours, theirs in request.columns.items()}
        super().__init__(path, _OWN, mapped, (*KNOWN_COLUMNS, *_SCORES, *request.rater_columns))
        score = [self.own["score"]] if "score" in self.own else []
        self._panels = [self.column_named(name) for name in request.rater_columns]
        self.raters: dict[str, str] = {}
        """The names seen so far in the rater column, each in one spelling."""
        if not (score or self._panels):
            by_key = {column_key(column): column for column in self.columns}
            score = [by_key[key] for key in _SCORES if key in by_key]
            self._panels = [column for key, column in by_key.items() if _PANELS.fullmatch(key)]
        by_criterion = [column for column in self.columns if _CRITERIA.fullmatch(column.strip())]
        self._by_criterion = [] if score or self._panels else by_criterion
        self.scores = [*score, *self._panels, *self._by_criterion]
        if len(score) > 1:
            raise InputError(
                f"{path}: both '{score[0]}' and '{score[1]}' could hold people's labels. Say which: "
                f"--map score={score[1]}"
            )
        if not self.scores:
            raise InputError(
                f"{path}: has no column of labels, only: {', '.join(self.columns)}. Name it 'score', or give "
                "--map score=COLUMN, or --rater-column COLUMN for each rater."
            )
        taken = {*self.scores, *(column for ours, column in self.own.items() if ours != "id")}
        self.plan_cases(taken, **({"id": self.own["id"]} if "id" in self.own else {}))
        present = {*self.plan.fields.values(), *self.plan.paths, *self.own}
        if present.isdisjoint(("id", "question", "answer", "key")):
            raise InputError(f"{path}: has no column of case ids. Name it 'case', or give --map case=COLUMN.")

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
        case_id, entry = self._case(row, keyed=bool(key))
        for criterion, given in ratings.items():
            name = criterion and criterion_name(criterion)
            stored = self._stored(row, criterion)
            yield LabelRow(row.place, case_id, name, given, stored, entry, key, self._details(row, bool(key)))

    def _text(self, row: Row, ours: str) -> str | None:
        column = self.own.get(ours)
        text = optional_text(row.values.get(column), column) if column else None
        return text and ((restored(text) if row.flat else text).strip() or None)

    def _cells(self, row: Row) -> Iterator[tuple[str | None, str | None, Any]]:
        """Each score in the row, after its criterion and its rater where the row names them."""
        if rater := self._text(row, "rater"):
            self.raters[rater.casefold()] = rater
        for column in self.scores:
            value = structured_cell(row, column)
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
        column = self.own.get("judge")
        value = structured_cell(row, column)
        if column is None or value is None:
            return {}
        return {
            str(judge): rating_from(given.get(criterion) if isinstance(given, Mapping) else given)
            for judge, given in (value if isinstance(value, Mapping) else {column: value}).items()
        }

    def _case(self, row: Row, *, keyed: bool) -> tuple[str, Entry | None]:
        """The case's id, and its text. A sheet's text is only a copy, which a spreadsheet may change."""
        case_id = self._text(row, "id")
        if keyed and row.flat:
            return case_id or "", None
        entry = _exported_entry(row.values) if keyed else self.entry(row)
        if entry.trace and (generator := self._text(row, "generator")):
            entry = Entry(entry.case, msgspec.structs.replace(entry.trace, model=generator))
        if not (case_id or entry.case.question or entry.trace):
            raise InputError("has a score, and no case. Fill in the case's id.")
        return case_id or (entry.case.id if entry.case.question else digest(entry.trace)[:12]), entry

    def _details(self, row: Row, keyed: bool) -> dict[str, Any]:
        details: dict[str, Any] = {"note": self._text(row, "note")}
        if (share := rating_from(self._text(row, "share"))) is not None:
            if isinstance(share, str) or not 0 <= share <= 1:
                raise InputError(f"'share' must be a number from 0 to 1, such as 0.75, not {kind_of(share)}.")
            details["share"] = share
        if keyed and row.flat:  # a sheet holds drawn cases only
            details["drawn"] = True
        elif keyed:
            for name in ("drawn", "blind", "drawn_from", "time"):
                if text := self._text(row, name):
                    details[name] = as_flag(text, name) if name in ("drawn", "blind") else text
            if top := as_number(self._text(row, "out_of"), "out_of"):
                details["out_of"] = top
        return details


def _exported_entry(values: Mapping[str, Any]) -> Entry:
    """Reads an export's text unchanged, since the key is a hash of it."""
    try:
        sample = msgspec.convert(values, Sample)
        subject = msgspec.convert({**values, "case_id": str(values.get("case")), "sample": sample}, Subject)
    except msgspec.ValidationError as error:
        raise InputError(f"is not a label as 'judge calibrate --export' writes it: {error}.") from None
    return Entry(subject.case, subject.trace)
