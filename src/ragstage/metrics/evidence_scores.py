"""Evidence metrics for a batch of cases, through the same formulas that score TREC runs."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ragstage.metrics.lists import EvidenceMap, ListMatches
from ragstage.metrics.metric import Metric, RankingMetric, not_recorded
from ragstage.metrics.ranking import MEASURES, NO_CUT, FoundRanks
from ragstage.records.run import Score
from ragstage.records.trace import Trace

_NO_EVIDENCE = Score("skipped", reason="the case has no evidence labels")
_NO_SEARCH = Score("skipped", reason="the case brings its own context")


def evidence_scores(
    metrics: Mapping[str, Metric], cases: Sequence[tuple[EvidenceMap, Trace]]
) -> list[dict[str, Score]]:
    """For each case, its scores on those of the metrics that need evidence labels."""
    ranking = {name: metric.ranking for name, metric in metrics.items() if metric.ranking}
    scores = [dict.fromkeys(ranking, _NO_EVIDENCE) for _ in cases]
    labelled = [at for at, (found, _) in enumerate(cases) if any(item.grade > 0 for item in found.items)]
    for chunks in {metric.list for metric in ranking.values()} if labelled else ():
        of_list = {name: metric for name, metric in ranking.items() if metric.list == chunks}
        ranks = tuple(_ranks_in(cases[at][0], chunks) for at in labelled)
        rows = (_cached_rows if len(ranks) == 1 else _rows)(tuple(of_list.values()), ranks)
        for at, row in zip(labelled, rows, strict=True):
            instead = _why_unscored(chunks, *cases[at])
            scores[at].update(dict.fromkeys(of_list, instead) if instead else zip(of_list, row, strict=True))
    return scores


class _CaseRanks(NamedTuple):
    """All that the formulas read of one case in one list."""

    returned: int = 0
    ranks: tuple[float, ...] = ()
    gains: tuple[float, ...] = ()
    credits: tuple[int, ...] = ()


def _rows(metrics: Sequence[RankingMetric], cases: Sequence[_CaseRanks]) -> list[tuple[Score, ...]]:
    found, columns = _found_ranks(cases), []
    for metric in metrics:
        values = MEASURES[metric.measure](found, metric.k).tolist()
        known = {value: _score(metric, value) for value in set(values)}
        columns.append(map(known.__getitem__, values))
    return list(zip(*columns, strict=True))


_cached_rows = lru_cache(maxsize=4096)(_rows)
"""NumPy is slow on one case, and a live pipeline's cases come alone, most with the same ranks as another."""


def _why_unscored(name: str, evidence: EvidenceMap, trace: Trace) -> Score | None:
    # After a crash in the reranker, the retriever's list is not the one that would have been final.
    if name in evidence.lists and not (name == "final" and (trace.error or "").startswith("rerank")):
        return None
    if not (evidence.searches or trace.error):
        return _NO_SEARCH
    return not_recorded("chunks" if name == "final" else f"{name} chunks", trace)


@lru_cache(maxsize=4096)
def _score(metric: RankingMetric, value: float) -> Score:
    if metric.measure != "recall" or value == 1:
        return Score("scored", value)
    whole = "prompt" if metric.list == "context" else f"{metric.list} chunks"
    where = whole if metric.k == NO_CUT else f"top {metric.k:.0f}"
    return Score("scored", value, f"{'only some' if value else 'no'} evidence is in the {where}")


def _ranks_in(evidence: EvidenceMap, name: str) -> _CaseRanks:
    if (seen := evidence.lists.get(name)) is None:
        return _CaseRanks()
    ranks = tuple(seen.ranked.rank(match) or math.inf for match in seen.matches)
    gains = tuple(max(item.grade, 0) for item in evidence.items)
    return _CaseRanks(len(seen.ranked.chunks), ranks, gains, tuple(_credits(evidence, seen)))


def _found_ranks(cases: Sequence[_CaseRanks]) -> FoundRanks:
    gains = np.array([gain for case in cases for gain in case.gains], dtype=np.float64)
    numbers = np.arange(len(cases), dtype=np.int64)
    return FoundRanks(
        returned=np.array([case.returned for case in cases], dtype=np.int64),
        query=numbers.repeat([len(case.ranks) for case in cases]),
        rank=np.array([rank for case in cases for rank in case.ranks], dtype=np.float64),
        gain=gains,
        relevant=gains > 0,
        useful_query=numbers.repeat([len(case.credits) for case in cases]),
        useful_rank=np.array([rank for case in cases for rank in case.credits], dtype=np.float64),
    )


def _credits(evidence: EvidenceMap, seen: ListMatches) -> list[int]:
    """For each chunk that contributes, the rank at which an item that it is part of is complete."""
    credited: dict[int, int] = {}
    for item, match in zip(evidence.items, seen.matches, strict=True):
        if item.grade > 0 and (rank := seen.ranked.rank(match)):
            for holder in match.holders:
                credited[holder] = min(rank, credited.get(holder, rank))
    # Several searches each have a first chunk, yet no more than k may count at k.
    return [max(rank, place) for place, rank in enumerate(sorted(credited.values()), 1)]
