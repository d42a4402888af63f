"""What a judge is shown for each criterion, and the scores that follow from its assessment."""

import re
from collections.abc import Callable, Collection, Sequence

from ragstage.metrics.names import CRITERIA
from ragstage.metrics.unscored import NOT_RECORDED, not_recorded
from ragstage.records.case import Case
from ragstage.records.judgement import Assessment, Claim, JudgeInfo, Sample
from ragstage.records.run import Score
from ragstage.records.trace import Trace

USEFUL_GRADE = 2
_INPUTS = {
    "faithfulness": ("answer", "context"),
    "retrieval": ("question", "context"),
    "answer_relevance": ("question", "answer"),
}
_CITATION_MARK = re.compile(r"\[\^?(\d{1,3}(?:\s*,\s*\d{1,3})*)\]")
_NO_EXPECTATION = "the case has no reference, facts or 'answerable'"
_NO_REFERENCE = "the case has no reference or facts"
_NOT_ANSWERABLE = "the question is not answerable, so no chunk can be useful"
_NOT_CALLED_FOR = (_NO_EXPECTATION, _NO_REFERENCE, _NOT_ANSWERABLE)
_EMPTY = "the answer is empty"

Outcome = tuple[float | None, str]
"""A value with its reason. Without a value, the metric does not apply."""


def sample_for(
    criterion: str, case: Case, trace: Trace, judge: JudgeInfo | None = None
) -> Sample | Assessment:
    """What to show the judge, or the assessment itself where no judge is needed.

    A sample holds only what its criterion reads, so that a change elsewhere costs no new judgement.
    """
    if criterion == "correctness" and case.expects_answer is None:
        return Assessment("skipped", _NO_EXPECTATION)
    if criterion == "correctness" and trace.answer is not None and not trace.has_answer:
        return Assessment(reason=_EMPTY, label="wrong")
    if lacking := _lacking_input(_inputs(criterion, judge), case, trace):
        return lacking
    question, answer, history = case.question, trace.answer or "", case.history
    reference, facts = (case.reference, case.facts) if case.expects_answer else ((), ())
    if criterion == "answer_relevance":
        return Sample(question, answer, history=history)
    if criterion == "correctness":
        return Sample(question, answer, (), reference, facts, history)
    context = tuple(chunk.text or "" for chunk in trace.context or ())
    if criterion.startswith("rubric."):
        return Sample(question, answer, context, reference, facts, history)
    if criterion == "faithfulness":
        return Sample(question, answer, context, history=history)
    if case.expects_answer is False:
        return Assessment("skipped", _NOT_ANSWERABLE)
    if not any(map(str.strip, context)):
        needed = tuple(Claim(text, "unsupported") for text in facts or reference[:1])
        return Assessment(reason="the context is empty", claims=needed, grades=(0,) * len(context))
    return Sample(question, "", context, reference, facts, history)


def judged_score(
    metric: str, assessment: Assessment, case: Case, trace: Trace, identity: str | None
) -> Score:
    if assessment.status != "scored":
        missing = assessment.status == "skipped" and _applies(metric, assessment, case)
        return Score(assessment.status, None, assessment.reason, identity, missing)
    if CRITERIA.get(metric) == "correctness" and assessment.reason == _EMPTY:
        return Score("scored", 0.0, _EMPTY, identity)
    value, reason = _FORMULAS.get(metric, _as_given)(assessment, case, trace)
    return Score("skipped" if value is None else "scored", value, reason or None, identity)


def is_declined(assessment: Assessment) -> bool:
    """Whether the judge itself skipped a sample that it was shown."""
    return assessment.status == "skipped" and not assessment.reason.startswith(
        (NOT_RECORDED, *_NOT_CALLED_FOR)
    )


def _applies(metric: str, skipped: Assessment, case: Case) -> bool:
    """Whether the case's labels call for a score that was skipped."""
    if skipped.reason in _NOT_CALLED_FOR:
        return False
    if case.expects_answer is False:  # a pipeline may decline such a question without a search
        return skipped.reason != NOT_RECORDED + "context" and not metric.startswith("context_")
    return bool(case.reference or case.facts) or metric not in ("correctness", "context_recall")


def _inputs(criterion: str, judge: JudgeInfo | None) -> Collection[str]:
    rubric = judge.rubrics.get(criterion.removeprefix("rubric.")) if judge and "." in criterion else None
    return rubric.inputs if rubric else _INPUTS.get(criterion, ("answer",))


