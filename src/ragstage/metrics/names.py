"""Metric names: one spelling in Python, flags, config and output."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache

from ragstage.errors import InputError, did_you_mean
from ragstage.metrics.ranking import MEASURES, NO_CUT
from ragstage.records.judgement import JudgeInfo

LISTS = ("retrieved", "reranked", "context")
CRITERIA = {
    "faithfulness": "faithfulness",
    "hallucination_rate": "faithfulness",
    "citation_precision": "faithfulness",
    "correctness": "correctness",
    "refusal_accuracy": "correctness",
    "answer_relevance": "answer_relevance",
    "context_precision": "retrieval",
    "context_recall": "retrieval",
}
"""Each judged metric, with the criterion whose assessment it is computed from."""
GOLD = ("gold.faithfulness", "gold.answer_relevance", "gold.correctness")
PLAIN = ("keywords", "latency")

_RANKING = re.compile(rf"(?:({'|'.join(LISTS)})\.)?({'|'.join(MEASURES)})(?:@([1-9]\d{{0,8}}))?")


@dataclass(frozen=True)
class RankingMetric:
    measure: str
    k: float
    list: str
    """One of LISTS, or "final"."""


@lru_cache(maxsize=1024)
def ranking_metric(name: str) -> RankingMetric | None:
    found = _RANKING.fullmatch(name)
    return RankingMetric(found[2], float(found[3] or NO_CUT), found[1] or "final") if found else None


def criterion_of(name: str) -> str | None:
    """What a judge must assess for this metric; None if it needs no judge."""
    return name if name.startswith("rubric.") else CRITERIA.get(name.removeprefix("gold."))


def checked_name(typed: str) -> str:
    name = typed.strip()
    if name.startswith("rubric."):
        return name
    name = name.lower()
    if name in CRITERIA or name in GOLD or name in PLAIN or ranking_metric(name):
        return name
    cut = "@" + (name.partition("@")[2].lstrip("0") or "5") if "@" in name else ""
    hint = did_you_mean(name, [*(measure + cut for measure in MEASURES), *CRITERIA, *GOLD, *PLAIN])
    raise InputError(
        f"There is no metric '{typed}'.{hint} The metrics are {', '.join(MEASURES)} (each with an optional "
        f"@k), {', '.join([*CRITERIA, *PLAIN, *GOLD])} and rubric.NAME."
    )


def lower_is_better(name: str) -> bool:
    return name in ("hallucination_rate", "latency")


def bounds_of(name: str, judge: JudgeInfo | None) -> tuple[float, float]:
    if name == "latency":
        return 0, math.inf
    if name.startswith("rubric.") and judge and (rubric := judge.rubrics.get(name.removeprefix("rubric."))):
        return rubric.low, rubric.high
    return 0, 1
