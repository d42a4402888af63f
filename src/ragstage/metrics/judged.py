"""What a judge is shown for each criterion, and the scores that follow from its assessment."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import lru_cache, partial

from ragstage.metrics.citations import CitationCheck, can_be_checked, check_citations, citations_in
from ragstage.metrics.metric import NOT_RECORDED, FromJudge, Metric, ValueAndReason, not_recorded
from ragstage.records.case import Case
from ragstage.records.judgement import Assessment, Claim, JudgeInfo, Point, Sample
from ragstage.records.run import Score
from ragstage.records.trace import Trace
from ragstage.text.refusals import is_refusal
from ragstage.text.wrappers import unwrap

USEFUL_GRADE = 2
_INPUTS = {
    "faithfulness": ("answer", "context"),
    "retrieval": ("question", "context"),
    "answer_relevance": ("question", "answer"),
}
_NO_EXPECTATION = "the case has no reference, facts or 'answerable'"
_NO_REFERENCE = "the case has no reference or facts"
_NOT_ANSWERABLE = "the question is not answerable, so no chunk can be useful"
_NOT_APPLICABLE = (_NO_EXPECTATION, _NO_REFERENCE, _NOT_ANSWERABLE)
_NEED_REFERENCE = ("correctness", "completeness", "context_recall")
_GIVEN_BY_LABEL = {"correct": 1.0, "incomplete": 0.5}
_EMPTY = "the answer is empty"


def expects_answer(case: Case) -> bool | None:
    """As `Case.expects_answer`, except that a case whose references all decline is not answerable."""
    if case.answerable is None and case.reference and not case.facts:
        # Words such as "no indication" are a real answer where the evidence has them.
        texts = [one.text or one.passage or "" for item in case.evidence for one in item.alternatives]
        is_quoted = any(words.casefold() in text.casefold() for words in case.reference for text in texts)
        return is_quoted or not references_decline(case)
    return case.expects_answer


def references_decline(case: Case) -> bool:
    """Whether the case's references say only that there is no answer."""
    return bool(case.reference) and not case.facts and all(map(_declines, case.reference))


@lru_cache(maxsize=256)
def _declines(reference: str) -> bool:
    return any(map(str.isalpha, reference)) and is_refusal(reference)


def sample_for(
    criterion: str, case: Case, trace: Trace, judge: JudgeInfo | None = None
) -> Sample | Assessment:
    """What to show the judge, or the assessment itself where no judge is needed.

    A sample holds only what its criterion reads, so that a change elsewhere costs no new judgement.
    """
    if criterion == "correctness" and expects_answer(case) is None:
        return Assessment("skipped", _NO_EXPECTATION)
    if trace.has_answer and not unwrap(trace.answer or "").answer.text:  # it holds nothing but reasoning
        trace = Trace(context=trace.context, answer="", error=trace.error)
    if criterion == "correctness" and trace.answer is not None and not trace.has_answer:
        return Assessment(reason=_EMPTY, label="wrong")
    if lacking := _lacking_input(_inputs(criterion, judge), case, trace):
        return lacking
    question, answer, history = case.question, trace.answer or "", case.history
    reference, facts = (case.reference, case.facts) if expects_answer(case) else ((), ())
    if criterion == "answer_relevance":
        return Sample(question, answer, history=history)
    if criterion == "correctness":
        return Sample(question, answer, (), reference, facts, history)
    context = tuple(chunk.text or "" for chunk in trace.context or ())
    if criterion.startswith("rubric."):
        return Sample(question, answer, context, reference, facts, history)
    if criterion == "faithfulness":
        return Sample(question, answer, context, history=history)
    if expects_answer(case) is False:
        return Assessment("skipped", _NOT_ANSWERABLE)
    if not any(map(str.strip, context)):
        needed = tuple(Claim(text, "unsupported") for text in facts or reference[:1])
        return Assessment(reason="the context is empty", claims=needed, grades=(0,) * len(context))
    return Sample(question, "", context, reference, facts, history)


def judged_score(
    metric: str, assessment: Assessment, case: Case, trace: Trace, identity: str | None
) -> Score:
    """The score that follows from an assessment. `identity` is the judge's."""
    metric = metric.removeprefix("gold.")
    function = (_BY_NAME.get(metric) or rubric_metric(metric, None)).function
    assert isinstance(function, FromJudge)
    if assessment.status != "scored":
        missing = assessment.status == "skipped" and _applies(metric, assessment, case)
        return Score(assessment.status, None, assessment.reason, identity, missing)
    if metric in ("correctness", "refusal_accuracy") and assessment.reason == _EMPTY:
        return Score("scored", 0.0, _EMPTY, identity)
    value, reason = function.formula(assessment, case, trace)
    return Score(
        "skipped" if value is None else "scored",
        value,
        reason or None,
        identity,
        decided_by=assessment.decided_by,
    )


