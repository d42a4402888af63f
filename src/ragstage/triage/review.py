"""Filing cases into the taxonomy, and what became of those that were filed before."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ragstage.calibration import (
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
from ragstage.metrics.names import criterion_of
from ragstage.records.run import CaseResult, Run
from ragstage.run.worst_cases import FailureKind, Grader
from ragstage.store.database import Database
from ragstage.store.runs import RunStore
from ragstage.triage.records import Analysis, Fate, Filing, QueuedCase, Tally
from ragstage.triage.store import TriageStore


class CorrectingLabel(NamedTuple):
    """A label that says what the judge should have said."""

    criterion: str
    level: Level
    clears: bool
    """Whether it is better than what the judge said."""


def analyse(run: Run, queue: Sequence[tuple[CaseResult, FailureKind]], database: Database) -> Analysis:
    """Returns the queue and the taxonomy. `run` may be a bare header: only filed cases are read."""
    store = TriageStore(database)
    categories, successors, filings = store.categories(), store.successors(), store.filings(run.id)
    names = {category.number: category.name for category in categories}

    def queued(result: CaseResult, suggestion: int) -> QueuedCase:
        filing = filings.get(result.id)
        filed = (filing.category, filing.rater, filing.note) if filing else (successors[suggestion], None, "")
        verdict = result.outcome, result.stage, result.detail
        return QueuedCase(result.id, result.question, *verdict, names[filed[0]], *filed[1:])

    filed = defaultdict(list)
    for result in RunStore(database).results(run.id, only=filings):
        filed[filings[result.id].category].append(queued(result, filings[result.id].category))
    suggested = Counter(successors[kind] for result, kind in queue if result.id not in filings)
    fates = follow_up(run, database)
    tallies = [
        Tally(one, filed[one.number], suggested[one.number], fates.get(one.number, {})) for one in categories
    ]
    return Analysis(run.id, run.total, [queued(*pair) for pair in queue], tallies)


def follow_up(run: Run, database: Database) -> dict[int, dict[Fate, list[str]]]:
    """Groups the cases that were filed in earlier runs by category, and by their fate in this run."""
    runs, filings = RunStore(database), TriageStore(database).filings_before(run.id)
    now = {result.id: result for result in runs.results(run.id, only=filings)}
    by_run = defaultdict(list)
    for filing in filings.values():
        by_run[filing.run_id].append(filing.case_id)
    fates: dict[int, dict[Fate, list[str]]] = {}
    grader = Grader(run)
    for run_id, case_ids in by_run.items():
        earlier_run = runs.find(run_id) or run
        same_judge = earlier_run.same_judge(run)
        for earlier in runs.results(run_id, only=case_ids):
            filing = filings[earlier.id]
            fate = _fate(filing, earlier, now.get(earlier.id), same_judge, grader)
            fates.setdefault(filing.category, {}).setdefault(fate, []).append(earlier.id)
    return fates


def corrections_for(run: Run, result: CaseResult) -> list[CorrectingLabel]:
    """Lists the labels that would contradict the judge, first those that clear the answer."""
    return sorted(_corrections(run, result), key=lambda one: (not one.clears, one.criterion != result.basis))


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
    possible = [(one.criterion, one.level.value) for one in corrections_for(run, result)]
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
            levels = scale_for(run, criterion).levels
            nearest = min(levels, key=lambda level: abs(level.value - said))
            yield from (
                CorrectingLabel(criterion, level, level.value > said)
                for level in levels[::-1]
                if level != nearest
            )


def _fate(
    filing: Filing, earlier: CaseResult, now: CaseResult | None, same_judge: bool, grader: Grader
) -> Fate:
    if now is None:
        return "absent"
    # For a judge error, another judge or a better reference is the very fix.
    is_judge_error = filing.category == FailureKind.JUDGE_ERROR
    if now.fingerprint != earlier.fingerprint and not is_judge_error:
        return "edited"
    if now.outcome == "fail":
        return "moved" if earlier.stage not in (None, now.stage) else "open"
    if now.is_unchecked or now.outcome == "unjudged" != earlier.outcome:
        return "unchecked"
    if earlier.basis != "evidence" and not (same_judge or is_judge_error):
        return "unchecked"
    if earlier.outcome == "fail":
        is_checked = earlier.basis == "evidence" or is_scored(now, earlier.basis or "")
        return "unchecked" if not is_checked else "open" if "varies" in now.flags else "fixed"
    judged = {criterion_of(name) for name in earlier.scores} - {criterion_of(name) for name in now.scores}
    return "open" if grader.standing(now).suggestion else "unchecked" if judged else "fixed"
