"""Which cases are the worst, and the category that each one's verdict suggests."""

import math
import zlib
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from ragstage.metrics.names import bounds_of, lower_is_better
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
        kinds = {
            "hallucination_rate": FailureKind.UNSUPPORTED_DETAIL,
            "faithfulness": FailureKind.UNSUPPORTED_DETAIL,
            recall: FailureKind.RETRIEVER_MISS,
            "correctness": FailureKind.RETRIEVER_MISS,  # wrong, yet faithful to its context
            "keywords": FailureKind.INCOMPLETE,
            "answer_relevance": FailureKind.PROMPT_GAP,
            **{name: FailureKind.PROMPT_GAP for name in run.metrics if name.startswith("rubric.")},
        }
        self._metrics = []
        for name in (name for name in kinds if name in run.metrics):
            low, high = bounds_of(name, run.judge)
            self._metrics.append((name, low if lower_is_better(name) else high, high - low, kinds[name]))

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
