"""One case as cases.js draws it, in the report and in the web app."""

from collections.abc import Iterator
from typing import NamedTuple

from ragstage.diagnosis.advice import FIXES
from ragstage.diagnosis.verdict import describe_loss
from ragstage.metrics.lists import EvidenceMap
from ragstage.records.base import Record
from ragstage.records.case import Case
from ragstage.records.judgement import Claim
from ragstage.records.run import Attempt, CaseResult, Run
from ragstage.reports.html.chunk_lists import Badge, ChunkLists, ListView, Mark, Texts, disjoint
from ragstage.reports.summary import verdict_words
from ragstage.reports.wording import number, snippet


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


class LabelledText(NamedTuple):
    name: str
    value: str
    remark: str = ""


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
        scores=[
            LabelledText(
                name, score.status if score.value is None else number(score.value), score.reason or ""
            )
            for name, score in result.scores.items()
        ],
        about=list(_about(result)),
        given=_given(result),
        marks=disjoint(mark for claim in claims for mark in _marks(claim, result.answer or "")),
        claims=claims,
        attempts=_attempts(result),
        reasons=[
            LabelledText(criterion, one.reason, one.label or one.status * (one.status != "scored"))
            for criterion, one in result.assessments.items()
            if one.reason or one.label
        ],
        evidence=evidence,
        lists=lists,
    )


def expected_lines(case: Case) -> list[LabelledText]:
    lines = [LabelledText("Reference", text) for text in case.reference] + [
        LabelledText("Fact", text) for text in case.facts
    ]
    return lines + [LabelledText("Reference", "The question has no answer.")] * (case.answerable is False)


def _about(result: CaseResult) -> Iterator[str]:
    if result.stage:
        yield f"The usual fix: {FIXES[result.stage]}."
    if result.basis:
        yield f"Decided by {result.basis}."
    if result.inferred:
        yield "The stage is inferred, not confirmed by a probe."
    for flag in result.flags:
        yield f"Flagged: {flag.replace('_', ' ')}."
    if result.pinned:
        yield "Pinned: it must pass."


def _given(result: CaseResult) -> list[LabelledText]:
    case, searches = result.case, result.trace.all_searches if result.trace else ()
    lines = [LabelledText(f"Earlier, {turn.role}", turn.content) for turn in case.history] if case else []
    lines += [LabelledText("Query", s.query) for s in searches if s.query and s.query != result.question]
    return lines + (expected_lines(case) if case else [])


def _marks(claim: Claim, answer: str) -> list[Mark]:
    if claim.verdict == "supported":
        return []
    if claim.start is not None and claim.end is not None:
        return [Mark(claim.start, claim.end, claim.verdict)]
    start = answer.find(claim.text)
    return [Mark(start, start + len(claim.text), claim.verdict)] if start >= 0 else []


def _attempts(result: CaseResult) -> list[LabelledText]:
    named: list[tuple[str, Attempt | None]] = [
        ("Asked again", result.control),
        ("After the repair", result.repair),
        ("On the evidence alone", result.gold),
        *(("Repeat", attempt) for attempt in result.repeats),
    ]
    words = {True: "right", False: "wrong", None: ""}
    return [
        LabelledText(
            name, attempt.error or attempt.answer or "", "failed" if attempt.error else words[attempt.right]
        )
        for name, attempt in named
        if attempt
    ]
