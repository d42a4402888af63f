"""What people label in a run's cases, and the judge's verdict on the same scale."""

import hashlib
from collections.abc import Collection

from msgspec.structs import replace

from ragstage.calibration.labels.records import JudgeVerdict, Rubrics, Subject
from ragstage.metrics.judged import expects_answer, judged_score, sample_for
from ragstage.metrics.names import criterion_of
from ragstage.records.base import digest
from ragstage.records.case import Case
from ragstage.records.judgement import Assessment, JudgeInfo
from ragstage.records.run import CaseResult, Run, skimmed
from ragstage.records.trace import Trace
from ragstage.store.database import Database
from ragstage.store.runs import RunStore


def subject_of(criterion: str, case: Case, trace: Trace, judge: JudgeInfo | None) -> Subject | None:
    """What a judge is shown of this answer, or None where there is nothing to judge."""
    sample = sample_for(criterion, case, trace, judge)
    if isinstance(sample, Assessment):
        return None
    # A reference that declines is not shown to the judge, but stored labels have it in their keys.
    keyed = sample_for(criterion, replace(case, answerable=case.expects_answer), trace, judge)
    shown = [getattr(keyed, field) for field in ("question", "answer", "context", "reference", "facts")]
    turns = [(turn.role, turn.content) for turn in sample.history]
    # The letter keeps a spreadsheet from reading the key as a number.
    key = "k" + digest(criterion, shown, turns, criterion == "correctness" and case.expects_answer)
    return Subject(key, criterion, case.id, sample, expects_answer(case), case.group, trace.model)


def subject_in(run: Run, result: CaseResult, criterion: str) -> Subject | None:
    case, trace = result.case, result.trace
    return subject_of(criterion, case, trace, run.judge) if case and trace else None


def verdict_from(assessment: Assessment, subject: Subject) -> JudgeVerdict:
    if assessment.status != "scored":
        return JudgeVerdict(None, assessment.reason, assessment.status == "failed")
    if subject.criterion == "retrieval":
        return JudgeVerdict(assessment.grades[0], assessment.reason)
    if subject.criterion == "faithfulness":
        faults = [f"Not supported: {c.text}" for c in assessment.claims if c.verdict != "supported"]
        return JudgeVerdict(float(not faults), assessment.reason or next(iter(faults), ""))
    score = judged_score(subject.criterion, assessment, subject.case, subject.trace, None)
    return JudgeVerdict(score.value, score.reason or "")


def criteria_of(run: Run) -> list[str]:
    """The criteria that the run's judge scored, with the usual ones to label first."""
    scored = (name for name, summary in run.metrics.items() if summary.scored)
    found = dict.fromkeys(filter(None, map(_labelled_as, scored)))
    return sorted(found, key=lambda name: (name != "correctness", name != "faithfulness"))


def main_criteria(run: Run) -> list[str]:
    """The criteria that people label unless they ask for others."""
    scored = criteria_of(run)
    return [name for name in scored if name not in ("answer_relevance", "retrieval")] or scored


def rubrics_of(run: Run | None) -> Rubrics:
    return run.judge.rubrics if run and run.judge else {}


def is_example(subject: Subject | None, judge: JudgeInfo | None) -> bool:
    """Whether the judge's prompt shows it, with its level, as an example."""
    if not (subject and judge and subject.criterion.startswith("rubric.")):
        return False
    rubric = judge.rubrics.get(subject.criterion.removeprefix("rubric."))
    question, answer = subject.sample.question.strip(), subject.sample.answer.strip()
    # An example may leave out either of the two.
    keys = {digest(question, answer), digest(question, ""), digest("", answer)} - {digest("", "")}
    return rubric is not None and not keys.isdisjoint(rubric.example_keys)


def sampling_key(case_id: str) -> bytes:
    """The sort key that shuffles cases. A sample is the first cases in this order that were scored.

    The order is the same for every run and store, so a larger sample continues a smaller one, and a later
    run needs new labels only where its answers differ.
    """
    return hashlib.sha256(b"sample " + case_id.encode()).digest()


def detailed_results(run: Run, ids: Collection[str], database: Database) -> dict[str, CaseResult]:
    """The results of these cases with their details, from the run or else from the store."""
    wanted = (run.cases[at] for at, result in enumerate(skimmed(run).cases) if result.id in ids)
    found = {result.id: result for result in wanted if result.case}
    if missing := [case_id for case_id in ids if case_id not in found]:
        found |= {r.id: r for r in RunStore(database).results(run.id, details=True, only=missing)}
    return found


def population_of(run: Run) -> str:
    """A hash of which cases the run covers."""
    return digest(run.test_set, run.settings.tags, run.settings.smoke)[:12]


def is_scored(result: CaseResult, criterion: str) -> bool:
    return any(
        score.value is not None and _labelled_as(name) == criterion for name, score in result.scores.items()
    )


def _labelled_as(metric: str) -> str | None:
    """The criterion that people label for a metric. `refusal_accuracy` has none: it needs no reference."""
    return None if metric.startswith("gold.") or metric == "refusal_accuracy" else criterion_of(metric)
