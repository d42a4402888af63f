"""Single cases in the terminal: a list of them, and one in full."""

import re
import shlex
from collections.abc import Sequence
from pathlib import PureWindowsPath

from ragstage.diagnosis.advice import fix_for
from ragstage.diagnosis.verdict import describe_loss
from ragstage.metrics.lists import EvidenceMap
from ragstage.metrics.names import ranking_metric
from ragstage.records.case import Case
from ragstage.records.run import CaseResult, Run
from ragstage.records.trace import Chunk, Trace
from ragstage.reports.case_text import LabelledText, attempt_lines, given_lines, score_lines
from ragstage.reports.screen import Screen
from ragstage.reports.summary import headline_metrics, judge_status, verdict_words
from ragstage.reports.wording import count, snippet

_MOST_LISTED = 30
_MOST_CHUNKS = 10
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def print_case_list(run: Run, cases: Sequence[CaseResult], heading: str, *, everything: bool = False) -> None:
    screen = Screen()
    screen.line(f"Run {run.id}: {count(len(cases), 'case')}, {heading}", style="bold")
    listed = cases if everything else cases[:_MOST_LISTED]
    for result in listed:
        screen.line(f"\n{result.id}  {snippet(result.question, max(40, 78 - len(result.id)))}")
        reason = snippet(result.reason or result.answer or "", 140)
        screen.line(f"{verdict_words(result)}: {reason}", indent=2, style="dim")
    if len(listed) < len(cases):
        screen.line(f"\nand {len(cases) - len(listed):,} more: add --all")
    if cases:
        screen.next_step("Open one:", shlex.join(["ragstage", "show", run.id, cases[0].id]))
    else:
        screen.next_step("See where this run loses answers:", f"ragstage show {run.id}")


def print_case(run: Run, result: CaseResult, *, everything: bool = False) -> None:
    screen = Screen()
    lost = f", lost at {verdict_words(result)}{', inferred' * result.inferred}" if result.stage else ""
    screen.line(f"Case {result.id}: {result.outcome}{lost}", style="bold")
    if result.reason:
        screen.line(result.reason)
    if result.basis:
        judge = None if result.basis == "evidence" else judge_status(run, [result.basis])
        screen.line(f"Decided by {result.basis}{f', from the {judge}' if judge else ''}.", style="dim")
    screen.line()
    screen.table(("", ""), _exchange(result))
    if result.case and result.trace:
        _print_evidence(screen, result, result.case)
        _print_context(screen, result.case, result.trace)
    _print_claims(screen, result)
    _print_scores(screen, run, result, everything)
    if result.stage:
        fix = fix_for(run, result.stage, result.detail).short
        advice = f"See the other cases lost there (the usual fix: {fix}):"
        screen.next_step(advice, f"ragstage show {run.id} --stage {result.stage}")
    else:
        screen.next_step("See the whole run:", f"ragstage show {run.id}")


def _print_scores(screen: Screen, run: Run, result: CaseResult, everything: bool) -> None:
    """The ranking metrics of one case all say the same, so only the headline ones are shown at first."""
    headline = headline_metrics(run)
    rows = [
        (name, value, snippet(why, 200))
        for name, value, why in score_lines(result)
        if everything or name in headline or not ranking_metric(name)
    ]
    screen.heading("Scores")
    screen.table(("", ">", ""), rows)
    if hidden := len(result.scores) - len(rows):
        screen.line(f"and {hidden} more: add --all", indent=2, style="dim")


def _exchange(result: CaseResult) -> list[tuple[str, str]]:
    answer = [] if result.answer is None else [LabelledText("Answer", result.answer)]
    lines = [LabelledText("Question", result.question), *given_lines(result), *answer, *attempt_lines(result)]
    return [(name.lower(), f"[{remark}] {text}" if remark else text) for name, text, remark in lines]


def _print_evidence(screen: Screen, result: CaseResult, case: Case) -> None:
    if case.evidence:
        screen.heading("Evidence")
    for item, trail in zip(case.evidence, result.trails, strict=False):
        screen.line(snippet(item.describe(), 400), indent=2)
        ranks = {
            "from the retriever": trail.retrieved,
            "after the reranker": trail.reranked,
            "in the prompt": trail.context,
            "in a search for more chunks": trail.deeper,
            "for the original question": trail.original,
            "with the conversation in the query": trail.conversation,
        }
        seen = ", ".join(f"rank {rank} {where}" for where, rank in ranks.items() if rank) or "not retrieved"
        screen.line(seen, indent=4, style="dim")
        if trail.stage and describe_loss(trail) not in (result.reason or ""):
            screen.line(f"it {describe_loss(trail)}", indent=4, style="dim")


def _print_context(screen: Screen, case: Case, trace: Trace) -> None:
    if trace.context is None:
        return
    context = EvidenceMap(case, trace).lists["context"]
    holders = {at for match in context.matches for at in match.holders}
    screen.heading(f"Context: {count(len(trace.context), 'chunk')}{', * holds evidence' if holders else ''}")
    rows = [
        (f"{'*' * (at in holders)}{at + 1}", snippet(_name_of(c), 20), snippet(c.text or "", 150))
        for at, c in enumerate(trace.context)
        if at < _MOST_CHUNKS or at in holders
    ]
    screen.table((">", "", ""), rows)


def _name_of(chunk: Chunk) -> str:
    """Frameworks give chunks random ids, which tell a reader less than the file's name."""
    if chunk.id and not _UUID.fullmatch(chunk.id):
        return chunk.id
    file = next(filter(None, map((chunk.metadata or {}).get, ("file_name", "source"))), chunk.doc_id)
    return PureWindowsPath(str(file)).name if file else chunk.id or ""


def _print_claims(screen: Screen, result: CaseResult) -> None:
    faithfulness = result.assessments.get("faithfulness")
    if faithfulness and faithfulness.claims:
        screen.heading("Claims")
        for claim in faithfulness.claims:
            screen.line(f"[{claim.verdict}] {claim.text}", indent=2)
            if claim.unsupported_words:
                screen.line(f"not supported: {claim.unsupported_words}", indent=4, style="dim")
            if claim.passage:
                screen.line(f"context: {snippet(claim.passage, 200)}", indent=4, style="dim")
