"""Evidence metrics for a batch of cases, through the same formulas that score TREC runs."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache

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
    scores: list[dict[str, Score]] = [{} for _ in cases]
    labelled = [any(item.grade > 0 for item in evidence.items) for evidence, _ in cases]
    by_list: dict[str, tuple[FoundRanks, list[Score | None]]] = {}
    for name in metrics:
        if (metric := metrics[name].ranking) is None:
            continue
        if metric.list not in by_list:
            unscored = [
                _why_unscored(metric.list, evidence, trace) if has_labels else _NO_EVIDENCE
                for (evidence, trace), has_labels in zip(cases, labelled, strict=True)
            ]
            by_list[metric.list] = _found_ranks([evidence for evidence, _ in cases], metric.list), unscored
        found_ranks, unscored = by_list[metric.list]
        values = MEASURES[metric.measure](found_ranks, metric.k).tolist()
        known = {value: _score(metric, value) for value in set(values)}
        for case_scores, value, instead in zip(scores, values, unscored, strict=True):
            case_scores[name] = instead or known[value]
    return scores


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


def _found_ranks(cases: Sequence[EvidenceMap], name: str) -> FoundRanks:
    returned, query, rank, gain, useful_query, useful_rank = [], [], [], [], [], []
    for number, evidence in enumerate(cases):
        seen = evidence.lists.get(name)
        returned.append(len(seen.ranked.chunks) if seen else 0)
        if seen is None:
            continue
        for at, item in enumerate(evidence.items):
            query.append(number)
            rank.append(seen.rank(at) or math.inf)
            gain.append(max(item.grade, 0))
        for credited in _credits(evidence, seen):
            useful_query.append(number)
            useful_rank.append(credited)
    gains = np.array(gain, dtype=np.float64)
    return FoundRanks(
        returned=np.array(returned, dtype=np.int64),
        query=np.array(query, dtype=np.int64),
        rank=np.array(rank, dtype=np.float64),
        gain=gains,
        relevant=gains > 0,
        useful_query=np.array(useful_query, dtype=np.int64),
        useful_rank=np.array(useful_rank, dtype=np.float64),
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