def _lacking_input(inputs: Collection[str], case: Case, trace: Trace) -> Assessment | None:
    if "question" in inputs and not case.question:  # redacted from a production trace
        return Assessment("skipped", NOT_RECORDED + "question")
    if "reference" in inputs and not (case.reference or case.facts):
        return Assessment("skipped", _NO_REFERENCE)
    if "answer" in inputs and not trace.has_answer:
        what = "answer"
    elif "context" in inputs and (
        trace.context is None or any(chunk.text is None for chunk in trace.context)
    ):
        what = "context" if trace.context is None else "text for its context"
    else:
        return None
    score = not_recorded(what, trace)
    return Assessment(score.status, score.reason or "")


def _unsupported(claims: Sequence[Claim]) -> list[Claim]:
    return [claim for claim in claims if claim.verdict != "supported"]


def _faithfulness(assessment: Assessment, case: Case, trace: Trace) -> Outcome:
    if not assessment.claims:
        kind = "a refusal" if assessment.label == "refused" else "the answer"
        return None, f"{kind} makes no claims"
    return 1 - len(_unsupported(assessment.claims)) / len(assessment.claims), assessment.reason


def _hallucination_rate(assessment: Assessment, case: Case, trace: Trace) -> Outcome:
    return (1.0, assessment.reason) if _unsupported(assessment.claims) else (0.0, "")


def _citation_precision(assessment: Assessment, case: Case, trace: Trace) -> Outcome:
    cited = cited_chunks(trace)
    if not cited or not assessment.claims:
        return None, "the answer makes no claims" if cited else NOT_RECORDED + "citations"
    supporting = {at for claim in assessment.claims if claim.verdict == "supported" for at in claim.chunks}
    idle = [name for name, positions in cited.items() if supporting.isdisjoint(positions)]
    return 1 - len(idle) / len(cited), f"supports no claim: {', '.join(idle)}" if idle else ""


def cited_chunks(trace: Trace) -> dict[str, list[int]]:
    """Each citation with the context positions that it names: from `citations`, or else marks like [1]."""
    context = trace.context or ()
    if trace.citations is None:
        marks = [
            mark.strip() for group in _CITATION_MARK.findall(trace.answer or "") for mark in group.split(",")
        ]
        return {f"[{mark}]": [int(mark) - 1] for mark in marks}
    unnamed = all(chunk.id is None for chunk in context)
    return {
        name: [
            at
            for at, chunk in enumerate(context)
            if name in (chunk.id, chunk.doc_id) or (unnamed and name == str(at + 1))
        ]
        for name in trace.citations
    }


def _correctness(assessment: Assessment, case: Case, trace: Trace) -> Outcome:
    refused = assessment.label == "refused"
    if not case.expects_answer:
        return float(refused), f"{'declines' if refused else 'answers'} a question that is not answerable"
    if refused:
        return 0.0, "declines a question that is answerable"
    if not (case.reference or case.facts):
        return None, _NO_REFERENCE
    return float(assessment.label == "correct"), assessment.reason


def _refusal_accuracy(assessment: Assessment, case: Case, trace: Trace) -> Outcome:
    if (assessment.label == "refused") != case.expects_answer:
        return 1.0, ""
    return _correctness(assessment, case, trace)


def _answer_relevance(assessment: Assessment, case: Case, trace: Trace) -> Outcome:
    if assessment.label == "refused" and case.expects_answer is False:
        return None, "a refusal is the right answer here"
    return assessment.value, assessment.reason


def _context_precision(assessment: Assessment, case: Case, trace: Trace) -> Outcome:
    """The mean of the precision at each useful chunk, so useful chunks count for more near the top."""
    ranks = [rank for rank, grade in enumerate(assessment.grades, 1) if grade >= USEFUL_GRADE]
    value = sum(place / rank for place, rank in enumerate(ranks, 1)) / max(len(ranks), 1)
    return value, f"useful chunks: {', '.join(map(str, ranks)) or 'none'} of {len(assessment.grades)}"


def _context_recall(assessment: Assessment, case: Case, trace: Trace) -> Outcome:
    if not assessment.claims:
        return None, _NO_REFERENCE
    absent = _unsupported(assessment.claims)
    return 1 - len(absent) / len(assessment.claims), f"not in the context: {absent[0].text}" if absent else ""


def _as_given(assessment: Assessment, case: Case, trace: Trace) -> Outcome:
    return assessment.value, assessment.reason


_FORMULAS: dict[str, Callable[[Assessment, Case, Trace], Outcome]] = {
    "faithfulness": _faithfulness,
    "hallucination_rate": _hallucination_rate,
    "citation_precision": _citation_precision,
    "correctness": _correctness,
    "refusal_accuracy": _refusal_accuracy,
    "answer_relevance": _answer_relevance,
    "context_precision": _context_precision,
    "context_recall": _context_recall,
}
