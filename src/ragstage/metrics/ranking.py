"""The ranking measures, each written once over "the ranks at which relevant items were found"."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from ragstage.metrics.metric import Metric, RankingMetric

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]


@dataclass(frozen=True)
class FoundRanks:
    """Many queries at once, as flat arrays. Queries are numbered from 0, ranks from 1."""

    returned: Ints
    """Per query: the length of its list."""
    query: Ints
    """Per labelled item, found or not: its query."""
    rank: Floats
    """Per labelled item: where it was found, or infinity."""
    gain: Floats
    """Per labelled item: its grade, which is not negative."""
    relevant: NDArray[np.bool_]
    """Per labelled item: whether it counts in every measure, or only by its gain in nDCG."""
    useful_query: Ints
    useful_rank: Floats
    """Per returned chunk that contributes to a relevant item: the rank at which that item was complete."""

    def total(self, query: Ints, values: NDArray[np.generic]) -> Floats:
        return np.bincount(query, values.astype(np.float64), len(self.returned)).astype(np.float64)

    @cached_property
    def wanted(self) -> Floats:
        return self.total(self.query, self.relevant)

    def found(self, k: float) -> Floats:
        return self.total(self.query, self.relevant & (self.rank <= k))

    def in_order(self, keep: NDArray[np.bool_]) -> tuple[Ints, Ints, Floats]:
        """The kept items in the order found: their indexes, their places from 1, and their spread ranks.

        One chunk can hold several items. The i-th counts at rank i at best, so nDCG and AP stay within 1.
        """
        kept = np.flatnonzero(keep)
        position = (self.query[kept].astype(np.int64) << 32) + self.rank[kept].astype(np.int64)
        order = kept[np.lexsort((-self.gain[kept], position))]
        place = _places(self.query[order])
        return order, place, np.maximum(self.rank[order], place)


def _places(sorted_queries: Ints) -> Ints:
    sizes = np.bincount(sorted_queries)
    starts: Ints = sizes.cumsum() - sizes
    return np.arange(1, len(sorted_queries) + 1) - starts[sorted_queries]


def _share(part: Floats, whole: Floats | Ints) -> Floats:
    return np.divide(part, whole, out=np.zeros_like(part), where=whole > 0)


NO_CUT = float(2**53)


def recall(ranks: FoundRanks, k: float) -> Floats:
    """The share of evidence items that are found."""
    return _share(ranks.found(k), ranks.wanted)


def precision(ranks: FoundRanks, k: float) -> Floats:
    """The share of chunks that contribute to an item that is found."""
    useful = ranks.total(ranks.useful_query, ranks.useful_rank <= k)
    return _share(useful, ranks.returned) if k == NO_CUT else useful / k


def hit(ranks: FoundRanks, k: float) -> Floats:
    """1 if any evidence item is found."""
    return (ranks.found(k) > 0).astype(np.float64)


def coverage(ranks: FoundRanks, k: float) -> Floats:
    """1 if every evidence item is found."""
    return np.floor(recall(ranks, k))


def mrr(ranks: FoundRanks, k: float) -> Floats:
    """1 over the rank of the first evidence item found."""
    counted = ranks.relevant & (ranks.rank <= k)
    best = np.zeros(len(ranks.returned))
    np.maximum.at(best, ranks.query[counted], 1 / ranks.rank[counted])
    return best


def average_precision(ranks: FoundRanks, k: float) -> Floats:
    """The mean of the precision at the rank of each evidence item."""
    order, place, rank = ranks.in_order(ranks.relevant & (ranks.rank <= k))
    return _share(ranks.total(ranks.query[order], place / rank), ranks.wanted)


def ndcg(ranks: FoundRanks, k: float) -> Floats:
    """The gain of the items found, discounted by rank, over that of the best order."""

    def discounted(order: Ints, rank: Floats | Ints) -> Floats:
        return ranks.total(ranks.query[order], ranks.gain[order] / np.log2(rank + 1) * (rank <= k))

    order, _, rank = ranks.in_order((ranks.gain > 0) & (ranks.rank <= k))
    ideal = np.lexsort((-ranks.gain, ranks.query))
    return _share(discounted(order, rank), discounted(ideal, _places(ranks.query[ideal])))


MEASURES: dict[str, Callable[[FoundRanks, float], Floats]] = {
    "recall": recall,
    "precision": precision,
    "hit": hit,
    "coverage": coverage,
    "ndcg": ndcg,
    "mrr": mrr,
    "map": average_precision,
}
"""Each is a metric, with an optional list and cut-off: `retrieved.recall@50`. Its docstring describes it."""
_NAME = re.compile(r"(?:(retrieved|reranked|context)\.)?(\w+)(?:@([1-9]\d{0,8}))?")


@lru_cache(maxsize=1024)
def measure_named(name: str) -> Metric | None:
    found = _NAME.fullmatch(name)
    if not found or found[2] not in MEASURES:
        return None
    return Metric(
        name,
        RankingMetric(found[2], float(found[3] or NO_CUT), found[1] or "final"),
        description=(MEASURES[found[2]].__doc__ or "").removesuffix("."),
        needs=("evidence", "context"),
        shown_in="history" if name == "mrr" else "details",
    )


def default_measures(k: int, reranked: bool) -> list[str]:
    """The ranking metrics of a run that names none."""
    return [
        *(f"recall@{cutoff}" for cutoff in sorted({1, 3, 5, 10, k})),
        *(f"{measure}@{k}" for measure in ("precision", "hit", "coverage", "ndcg")),
        *("ndcg@10", "mrr", "map"),
        *((f"retrieved.recall@{k}", "retrieved.recall") if reranked else ()),
        "context.recall",
    ]
