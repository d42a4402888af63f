"""Which cases are the worst, and the category that each one's verdict suggests."""

import math
import zlib
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from ragstage.metrics import metrics_of
from ragstage.records.run import CaseResult, Outcome, Run, Stage

WORST_SHARE = 0.1
_POOR = 0.5
"""A score that falls this far short, as a share of its scale, makes even a pass worth a look."""


class FailureKind(IntEnum):
    """What went wrong in a case. The numbers are those of the categories that every store starts with."""

    RETRIEVER_MISS = 1
    STALE_VERSION = 2
    CONTEXT_TRUNCATION = 3
    UNSUPPORTED_DETAIL = 4
    CONTRADICTION = 5
    INCOMPLETE = 6
    PROMPT_GAP = 7
    JUDGE_ERROR = 8


_SEVERITY: dict[Outcome, int] = {"fail": 3, "error": 2, "unjudged": 1, "pass": 0}
_BY_STAGE: dict[Stage | None, FailureKind] = {
    **dict.fromkeys(("corpus", "query", "retrieval", "ranking", "rerank"), FailureKind.RETRIEVER_MISS),
    **dict.fromkeys(("chunking", "context"), FailureKind.CONTEXT_TRUNCATION),
    **dict.fromkeys(("distraction", "generation"), FailureKind.PROMPT_GAP),
}
_BY_DETAIL: dict[str | None, FailureKind] = {
    "stale": FailureKind.STALE_VERSION,
    "unsupported": FailureKind.UNSUPPORTED_DETAIL,
    "contradicts": FailureKind.CONTRADICTION,
    "incomplete": FailureKind.INCOMPLETE,
}
_BY_SUBJECT = {
    "faithfulness": FailureKind.UNSUPPORTED_DETAIL,
    "recall": FailureKind.RETRIEVER_MISS,
    "correctness": FailureKind.RETRIEVER_MISS,  # wrong, yet faithful to its context
    "keywords": FailureKind.INCOMPLETE,
}
"""What a poor score suggests, by the metric's criterion or name. The first that applies is taken."""
_BY_FLAG = {
    "unsupported_extras": FailureKind.UNSUPPORTED_DETAIL,
    "right_without_evidence": FailureKind.RETRIEVER_MISS,
    "varies": FailureKind.PROMPT_GAP,
}


class Standing(NamedTuple):
    badness: tuple[float, ...]
    """Greater is worse."""
    suggestion: FailureKind | None
    """None where there is nothing to analyse: a clean pass, or a crash."""


class Grader:
    """Rates how bad a case is: failures first, then pinned ones, then by how far scores fall short."""

    def __init__(self, run: Run) -> None:
        recall = "context.recall" if "context.recall" in run.metrics else f"recall@{run.k}"
        self._metrics = []
        for name, metric in metrics_of(run).items():
            width, is_own = metric.bounds[1] - metric.bounds[0], name in run.definitions
            of_the_answer = metric.shown_in != "details" and not (metric.ranking or name.startswith("gold."))
            if math.isfinite(width) and (of_the_answer or name == recall or name.startswith("rubric.")):
                kind = _BY_SUBJECT.get(
                    "recall" if metric.ranking else metric.criterion or name, FailureKind.PROMPT_GAP
                )
                best = metric.bounds[metric.higher_is_better]
                self._metrics.append((name, best, width, None if is_own else kind))
        order = [*_BY_SUBJECT.values(), FailureKind.PROMPT_GAP, None]
        self._metrics.sort(key=lambda entry: order.index(entry[3]))

    def standing(self, result: CaseResult) -> Standing:
        total, poor = 0.0, None
        for name, best, span, kind in self._metrics:
            if (value := result.value(name)) is not None:
                total += (shortfall := abs(value - best) / span)
                poor = poor or (kind if shortfall >= _POOR else None)
        suggestion = (
            _BY_DETAIL.get(result.detail)
            or _BY_STAGE.get(result.stage)
            or next((_BY_FLAG[flag] for flag in result.flags if flag in _BY_FLAG), poor)
            or (FailureKind.RETRIEVER_MISS if result.outcome == "fail" else None)
        )
        if suggestion is None or result.outcome == "error":
            return Standing((_SEVERITY[result.outcome],), None)
        # Many failures tie. The checksum draws from all over the test set, and the same ones in every run.
        tie_break = zlib.crc32(result.id.encode())
        return Standing((_SEVERITY[result.outcome], result.pinned, total, tie_break), suggestion)


class Ranking(NamedTuple):
    worst_first: list[CaseResult]
    queue: list[tuple[CaseResult, FailureKind]]
    """The worst tenth, less any with nothing to analyse, each with its suggested category."""


def rank(graded: Iterable[tuple[CaseResult, Standing]]) -> Ranking:
    ordered = sorted(graded, key=lambda pair: pair[1].badness, reverse=True)
    suspects = [(result, standing.suggestion) for result, standing in ordered if standing.suggestion]
    size = math.ceil(round(WORST_SHARE * len(ordered), 6))
    return Ranking([result for result, _ in ordered], suspects[:size])


def rank_run(run: Run) -> Ranking:
    grader = Grader(run)
    return rank((result, grader.standing(result)) for result in run.cases)
