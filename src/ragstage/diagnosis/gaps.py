"""Finds what a run should have checked and could not, so that no case passes for lack of data."""

from collections.abc import Collection, Mapping
from typing import Literal

from msgspec.structs import replace

from ragstage.metrics.judged import expects_answer
from ragstage.metrics.metric import Metric
from ragstage.metrics.names import DEFAULT, built_in, criterion_of
from ragstage.metrics.selection import typed_names
from ragstage.records.case import Case
from ragstage.records.run import MOST_FAILED_SHARE, CaseResult, Run
from ragstage.records.settings import RunSettings
from ragstage.records.trace import Trace

Output = Literal["answer", "chunks"]
_CAUSES = {
    "error": "crashed",
    "no_answer": "with no answer",
    "no_chunks": "with no chunks recorded",
    "no_verdict": "with no verdict from the judge",
}


def shown_outputs(trace: Trace) -> set[Output]:
    """The outputs that this trace shows the pipeline to have. An empty field counts."""
    shown: set[Output] = set()
    if trace.answer is not None or "answer" in trace.empty_fields:
        shown.add("answer")
    if trace.has_chunks or not {"retrieved", "context"}.isdisjoint(trace.empty_fields):
        shown.add("chunks")
    return shown


def expected_outputs(settings: RunSettings, metrics: Mapping[str, Metric], shown: set[Output]) -> set[Output]:
    """What the metrics that the user named need. By default, also all that the pipeline has `shown`."""
    named = {name.lower() for name in typed_names(settings)}
    needed: set[Output] = {
        "answer" if "answer" in metric.needs else "chunks"
        for name, metric in metrics.items()
        if (name.lower() in named or not built_in(name)) and {"answer", "context"}.intersection(metric.needs)
    }
    return needed | shown if DEFAULT in named else needed


def absent_outputs(case: Case, trace: Trace, result: CaseResult) -> set[Output]:
    """What the trace lacks, of the outputs that this case's outcome could depend on."""
    absent: set[Output] = set() if trace.has_answer else {"answer"}
    labelled = any(item.grade > 0 for item in case.evidence)
    needs_chunks = labelled or (result.basis != "correctness" and "faithfulness" in result.scores)
    if needs_chunks and not trace.has_chunks and expects_answer(case) is not False:
        absent.add("chunks")
    return absent - {"chunks"} if case.given_context is not None else absent


def with_lost_outputs(result: CaseResult, lost: Collection[Output]) -> CaseResult:
    """The result of a case that lacks outputs which its run expects. A proven failure stays one."""
    if not lost or result.is_unchecked:
        return result
    gap, what = ("no_answer", "answer") if "answer" in lost else ("no_chunks", "retrieved chunks")
    correctness = result.scores.get("correctness")
    if result.outcome == "fail" and not (correctness and correctness.is_lacking):
        return replace(result, flags=(*result.flags, gap))
    reason = " ".join(filter(None, (f"The trace has no {what}.", result.stage and result.reason)))
    basis = "correctness" if correctness and correctness.is_lacking else result.basis or "evidence"
    return replace(result, outcome="unjudged", basis=basis, flags=(gap,), reason=reason)


def unchecked_words(run: Run) -> str:
    """Such as "12 of 30 cases could not be checked (10 crashed, 2 with no answer)"."""
    causes = ", ".join(f"{cases:,} {_CAUSES[cause]}" for cause, cases in run.unchecked.items())
    return f"{sum(run.unchecked.values()):,} of {run.total:,} cases could not be checked ({causes})"


def shortfall(run: Run) -> str | None:
    """Why the run has too little data to pass a gate or to be a baseline; None if it has enough."""
    if run.status != "finished":
        return f"only {run.total:,} of {run.planned:,} cases are done"
    if sum(run.unchecked.values()) > MOST_FAILED_SHARE * run.total:
        return unchecked_words(run)
    for name, summary in run.metrics.items():
        # A judge may leave a criterion alone, and chunks may come as ids. Such a metric is scored only
        # where no judge is needed, as on an empty context, and counts only if a gate names it.
        counts_missing = criterion_of(name) and summary.missing <= 4 * summary.scored
        lacking = summary.failed + (summary.missing if counts_missing else 0)
        if lacking > MOST_FAILED_SHARE * (summary.scored + lacking):
            return f"{lacking:,} of {summary.scored + lacking:,} {name} scores are missing ({summary.reason})"
    return None
