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
_LINGERING_FLAGS: dict[int | None, str] = {
    FailureKind.RETRIEVER_MISS: "right_without_evidence",
    FailureKind.STALE_VERSION: "right_without_evidence",
    FailureKind.CONTEXT_TRUNCATION: "right_without_evidence",
    FailureKind.UNSUPPORTED_DETAIL: "unsupported_extras",
}
"""The flag that shows a category's fault to be there still, though the case passes."""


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
        results = [*runs.results(run_id, details=True, only=filings)]
        same_set = _is_same_test_set(earlier_run, results, run, now)
        for result in results:
            same_case = result.id in now and now[result.id].fingerprint == result.fingerprint
            # A filing of this very case outranks a later one of another case with its id.
            if same_case or (same_set and not (result.id in last and last[result.id][0])):
                last[result.id] = same_case, _Scored(earlier_run, result)
    filed_again = TriageStore(database).filings(run.id)

    def fate(filing: Filing, earlier: _Scored) -> Fate:
        found = _fate(filing, earlier, run, now.get(filing.case_id), database)
        # A person who files the case in this run too has seen that it is still wrong.
        return "open" if found in ("fixed", "changed") and filing.case_id in filed_again else found

    return [
        FollowedCase(filing, earlier.result.question, fate(filing, earlier))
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
    is_judge_error, same_answer = filing.category == FailureKind.JUDGE_ERROR, now.answer == then.answer
    if is_judge_error and same_answer and now.question == then.question:
        return _fate_of_judge_error(filing, earlier, _Scored(run, now), database)
    if now.fingerprint != then.fingerprint:
        return "edited"
    same_check = earlier.run.same_judge(run) or then.basis == now.basis == "evidence"
    if now.outcome == "fail":
        return "moved" if same_check and then.stage not in (None, now.stage) else "open"
    if now.is_unchecked or now.outcome == "unjudged" != then.outcome:
        return "unchecked"
    if is_judge_error:  # a verdict on another answer says nothing of the judge's error
        return "unchecked"
    same_context, suggestion = _have_same_context(now, then), Grader(earlier.run).standing(then).suggestion
    if then.outcome != "fail" and TriageStore(database).successors().get(suggestion or 0) != filing.category:
        # Only a person saw the fault, so only a person can say that it is gone.
        return "open" if same_answer and (same_context or now.answer is not None) else "changed"
    if not same_check or not all(is_scored(now, name) for name in _checks_that_count(then)):
        return "unchecked"
    if then.outcome != "fail":
        is_open = bool(Grader(run).standing(now).suggestion)
    else:
        kind = filing.category if filing.category <= max(FailureKind) else suggestion
        is_open = not {"varies", _LINGERING_FLAGS.get(kind)}.isdisjoint(now.flags)
        is_open |= same_answer and then.basis in _OF_THE_ANSWER_ALONE
    # Another verdict on the same text is the judge's noise.
    if is_open or (same_answer and same_context):
        return "open"
    return "unchecked" if same_answer and same_context is None and then.basis != "evidence" else "fixed"


def _checks_that_count(result: CaseResult) -> Iterator[str]:
    """The judged criteria that failed the case, or that a flawed pass was checked on."""
    if result.outcome != "fail":
        yield from (
            name for name in set(map(criterion_of, result.scores)) if name and is_scored(result, name)
        )
    elif result.basis != "evidence":
        yield result.basis or ""


def _have_same_context(one: CaseResult, other: CaseResult) -> bool | None:
    """None where it is not known, as in a run that was imported without its details."""
    ours, theirs = (result.trace.context if result.trace else None for result in (one, other))
    if ours is None or theirs is None:
        return None
    # An index that is built anew may give the same texts other ids.
    return {chunk.text or chunk.id for chunk in ours} == {chunk.text or chunk.id for chunk in theirs}


def _fate_of_judge_error(filing: Filing, earlier: _Scored, now: _Scored, database: Database) -> Fate:
    """It is fixed when another judge or reference gives the same answer the person's verdict."""
    for label in LabelStore(database).labels(blind=False):
        if label.rater != filing.rater or not is_scored(now.result, label.criterion):
            continue
        then, subject = subject_in(*earlier, label.criterion), subject_in(*now, label.criterion)
        if then and subject and then.key == label.key:
            said = verdict_from(now.result.assessments[label.criterion], subject).value or 0
            agrees = scale_for(now.run, label.criterion).nearest(said).value == label.value
            is_noise = subject.key == then.key and earlier.run.same_judge(now.run)
            return "fixed" if agrees and not is_noise else "open"
    return "unchecked"