def is_declined(assessment: Assessment) -> bool:
    """Whether the judge itself skipped a sample that it was shown."""
    return assessment.status == "skipped" and not assessment.reason.startswith(
        (NOT_RECORDED, *_NOT_APPLICABLE)
    )


def _applies(metric: str, skipped: Assessment, case: Case) -> bool:
    """Whether a score that was skipped should exist, given the case's labels."""
    if skipped.reason in _NOT_APPLICABLE:
        return False
    if expects_answer(case) is False:  # a pipeline may decline such a question without a search
        has_meaning = not metric.startswith(("context_", "completeness"))
        return has_meaning and skipped.reason != NOT_RECORDED + "context"
    return bool(case.reference or case.facts) or metric not in _NEED_REFERENCE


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


def _faithfulness(assessment: Assessment, case: Case, trace: Trace) -> ValueAndReason:
    if not assessment.claims:
        kind = "a refusal" if assessment.label == "refused" else "the answer"
        return None, f"{kind} makes no claims"
    return 1 - len(_unsupported(assessment.claims)) / len(assessment.claims), assessment.reason


def _hallucination_rate(assessment: Assessment, case: Case, trace: Trace) -> ValueAndReason:
    return (1.0, assessment.reason) if _unsupported(assessment.claims) else (0.0, "")


def _citation_score(
    formula: Callable[[CitationCheck], ValueAndReason],
    uncited: float | None,
    assessment: Assessment,
    case: Case,
    trace: Trace,
) -> ValueAndReason:
    if not assessment.claims:
        return None, "the answer makes no claims"
    if not (citations := citations_in(trace)):
        return uncited, NOT_RECORDED + "citations"
    if not can_be_checked(citations, trace):
        return None, NOT_RECORDED + "ids for its chunks, which the answer cites by name"
    return formula(check_citations(assessment.claims, citations, trace))


def _citation_precision(check: CitationCheck) -> ValueAndReason:
    idle = [f"[{citation.name}]" for citation, supports in check.citations if not supports]
    reason = f"does not support what it is cited for: {', '.join(idle[:10])}" if idle else ""
    return 1 - len(idle) / len(check.citations), reason


def _citation_recall(check: CitationCheck) -> ValueAndReason:
    bare = [claim.text for claim, is_backed in check.claims if not is_backed]
    return 1 - len(bare) / len(check.claims), f"cites no chunk that supports it: {bare[0]}" if bare else ""


def _correctness(assessment: Assessment, case: Case, trace: Trace) -> ValueAndReason:
    refused = assessment.label == "refused"
    if not expects_answer(case):
        return float(refused), f"{'declines' if refused else 'answers'} a question that is not answerable"
    if refused and any(map(_declines, case.reference)):
        return 1.0, "declines, as a reference does"
    if refused:
        return 0.0, "declines a question that is answerable"
    if not (case.reference or case.facts):
        return None, _NO_REFERENCE
    return float(assessment.label == "correct"), assessment.reason


def _completeness(assessment: Assessment, case: Case, trace: Trace) -> ValueAndReason:
    if not (expects_answer(case) and (case.reference or case.facts)):
        return None, _NO_REFERENCE
    if assessment.label == "refused":
        return _correctness(assessment, case, trace)
    points = [point for point in assessment.points if point.weight]
    listed = {point.text for point in assessment.points}
    points += [
        Point(fact.text, fact.verdict == "supported") for fact in assessment.claims if fact.text not in listed
    ]
    if not points:  # a short reference is one point, on which the label is the verdict
        return _GIVEN_BY_LABEL.get(assessment.label or "", 0.0), assessment.reason
    value = sum(point.weight * point.given for point in points) / sum(point.weight for point in points)
    missing = sorted((point for point in points if point.given < 0.5), key=lambda point: -point.weight)
    reason = f"gives {len(points) - len(missing)} of {len(points)} points"
    return value, f'{reason}; lacks "{missing[0].text}"' if missing else reason


