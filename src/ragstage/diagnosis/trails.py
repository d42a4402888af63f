"""Following each evidence item through the stages."""

from collections.abc import Sequence

from msgspec.structs import replace

from ragstage.diagnosis.verdict import place_item
from ragstage.metrics.corpus_index import CorpusIndex
from ragstage.metrics.lists import EvidenceMap, Sighting
from ragstage.metrics.quotes import Quote
from ragstage.records.case import Evidence
from ragstage.records.run import Trail
from ragstage.records.trace import Chunk

_SEARCHED_FOR_VERSIONS = 20


def seen_trails(evidence: EvidenceMap) -> list[Trail]:
    rank = evidence.rank
    return [
        Trail(rank("retrieved", item), rank("reranked", item), rank("context", item))
        for item in range(len(evidence.items))
    ]


def traced_trails(evidence: EvidenceMap, k: int, corpus: CorpusIndex | None, probed: bool) -> list[Trail]:
    """With the stage that lost each missing item. Probes' lists are those named "deeper" and "original"."""
    trails = seen_trails(evidence)
    final = evidence.lists["final"] if evidence.missing else None
    for at in evidence.missing:
        assert final
        item, trail, cut_at = evidence.items[at], trails[at], final.matches[at].cut_at
        anywhere = any(seen.rank(at) for seen in evidence.lists.values())
        trail = replace(
            trail,
            deeper=evidence.rank("deeper", at),
            original=evidence.rank("original", at),
            cut=cut_at is not None and final.ranked.ranks[cut_at] <= k,
            stale=not anywhere and _has_other_version(item, _top(final)),
            not_in_corpus=not anywhere and corpus is not None and corpus.lacks(item, final.ranked.chunks),
            probed=probed,
        )
        # An agent may rerank some of its searches and not others.
        was_reranked = "reranked" in evidence.lists and final.rank(at) == trail.reranked
        stage, detail = place_item(trail, k, was_reranked)
        trails[at] = replace(trail, stage=stage, detail=detail)
    return trails


def _top(final: Sighting) -> Sequence[Chunk]:
    return final.ranked.chunks[:_SEARCHED_FOR_VERSIONS]


def _has_other_version(item: Evidence, chunks: Sequence[Chunk]) -> bool:
    quotes = [Quote(plain.text) for plain in item.alternatives if plain.text]
    return any(quote.has_version_in(chunk.text) for quote in quotes for chunk in chunks if chunk.text)
