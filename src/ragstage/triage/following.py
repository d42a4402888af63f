"""What became of the cases that people filed in earlier runs."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ragstage.calibration import LabelStore, is_scored, scale_for, subject_in, verdict_from
from ragstage.metrics.names import criterion_of
from ragstage.records.run import CaseResult, Run
from ragstage.run.worst_cases import FailureKind, Grader
from ragstage.store.database import Database
from ragstage.store.runs import RunStore
from ragstage.triage.records import Fate, Filing, FollowedCase
from ragstage.triage.store import TriageStore

_OF_THE_ANSWER_ALONE = ("correctness", "answer_relevance")


class _Scored(NamedTuple):
    run: Run
    result: CaseResult


def followed_cases(run: Run, database: Database) -> list[FollowedCase]:
    """Follows each case of this test set from the last run in which it was filed, once for each reviewer."""
    runs, by_run = RunStore(database), defaultdict[str, dict[str, list[Filing]]](dict)
    # A rescoring holds old answers, so it says nothing of what was filed in the runs after its original.
    origin = run
    while origin.rescores and (original := runs.find(origin.rescores)):
        origin = original
    for filing in TriageStore(database).filings_up_to(origin.id):
        if filing.run_id != run.id:
            by_run[filing.run_id].setdefault(filing.case_id, []).append(filing)
    ids = {case_id for filings in by_run.values() for case_id in filings}
    now = {result.id: result for result in runs.results(run.id, details=True, only=ids)}
    last: dict[str, tuple[bool, _Scored]] = {}
    for run_id, filings in by_run.items():
        earlier_run = runs.require(run_id)
        results = runs.results(run_id, details=True, only=filings)
        same_set = _is_same_test_set(earlier_run, results, run, now)
        for result in results:
            same_case = result.id in now and now[result.id].fingerprint == result.fingerprint
            # A filing of this very case outranks a later one of another case with its id.
            if same_case or (same_set and not (result.id in last and last[result.id][0])):
                last[result.id] = same_case, _Scored(earlier_run, result)
    return [
        FollowedCase(filing, earlier.result.question, _fate(filing, earlier, run, now.get(case_id), database))
        for case_id, (_, earlier) in last.items()
        for filing in by_run[earlier.run.id][case_id]
    ]


def _is_same_test_set(earlier: Run, filed: list[CaseResult], run: Run, now: dict[str, CaseResult]) -> bool:
    """A test set is edited, renamed and passed as a list, so it is also known by its questions."""
    kept = sum(result.id in now and now[result.id].question == result.question for result in filed)
    return run.shares_test_set(earlier) or 2 * kept >= len(filed)


def _fate(filing: Filing, earlier: _Scored, run: Run, now: CaseResult | None, database: Database) -> Fate:
    if now is None:
        return "absent"
    then = earlier.result
    if filing.category == FailureKind.JUDGE_ERROR and (now.question, now.answer) == (
        then.question,
        then.answer,
    ):
        return _fate_of_judge_error(filing, earlier, _Scored(run, now), database)
    if now.fingerprint != then.fingerprint:
        return "edited"
    same_check = earlier.run.same_judge(run) or then.basis == now.basis == "evidence"
    if now.outcome == "fail":
        return "moved" if same_check and then.stage not in (None, now.stage) else "open"
    if now.is_unchecked or now.outcome == "unjudged" != then.outcome:
        return "unchecked"
    same_answer, same_context = now.answer == then.answer, _have_same_context(now, then)
    if then.outcome != "fail" and not Grader(earlier.run).standing(then).suggestion:
        # Only a person saw the fault, so only a person can say that it is gone.
        return "open" if same_answer and (same_context or now.answer is not None) else "changed"
    if not same_check or not all(is_scored(now, name) for name in _checks_that_count(then)):
        return "unchecked"
    if then.outcome != "fail":
        is_open = (same_answer and same_context) or bool(Grader(run).standing(now).suggestion)
    else:  # another verdict on the same text is the judge's noise
        is_same = same_answer and (same_context or then.basis in _OF_THE_ANSWER_ALONE)
        is_open = is_same or "varies" in now.flags
    return "open" if is_open else "fixed"


def _checks_that_count(result: CaseResult) -> Iterator[str]:
    """The judged criteria that failed the case, or that a flawed pass was checked on."""
    if result.outcome != "fail":
        yield from (
            name for name in set(map(criterion_of, result.scores)) if name and is_scored(result, name)
        )
    elif result.basis != "evidence":
        yield result.basis or ""


def _have_same_context(one: CaseResult, other: CaseResult) -> bool:
    """False where it is not known, as in a run that was imported without its details."""
    ours, theirs = (result.trace.context if result.trace else None for result in (one, other))
    if ours is None or theirs is None:
        return False
    return [(chunk.id, chunk.text) for chunk in ours] == [(chunk.id, chunk.text) for chunk in theirs]


def _fate_of_judge_error(filing: Filing, earlier: _Scored, now: _Scored, database: Database) -> Fate:
    """It is fixed when the same answer gets the verdict that the person gave, by any judge or reference."""
    for label in LabelStore(database).labels(blind=False):
        if label.rater != filing.rater or not is_scored(now.result, label.criterion):
            continue
        then, subject = subject_in(*earlier, label.criterion), subject_in(*now, label.criterion)
        if then and subject and then.key == label.key:
            said = verdict_from(now.result.assessments[label.criterion], subject).value or 0
            return (
                "fixed" if scale_for(now.run, label.criterion).nearest(said).value == label.value else "open"
            )
    return "unchecked"
