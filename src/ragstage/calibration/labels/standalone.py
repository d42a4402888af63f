"""Labels in a file that brings its own answers or verdicts, and so needs no run."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from msgspec.structs import replace

from ragstage.calibration.labels.labelling import rater_name
from ragstage.calibration.labels.reader import LabelRequest, LabelRow
from ragstage.calibration.labels.records import JudgeVerdict, Rated, Rubrics, Scale
from ragstage.calibration.labels.scales import (
    known_criteria,
    level_of,
    scale_of,
    scale_spanning,
    value_on,
    whole_numbers,
)
from ragstage.calibration.labels.subjects import subject_of
from ragstage.calibration.labels.tables import Rating
from ragstage.errors import InputError
from ragstage.formats.values import errors_at
from ragstage.metrics.lists import with_context
from ragstage.records.case import Case
from ragstage.records.judgement import JudgeInfo

_UNNAMED = "score"


def rated_in_file(
    rows: Sequence[LabelRow], request: LabelRequest, rubrics: Rubrics
) -> tuple[dict[str, Scale], dict[str, list[Rated]], list[str]]:
    """The scales and the labels, by criterion, and notes for the reader."""
    notes, wanted, bounds = [], request.wanted, request.scale
    unnamed = [row for row in rows if row.criterion is None]
    if unnamed and len(wanted) > 1:
        raise InputError(f"{unnamed[0].place}: names no criterion, so give --criterion only once.")
    default = wanted[0] if wanted else _evident_criterion(unnamed)
    if unnamed and not wanted and default != _UNNAMED:
        notes.append(f"Going by the columns, the labels are for {default}. If not, give --criterion.")
    # A file's "clarity" is what --criterion calls rubric.clarity.
    renamed = {name.removeprefix("rubric."): name for name in wanted if name.startswith("rubric.")}
    by_criterion = defaultdict(list)
    for row in rows:
        by_criterion[renamed.get(row.criterion or "", row.criterion or default)].append(row)
    scales, rated = {}, {}
    for name in wanted or by_criterion:
        if not (own := by_criterion.get(name)):
            raise InputError(f"There are no labels for {name}, only for {', '.join(by_criterion)}.")
        items = [_unrated(row, name, rubrics) for row in own]
        if any(item.subject for item in items) and not any(row.stored for row in own):
            scales[name] = scale_of(name, rubrics)  # a judge will be asked, and it scores on this scale
        else:
            scales[name] = whole_numbers(name, *bounds) if bounds else _evident_scale(name, own, rubrics)
        rated[name] = _merged(own, items, scales[name], request.rater)
    return scales, rated, notes


def _evident_criterion(rows: Sequence[LabelRow]) -> str:
    entries = [(row.entry.case, row.entry.trace) for row in rows if row.entry and row.entry.trace]
    has_answer = any(trace.answer is not None for _, trace in entries)
    if any(trace.all_chunks for _, trace in entries):
        return "faithfulness" if has_answer else "retrieval"
    has_reference = any(case.reference or case.facts for case, _ in entries)
    return "correctness" if has_answer and has_reference else _UNNAMED


def _unrated(row: LabelRow, criterion: str, rubrics: Rubrics) -> Rated:
    """The row's answer, with a subject if a judge could be asked about it."""
    case = replace(row.entry.case, id=row.case_id) if row.entry else Case(row.case_id, "")
    trace = row.entry and row.entry.trace
    judge = JudgeInfo("", "", dict(rubrics))
    known = criterion in known_criteria(rubrics)
    if known and trace and (subject := subject_of(criterion, case, with_context(trace, None), judge)):
        return Rated.of(subject, {})
    model, answer = (trace.model, trace.answer) if trace else (None, None)
    return Rated(case.id, {}, None, case.group, model, case.question, answer)


def _evident_scale(criterion: str, rows: Sequence[LabelRow], rubrics: Rubrics) -> Scale:
    """The criterion's usual scale if all labels are on it, and otherwise the one that they span."""
    labels = {value for row in rows for value in row.ratings.values() if isinstance(value, float)}
    if criterion in known_criteria(rubrics) or criterion.startswith("rubric."):
        scale = scale_of(criterion, rubrics)
        if all(map(scale.holds, labels)):
            return scale
    verdicts = {value for row in rows for value in row.stored.values() if isinstance(value, float)}
    return scale_spanning(criterion, labels or {0, 1}, verdicts)


def _merged(rows: Sequence[LabelRow], items: Sequence[Rated], scale: Scale, rater: str | None) -> list[Rated]:
    """Gathers the labels and stored verdicts of all rows about the same answer to the same case."""

    @cache
    def verdict(rating: Rating | None) -> JudgeVerdict:
        value = None if rating is None else value_on(scale, rating)
        return JudgeVerdict(value, "the stored verdict is not a score" if value is None else "")

    merged: dict[tuple[str, str | None], Rated] = {}
    for row, fresh in zip(rows, items, strict=True):
        item = merged.setdefault((fresh.id, fresh.subject.key if fresh.subject else fresh.answer), fresh)
        with errors_at(row.place):
            for name, rating in row.ratings.items():
                who, value = rater_name(name or rater), level_of(scale, rating)
                if item.ratings.setdefault(who, value) != value:
                    raise row.given_twice(who)
        item.stored.update({judge: verdict(rating) for judge, rating in row.stored.items()})
    return list(merged.values())
