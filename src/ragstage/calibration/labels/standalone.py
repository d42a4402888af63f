"""Labels in a file that brings its own answers or verdicts, and so needs no run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, partial

from msgspec.structs import replace

from ragstage.calibration.labels.importing import checked_value, given_twice
from ragstage.calibration.labels.labelling import rater_name
from ragstage.calibration.labels.reader import LabelRequest, LabelRow
from ragstage.calibration.labels.records import JudgeVerdict, Rated, Scale, Subject
from ragstage.calibration.labels.scales import (
    known_criteria,
    scale_of,
    scale_spanning,
    value_on,
    whole_numbers,
)
from ragstage.calibration.labels.subjects import subject_of
from ragstage.calibration.labels.tables import Rating
from ragstage.errors import InputError
from ragstage.metrics.lists import with_context
from ragstage.records.judgement import JudgeInfo, RubricInfo
from ragstage.records.trace import Trace

_UNNAMED = "score"


def rated_in_file(
    rows: Sequence[LabelRow], request: LabelRequest, rubrics: Mapping[str, RubricInfo]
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
    scales, rated, judge = {}, {}, JudgeInfo("", "", dict(rubrics))
    for name in wanted or by_criterion:
        if not (own := by_criterion.get(name)):
            raise InputError(f"There are no labels for {name}, only for {', '.join(by_criterion)}.")
        subjects = [_subject(row, name, judge) if name in known_criteria(rubrics) else None for row in own]
        if any(subjects) and not any(row.stored for row in own):  # a judge will be asked, on its own scale
            scales[name] = scale_of(name, rubrics)
        else:
            scales[name] = whole_numbers(name, *bounds) if bounds else _evident_scale(name, own, rubrics)
        rated[name] = _merged(own, subjects, scales[name], request.rater)
    return scales, rated, notes


def _evident_criterion(rows: Sequence[LabelRow]) -> str:
    entries = [(row.entry.case, row.entry.trace) for row in rows if row.entry and row.entry.trace]
    has_answer = any(trace.answer is not None for _, trace in entries)
    if any(trace.all_chunks for _, trace in entries):
        return "faithfulness" if has_answer else "retrieval"
    has_reference = any(case.reference or case.facts for case, _ in entries)
    return "correctness" if has_answer and has_reference else _UNNAMED


def _subject(row: LabelRow, criterion: str, judge: JudgeInfo) -> Subject | None:
    if row.entry is None or row.entry.trace is None:
        return None
    case = replace(row.entry.case, id=row.case_id)
    return subject_of(criterion, case, with_context(row.entry.trace, None), judge)


def _evident_scale(criterion: str, rows: Sequence[LabelRow], rubrics: Mapping[str, RubricInfo]) -> Scale:
    """The criterion's usual scale if all labels are on it, and otherwise the one that they span."""
    labels = {value for row in rows for value in row.ratings.values() if isinstance(value, float)}
    if criterion in known_criteria(rubrics) or criterion.startswith("rubric."):
        scale = scale_of(criterion, rubrics)
        if all(map(scale.holds, labels)):
            return scale
    verdicts = {value for row in rows for value in row.stored.values() if isinstance(value, float)}
    return scale_spanning(criterion, labels or {0, 1}, verdicts)


def _merged(
    rows: Sequence[LabelRow], subjects: Sequence[Subject | None], scale: Scale, rater: str | None
) -> list[Rated]:
    """Rows about the same answer to the same case become one."""
    merged: dict[tuple[str, str | None], Rated] = {}
    verdict = cache(partial(_verdict, scale))
    for row, subject in zip(rows, subjects, strict=True):
        fresh = Rated.of(subject, {}) if subject else _without_subject(row)
        item = merged.setdefault((row.case_id, subject.key if subject else fresh.answer), fresh)
        for name, rating in row.ratings.items():
            who, value = rater_name(name or rater), checked_value(scale, rating, row.place)
            if item.ratings.setdefault(who, value) != value:
                raise given_twice(row, who)
        item.stored.update({judge: verdict(rating) for judge, rating in row.stored.items()})
    return list(merged.values())


def _without_subject(row: LabelRow) -> Rated:
    case = row.entry and row.entry.case
    trace = (row.entry and row.entry.trace) or Trace()
    group, question = (case.group, case.question) if case else (None, "")
    return Rated(row.case_id, {}, None, group, trace.model, question, trace.answer)


def _verdict(scale: Scale, rating: Rating | None) -> JudgeVerdict:
    value = None if rating is None else value_on(scale, rating)
    return JudgeVerdict(value, "the stored verdict is no score" if value is None else "")
