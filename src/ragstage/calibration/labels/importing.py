"""Saving the labels of a sheet, an export or a table, each on the exact answer that it was given for."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from ragstage.calibration.labels.labelling import missing_details_error, rater_name
from ragstage.calibration.labels.reader import LabelRequest, LabelRow
from ragstage.calibration.labels.records import UNNAMED_RATER, Label, Rubrics, Scale, Subject
from ragstage.calibration.labels.scales import level_of, scale_of
from ragstage.calibration.labels.subjects import (
    criteria_of,
    detailed_results,
    population_of,
    subject_in,
    subject_of,
)
from ragstage.calibration.labels.tables import Rating
from ragstage.calibration.store import LabelStore
from ragstage.errors import InputError, did_you_mean
from ragstage.formats.values import errors_at
from ragstage.records.run import Run
from ragstage.records.trace import Trace
from ragstage.store.database import Database
from ragstage.text.wording import some


def import_rows(
    rows: Sequence[LabelRow], run: Run | None, request: LabelRequest, rubrics: Rubrics, database: Database
) -> list[str]:
    """Saves every label or, if a row is at fault, none. Returns notes for the reader."""
    store, finder = LabelStore(database), _SubjectFinder(rows, run, request.wanted, database)
    earlier = {(label.key, label.rater): label.value for label in store.labels()}
    drawn, population = store.drawn(), population_of(run) if run and request.random else None
    subjects, labels = {}, dict[tuple[str, str, bool], Label]()
    for row in rows:
        with errors_at(row.place):
            for criterion in [row.criterion] if row.criterion else request.wanted:
                scale_of(criterion, rubrics)  # refuses an unknown one, before its row could be left out
            if (subject := finder.subject(row)) is None:
                continue
            subjects[subject.key], scale = subject, scale_of(subject.criterion, rubrics)
            for name, rating in row.ratings.items():
                label = _label(row, subject, rater_name(name or request.rater), scale, rating)
                label = replace(label, drawn=label.drawn or subject.key in drawn)
                if population and not row.key:
                    label = replace(label, drawn=True, drawn_from=population)
                if labels.setdefault((label.key, label.rater, label.blind), label).value != label.value:
                    raise row.given_twice(label.rater)
                is_unnamed = not (name or request.rater)
                if is_unnamed and earlier.get((label.key, label.rater), label.value) != label.value:
                    raise InputError(
                        "names no rater, and differs from a saved label that names none either. For a second "
                        f"person give --rater NAME; to correct the first, --rater {UNNAMED_RATER}."
                    )
    if not labels:
        raise InputError(f"None of the labels fits: {finder.notes()[0]}")
    saved = store.save(subjects.values(), list(labels.values()))
    tied = f" They are for the answers of run {run.id}." if run and not all(row.key for row in rows) else ""
    return [f"Labels read: {len(labels):,}, of which {saved:,} new or changed.{tied}", *finder.notes()]


def _label(row: LabelRow, subject: Subject, rater: str, scale: Scale, rating: Rating) -> Label:
    details = {"out_of": scale.out_of, **row.details}
    on_earlier_scale = isinstance(rating, float) and details["out_of"] != scale.out_of
    value = float(rating) if on_earlier_scale else level_of(scale, rating)
    label = Label(subject.key, subject.criterion, subject.case_id, rater, value, **details)
    if subject.criterion != "faithfulness":
        return replace(label, share=None)
    if isinstance(rating, float) and rating != value:
        return replace(label, share=rating)
    if label.share is not None and (label.share == 1) != value:
        raise InputError(
            f"a score of {value:g} and a share of {label.share:g} contradict each other. An answer passes "
            "only if all of it is supported."
        )
    return label


class _SubjectFinder:
    """Finds the answer that each row labels, and notes the rows that fit none."""

    def __init__(
        self, rows: Sequence[LabelRow], run: Run | None, wanted: Sequence[str], database: Database
    ) -> None:
        self._run, self._wanted = run, wanted
        self._stored = LabelStore(database).subjects({row.key for row in rows if row.key})
        self._ids = {result.id for result in run.cases} if run else set()
        self._respelled = defaultdict(list)
        for case_id in self._ids:
            self._respelled[_loosely(case_id)].append(case_id)
        ids = {self._case_id(row) for row in rows if row.key not in self._stored}
        self._results = detailed_results(run, ids & self._ids, database) if run else {}
        self._left_out: dict[str, list[str]] = defaultdict(list)

    def subject(self, row: LabelRow) -> Subject | None:
        if row.key:
            return self._keyed(row, row.key)
        if self._run is None:
            raise InputError("has no answer, and the store has no run with a judge. Name the labelled run.")
        choices = [row.criterion] if row.criterion else self._wanted or criteria_of(self._run)
        if len(choices) != 1:
            raise InputError(
                "does not say what was scored. Add a 'criterion' column, or give one --criterion: "
                f"{', '.join(choices) or 'the run has no judged scores'}."
            )
        case_id, criterion = self._case_id(row), choices[0]
        if case_id not in self._ids:
            hint = did_you_mean(case_id, sorted(self._ids)[:5000])
            raise InputError(
                f"run {self._run.id} has no case '{case_id}'.{hint} Fix it, or name another run."
            )
        if case_id not in self._results:
            raise missing_details_error(self._run)
        result = self._results[case_id]
        subject = subject_in(self._run, result, criterion)
        stated = (row.entry and row.entry.trace) or Trace()
        context = [chunk.text or "" for chunk in stated.context or ()]
        if subject is None:
            self._left_out[f"nothing to judge for {criterion}"].append(case_id)
        elif stated.answer is not None and stated.answer.split() != (result.answer or "").split():
            self._left_out["another answer than the one labelled"].append(case_id)
        elif context and subject.sample.context and _words(context) != _words(subject.sample.context):
            self._left_out["another context than the one labelled"].append(case_id)
        else:
            return subject
        return None

    def notes(self) -> list[str]:
        return [f"Left out, as the run has {cause}: {some(ids)}." for cause, ids in self._left_out.items()]

    def _keyed(self, row: LabelRow, key: str) -> Subject:
        """Finds the subject of a key: in an export's own line, or for a sheet in the store or the run."""
        subject = None
        if row.entry and row.entry.trace and row.criterion:
            subject = subject_of(row.criterion, row.entry.case, row.entry.trace, None)
        elif stored := self._stored.get(key):
            subject = replace(stored, case_id=row.case_id) if row.case_id in self._ids else stored
        elif self._run and row.criterion and (result := self._results.get(self._case_id(row))):
            subject = subject_in(self._run, result, row.criterion)
        if subject and subject.key == key:
            return subject
        if row.entry:
            raise InputError("its text was edited after labelling. Restore it, or delete the line.")
        raise InputError(
            "this store does not hold the answer that the row was drawn for. Read the sheet in "
            "the project where it was written, or name the run file (written with --full) beside it."
        )

    def _case_id(self, row: LabelRow) -> str:
        """The row's id as the run spells it. A spreadsheet turns 007 into 7, and people type Q1 for q1."""
        alike = self._respelled.get(_loosely(row.case_id), ())
        return alike[0] if len(alike) == 1 else row.case_id


def _loosely(case_id: str) -> str:
    number = case_id.removesuffix(".0")
    return number.lstrip("0") if number.isdecimal() else case_id.casefold()


def _words(texts: Iterable[str]) -> list[str]:
    return " ".join(texts).split()
