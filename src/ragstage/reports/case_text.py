"""The labelled lines that describe one case, in the terminal and in HTML."""

from typing import NamedTuple

from ragstage.diagnosis.verdict import upstream_stage
from ragstage.records.case import Case
from ragstage.records.run import CaseResult
from ragstage.reports.wording import number


class LabelledText(NamedTuple):
    name: str
    value: str
    remark: str = ""


def expected_lines(case: Case) -> list[LabelledText]:
    references = [*case.reference, *["The question has no answer."] * (case.answerable is False)]
    return [LabelledText("Reference", text) for text in references] + [
        LabelledText("Fact", text) for text in case.facts
    ]


def given_lines(result: CaseResult) -> list[LabelledText]:
    """Returns the earlier turns, the queries and the labels."""
    case, searches = result.case, result.trace.all_searches if result.trace else ()
    lines = [LabelledText(f"Earlier, {turn.role}", turn.content) for turn in case.history] if case else []
    lines += [LabelledText("Query", s.query) for s in searches if s.query and s.query != result.question]
    return lines + (expected_lines(case) if case else [])


def attempt_lines(result: CaseResult) -> list[LabelledText]:
    """Returns the case's other answers, each with the remark right, wrong or failed."""
    adds = upstream_stage(result.trails) is not None
    named = [
        ("Asked again", result.control),
        ("With the evidence added" if adds else "On the evidence alone", result.repair),
        ("On the evidence alone", result.gold if adds or not result.repair else None),
    ]
    words = {True: "right", False: "wrong", None: ""}
    return [
        LabelledText(name, one.error or one.answer or "", "failed" if one.error else words[one.right])
        for name, one in [*named, *(("Repeat", attempt) for attempt in result.repeats)]
        if one
    ]


def score_lines(result: CaseResult) -> list[LabelledText]:
    return [
        LabelledText(name, score.status if score.value is None else number(score.value), score.reason or "")
        for name, score in result.scores.items()
    ]