def _refusal_accuracy(assessment: Assessment, case: Case, trace: Trace) -> ValueAndReason:
    if (assessment.label == "refused") != expects_answer(case):
        return 1.0, ""
    return _correctness(assessment, case, trace)


def _answer_relevance(assessment: Assessment, case: Case, trace: Trace) -> ValueAndReason:
    if assessment.label == "refused" and expects_answer(case) is False:
        return None, "a refusal is the right answer here"
    return assessment.value, assessment.reason


def _context_precision(assessment: Assessment, case: Case, trace: Trace) -> ValueAndReason:
    """The mean of the precision at each useful chunk, so useful chunks count for more near the top."""
    ranks = [rank for rank, grade in enumerate(assessment.grades, 1) if grade >= USEFUL_GRADE]
    value = sum(place / rank for place, rank in enumerate(ranks, 1)) / max(len(ranks), 1)
    return value, f"useful chunks: {', '.join(map(str, ranks)) or 'none'} of {len(assessment.grades)}"


def _context_recall(assessment: Assessment, case: Case, trace: Trace) -> ValueAndReason:
    if not assessment.claims:
        return None, _NO_REFERENCE
    absent = _unsupported(assessment.claims)
    return 1 - len(absent) / len(assessment.claims), f"not in the context: {absent[0].text}" if absent else ""


def _as_given(assessment: Assessment, case: Case, trace: Trace) -> ValueAndReason:
    return assessment.value, assessment.reason


JUDGED = (
    Metric(
        "correctness",
        FromJudge("correctness", _correctness),
        description="1 if the answer agrees with a reference and states all facts",
        needs=("answer", "expected answer"),
    ),
    Metric(
        "completeness",
        FromJudge("correctness", _completeness),
        description="The share of the reference's points that the answer gives, by weight",
        needs=("answer", "reference"),
        shown_in="details",
    ),
    Metric(
        "refusal_accuracy",
        FromJudge("correctness", _refusal_accuracy),
        description="1 if the answer declines exactly when the case is not answerable",
        needs=("answer", "answerability"),
        shown_in="details",
    ),
    Metric(
        "faithfulness",
        FromJudge("faithfulness", _faithfulness),
        description="The share of the answer's claims that the context supports",
        needs=("answer", "context"),
        shown_in="headline",
    ),
    Metric(
        "hallucination_rate",
        FromJudge("faithfulness", _hallucination_rate),
        higher_is_better=False,
        description="1 if any claim of the answer is unsupported",
        needs=("answer", "context"),
    ),
    Metric(
        "answer_relevance",
        FromJudge("answer_relevance", _answer_relevance),
        description="How far the answer addresses the question",
        needs=("answer",),
        shown_in="headline",
    ),
    Metric(
        "citation_precision",
        FromJudge("faithfulness", partial(_citation_score, _citation_precision, None)),
        description="The share of citations whose chunk supports the claim that cites it",
        needs=("answer", "citations", "context"),
        shown_in="details",
    ),
    Metric(
        "citation_recall",
        FromJudge("faithfulness", partial(_citation_score, _citation_recall, 0.0)),
        description="The share of the answer's claims that cite a chunk which supports them",
        needs=("answer", "citations", "context"),
        shown_in="details",
    ),
    Metric(
        "context_precision",
        FromJudge("retrieval", _context_precision),
        description="The mean of the precision at each useful chunk of the context",
        needs=("context",),
        shown_in="details",
    ),
    Metric(
        "context_recall",
        FromJudge("retrieval", _context_recall),
        description="The share of the reference's parts that the context supports",
        needs=("context", "reference"),
        shown_in="details",
    ),
)
"""In the order of a report. A run scores each by default if its inputs meet the metric's needs."""
_BY_NAME = {metric.name: metric for metric in JUDGED}
GOLD = tuple(
    replace(
        metric,
        name=f"gold.{metric.name}",
        description=f"{metric.description}, for the generator on the evidence alone",
        shown_in="headline",
    )
    for metric in map(_BY_NAME.__getitem__, ("faithfulness", "answer_relevance", "correctness"))
)


def rubric_metric(name: str, judge: JudgeInfo | None) -> Metric:
    """The metric `rubric.NAME`, on the scale that the judge has for it."""
    rubric = judge.rubrics.get(name.removeprefix("rubric.")) if judge else None
    bounds = (rubric.low, rubric.high) if rubric else (0, 1)
    return Metric(name, FromJudge(name, _as_given), bounds, needs=("answer",), shown_in="details")
