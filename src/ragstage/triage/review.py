"""Filing cases into the taxonomy, and the queue of those that wait."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ragstage.calibration import (
    LabelStore,
    Level,
    criteria_of,
    is_scored,
    rater_name,
    save_label,
    scale_for,
    subject_in,
    verdict_from,
    withdraw_label,
)
from ragstage.errors import InputError
from ragstage.records.run import CaseResult, Run
from ragstage.run.worst_cases import FailureKind
from ragstage.store.database import Database
from ragstage.store.runs import RunStore
from ragstage.triage.following import followed_cases
from ragstage.triage.records import Analysis, Category, Fate, Filing, FollowedCase, QueuedCase, Tally
from ragstage.triage.store import TriageStore


class CorrectingLabel(NamedTuple):
    """A label that says what the judge should have said."""

    criterion: str
    level: Level
    clears: bool
    """Whether it is better than what the judge said."""
    key: str
    """The key of the text that was judged."""


def analyse(run: Run, queue: Sequence[tuple[CaseResult, FailureKind]], database: Database) -> Analysis:
    """Returns the queue and the taxonomy. `run` may be a bare header: only filed cases are read."""
    store, followed = TriageStore(database), followed_cases(run, database)
    categories, successors, filings = store.categories(), store.successors(), store.filings(run.id)
    names = {category.number: category.name for category in categories}
    carried = carried_filings(followed)

    def row(result: CaseResult, category: int, **filed: Any) -> QueuedCase:
        verdict = result.outcome, result.stage, result.detail
        return QueuedCase(result.id, result.question, *verdict, names[category], **filed)

    def as_filed(result: CaseResult, filing: Filing) -> QueuedCase:
        others = [other for other in filings[result.id] if other != filing]
        return row(result, filing.category, filed_by=filing.rater, note=filing.note, others=others)

    def queued(result: CaseResult, suggestion: int) -> QueuedCase:
        if result.id in filings:
            return as_filed(result, filings[result.id][-1])
        if earlier := carried.get(result.id):
            return row(result, earlier.category, filed_by=None, note=earlier.note, earlier_by=earlier.rater)
        return row(result, successors[suggestion], filed_by=None)

    filed = defaultdict(list)
    for result in RunStore(database).results(run.id, only=filings):
        for category, filing in {filing.category: filing for filing in filings[result.id]}.items():
            filed[category].append(as_filed(result, filing))
    rows = [queued(*pair) for pair in queue]
    suggested = Counter(case.category for case in rows if case.filed_by is None)

    def tally(category: Category) -> Tally:
        own = [case for case in followed if case.filing.category == category.number]
        earlier: dict[Fate, list[str]] = {}
        for case_id, fate in {case.filing.case_id: case.fate for case in own}.items():
            earlier.setdefault(fate, []).append(case_id)
        return Tally(category, filed[category.number], suggested[category.name], earlier, own)

    return Analysis(run.id, run.total, rows, list(map(tally, categories)))


def carried_filings(followed: Sequence[FollowedCase]) -> dict[str, Filing]:
    """By case, the earlier filing whose category still applies, as far as is known."""
    return {case.filing.case_id: case.filing for case in followed if case.fate in ("open", "unchecked")}


def corrections_for(run: Run, result: CaseResult, rater: str, database: Database) -> list[CorrectingLabel]:
    """Lists the labels that would contradict the judge, the likeliest first.

    That is the one that the rater chose before, then another rater's, then one that clears the answer.
    """
    raters = defaultdict(list)
    for label in LabelStore(database).labels(blind=False):
        raters[label.key, label.value].append(label.rater)

    def unlikeliness(one: CorrectingLabel) -> tuple[bool, ...]:
        chosen_by = raters[one.key, one.level.value]
        return (
            rater_name(rater) not in chosen_by,
            not chosen_by,
            not one.clears,
            one.criterion != result.basis,
        )

    return sorted(_corrections(run, result), key=unlikeliness)


def file_case(
    run: Run,
    result: CaseResult,
    category: int,
    database: Database,
    *,
    rater: str,
    note: str = "",
    correction: tuple[str, float] | None = None,
) -> None:
    """Files a case. A judge error also saves a label: `correction`, or else the likeliest one."""
    store, rater = TriageStore(database), rater_name(rater)
    possible = [(one.criterion, one.level.value) for one in corrections_for(run, result, rater, database)]
    kept = None
    if category == FailureKind.JUDGE_ERROR:
        if not possible:
            raise InputError(
                f"No judge scored case '{result.id}', so it is no judge error. Pick another category."
            )
        kept, value = correction or possible[0]
        if (kept, value) not in possible:
            raise InputError(f"A label of {value:g} for {kept} does not correct the judge. Pick another.")
        save_label(run, result.id, kept, rater, value, database, drawn=False, blind=False, note=note or None)
    store.file(run.id, result.id, category, rater=rater, note=note)
    # Filing anew takes back the label of an earlier judge error, but only the rater's own.
    for criterion in {criterion for criterion, _ in possible} - {kept}:
        withdraw_label(run, result.id, criterion, rater, database, blind=False)


def _corrections(run: Run, result: CaseResult) -> Iterator[CorrectingLabel]:
    for criterion in criteria_of(run):
        subject = subject_in(run, result, criterion) if is_scored(result, criterion) else None
        if subject:
            said = verdict_from(result.assessments[criterion], subject).value or 0
            scale = scale_for(run, criterion)
            yield from (
                CorrectingLabel(criterion, level, level.value > said, subject.key)
                for level in scale.levels[::-1]
                if level != scale.nearest(said)
            )
