"""One case as cases.js draws it, in the report and in the web app."""

from collections.abc import Iterator

from msgspec import to_builtins

from ragstage.diagnosis.advice import fix_for
from ragstage.diagnosis.verdict import describe_loss
from ragstage.metrics.lists import EvidenceMap
from ragstage.records.base import Record
from ragstage.records.judgement import Claim
from ragstage.records.run import CaseResult, Run
from ragstage.reports.case_text import LabelledText, attempt_lines, given_lines, score_lines
from ragstage.reports.html.chunk_lists import Badge, ChunkLists, ListView, Mark, Texts, disjoint
from ragstage.reports.summary import verdict_words
from ragstage.reports.wording import snippet


class CaseRow(Record, frozen=True):
    """What a list shows and filters by."""

    id: str
    question: str
    outcome: str
    verdict: str
    stage: str | None = None
    answer: str | None = None
    reason: str | None = None
    tags: tuple[str, ...] = ()


class EvidenceView(Record, frozen=True):
    words: str
    way: list[Badge]
    loss: str | None = None


class CaseDetails(Record, frozen=True):
    scores: list[LabelledText]
    about: list[str] = []
    given: list[LabelledText] = []
    """Earlier turns, queries and labels."""
    marks: list[Mark] = []
    """In the answer."""
    claims: tuple[Claim, ...] = ()
    attempts: list[LabelledText] = []
    reasons: list[LabelledText] = []
    evidence: list[EvidenceView] = []
    lists: list[ListView] = []
    before: dict[str, object] | None = None
    """The whole view of the case in the run that this one is compared with."""


def case_row(result: CaseResult) -> CaseRow:
    return CaseRow(
        result.id,
        result.question,
        result.outcome,
        verdict_words(result) + ", flagged" * bool(result.flags and result.outcome == "pass"),
        result.stage,
        result.answer,
        result.reason,
        result.tags,
    )


def case_view(run: Run, result: CaseResult, texts: Texts, most_chunks: int) -> dict[str, object]:
    """Returns a case's row and details as one."""
    view: dict[str, object] = to_builtins(case_row(result))
    if result.case is None:
        view["missing"] = f"The file of run {run.id} holds no chunks, and this store does not have that run."
    return view | dict(to_builtins(case_details(run, result, texts, most_chunks)))


def case_details(run: Run, result: CaseResult, texts: Texts, most_chunks: int) -> CaseDetails:
    faithfulness = result.assessments.get("faithfulness")
    claims = faithfulness.claims if faithfulness else ()
    evidence, lists = [], []
    if result.case and result.trace:
        k = run.settings.effective_k(result.trace, run.steps)
        chunk_lists = ChunkLists(EvidenceMap(result.case, result.trace), result.trails, k)
        lists = chunk_lists.views(texts, most_chunks)
        losses = {at: f"It {describe_loss(t)}." for at, t in enumerate(result.trails) if t.stage}
        if result.stage and len(result.trails) == 1:
            losses = {}  # the verdict's reason says the same
        evidence = [
            EvidenceView(snippet(item.describe(), 600), chunk_lists.way_of(at), losses.get(at))
            for at, item in enumerate(result.case.evidence)
        ]
    return CaseDetails(
        scores=score_lines(result),
        about=list(_about(run, result)),
        given=given_lines(result),
        marks=disjoint(mark for claim in claims for mark in _marks(claim, result.answer or "")),
        claims=claims,
        attempts=attempt_lines(result),
        reasons=[
            LabelledText(criterion, one.reason, one.label or one.status * (one.status != "scored"))
            for criterion, one in result.assessments.items()
            if one.reason or one.label
        ],
        evidence=evidence,
        lists=lists,
    )


def _about(run: Run, result: CaseResult) -> Iterator[str]:
    if result.stage:
        yield f"The usual fix: {fix_for(run, result.stage, result.detail).short}."
    if result.basis:
        yield f"Decided by {result.basis}."
    if result.inferred:
        yield "The stage is inferred: no probe tested it, or no person has confirmed the evidence."
    for flag in result.flags:
        yield f"Flagged: {flag.replace('_', ' ')}."
    if result.pinned:
        yield "Pinned: it must pass."


def _marks(claim: Claim, answer: str) -> list[Mark]:
    if claim.verdict == "supported":
        return []
    if claim.start is not None and claim.end is not None:
        return [Mark(claim.start, claim.end, claim.verdict)]
    start = answer.find(claim.text)
    return [Mark(start, start + len(claim.text), claim.verdict)] if start >= 0 else []
