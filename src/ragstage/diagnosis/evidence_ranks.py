"""Following each evidence item through the stages."""

from collections.abc import Sequence

from msgspec.structs import replace

from ragstage.diagnosis.verdict import place_item
from ragstage.metrics.corpus_index import CorpusIndex
from ragstage.metrics.evidence import target_of
from ragstage.metrics.lists import EvidenceMap
from ragstage.metrics.passage_search import keywords
from ragstage.metrics.quotes import Quote
from ragstage.records.case import Case, Evidence
from ragstage.records.run import DEEPEST_RANK, EvidenceRanks
from ragstage.records.trace import Chunk
from ragstage.text.rendering import readings

_SEARCHED_FOR_VERSIONS = 20


def observed_ranks(evidence: EvidenceMap) -> list[EvidenceRanks]:
    """Each item's ranks in the lists of the trace."""
    rank = evidence.rank
    return [
        EvidenceRanks(rank("retrieved", item), rank("reranked", item), rank("context", item))
        for item in range(len(evidence.items))
    ]


def diagnosed_ranks(
    evidence: EvidenceMap, case: Case, k: int, corpus: CorpusIndex | None, probed: bool
) -> list[EvidenceRanks]:
    """Each item's ranks and, if it is missing, the stage that lost it. Probes add the other lists."""
    item_ranks = observed_ranks(evidence)
    final = evidence.lists["final"] if evidence.missing else None
    for at in evidence.missing:
        assert final
        item, ranks, cut_at = evidence.items[at], item_ranks[at], final.matches[at].cut_at
        anywhere = any(seen.rank(at) for seen in evidence.lists.values())
        top = final.ranked.chunks[:_SEARCHED_FOR_VERSIONS]
        elsewhere = not anywhere and _is_in_other_document(item, top)
        ranks = replace(
            ranks,
            deeper=evidence.rank("deeper", at),
            original=evidence.rank("original", at),
            conversation=evidence.rank("conversation", at),
            depth=None
            if ranks.retrieved or ranks.reranked or evidence.rank("deeper", at)
            else _depth(evidence),
            cut=cut_at is not None and final.ranked.ranks[cut_at] <= k,
            stale=not (anywhere or elsewhere) and _has_other_version(item, top, case),
            other_document=elsewhere,
            not_in_corpus=not anywhere and corpus is not None and corpus.lacks(item, final.ranked.chunks),
            probed=probed,
        )
        # An agent may rerank some of its searches and not others.
        was_reranked = "reranked" in evidence.lists and final.rank(at) == ranks.reranked
        stage, detail = place_item(ranks, k, was_reranked)
        item_ranks[at] = replace(ranks, stage=stage, detail=detail)
    return item_ranks


def needed_k(evidence: EvidenceMap) -> int | None:
    """The lowest k that keeps all the evidence in the prompt; None unless it is all there now."""
    if evidence.missing or "context" not in evidence.lists:
        return None
    needed = [at for at, item in enumerate(evidence.items) if item.grade > 0]
    # What `pack` added, such as a parent chunk, may hang on any chunk of the list.
    return max((evidence.rank("final", at) or DEEPEST_RANK for at in needed), default=None)


def _depth(evidence: EvidenceMap) -> int:
    lists = (evidence.lists[name] for name in ("retrieved", "final", "deeper") if name in evidence.lists)
    return max((seen.ranked.ranks[-1] for seen in lists if seen.ranked.ranks), default=0)


def _is_in_other_document(item: Evidence, chunks: Sequence[Chunk]) -> bool:
    quotes = [Evidence(plain.text) for plain in item.alternatives if plain.text and plain.doc_id]
    return any(target_of(quote).locate(chunks).holders for quote in quotes)


def _has_other_version(item: Evidence, chunks: Sequence[Chunk], case: Case) -> bool:
    """A like sentence that lacks what was asked about, such as another plan's price, is no version."""
    asked = set(keywords(" ".join([*(turn.content for turn in case.history[-2:]), case.question])))
    quotes = [words for plain in item.alternatives if plain.text for words in readings(plain.text)]
    texts = [text for chunk in chunks if chunk.text for text in readings(chunk.text)]
    return any(
        quote.has_version_in(text) and asked.intersection(keywords(words)).issubset(keywords(text))
        for words, quote in zip(quotes, map(Quote, quotes), strict=True)
        for text in texts
    )
