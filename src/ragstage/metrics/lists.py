"""A trace's lists of chunks, and where a case's evidence is in each."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ragstage.metrics.corpus_index import CorpusIndex
from ragstage.metrics.evidence import NOT_FOUND, EvidenceMatch, Target, target_of
from ragstage.metrics.quotes import Quote, chunk_key, shares_half
from ragstage.records.case import Case
from ragstage.records.trace import Chunk, Chunks, Trace


class RankedList(NamedTuple):
    chunks: Sequence[Chunk]
    ranks: Sequence[int]
    """Ranks repeat when several searches are merged, since each has a first chunk."""

    def rank(self, match: EvidenceMatch) -> int | None:
        return self.ranks[match.holders[-1]] if match.holders else None


def merged(lists: Sequence[Chunks | None]) -> RankedList | None:
    """Several searches' results as one list, in which a chunk appears once, at its best rank."""
    recorded = [chunks for chunks in lists if chunks is not None]
    if len(recorded) <= 1:
        return RankedList(recorded[0], range(1, len(recorded[0]) + 1)) if recorded else None
    best: dict[object, tuple[Chunk, int]] = {}
    for index in range(max(map(len, recorded))):
        for chunk in (chunks[index] for chunks in recorded if index < len(chunks)):
            best.setdefault((chunk.id, chunk.doc_id, chunk.start, chunk.text), (chunk, index + 1))
    return RankedList([chunk for chunk, _ in best.values()], [rank for _, rank in best.values()])


def with_context(trace: Trace, k: int | None, corpus: CorpusIndex | None = None) -> Trace:
    """The trace as it is scored: with its context, and with the text of chunks that came as ids alone."""
    if corpus is not None:
        trace = trace.with_chunks(corpus.complete)
    chunks = trace.all_chunks
    if None in [chunk.text for chunk in chunks]:  # logs often give the text once, and other lists as ids
        known = {chunk.id: chunk for chunk in chunks if chunk.id is not None and chunk.text is not None}
        trace = trace.with_chunks(
            lambda chunk: known.get(chunk.id or "", chunk) if chunk.text is None else chunk
        )
    if trace.context is not None or trace.error:
        return trace
    union = merged([search.final[:k] for search in trace.all_searches if search.final is not None])
    return trace if union is None else replace(trace, context=tuple(union.chunks))


class ListMatches(NamedTuple):
    """One list, and each evidence item's match in it."""

    ranked: RankedList
    matches: list[EvidenceMatch]

    def rank(self, item: int) -> int | None:
        return self.ranked.rank(self.matches[item])

    def holders(self, item: int) -> list[Chunk]:
        return [self.ranked.chunks[at] for at in self.matches[item].holders]


class EvidenceMap:
    """Where a case's evidence is in each list of its trace. A list that was not recorded is absent."""

    def __init__(self, case: Case, trace: Trace, corpus: CorpusIndex | None = None) -> None:
        self.items = case.evidence
        self.searches = case.given_context is None
        """Whether the case is meant to be retrieved for."""
        self.targets = [target_of(item, corpus.document_text if corpus else None) for item in case.evidence]
        self.lists: dict[str, ListMatches] = {}
        searches = trace.all_searches
        self._add("retrieved", merged([search.retrieved for search in searches]))
        self._add("reranked", merged([search.reranked for search in searches]))
        self._add("final", merged([search.final for search in searches]) or merged([trace.context]))
        self._add("context", merged([trace.context]))

    def match_list(self, ranked: RankedList) -> ListMatches:
        return ListMatches(
            ranked, [self._locate(item, target, ranked) for item, target in enumerate(self.targets)]
        )

    def rank(self, name: str, item: int) -> int | None:
        return self.lists[name].rank(item) if name in self.lists else None

    @property
    def missing(self) -> list[int]:
        """The needed items that did not reach the context."""
        context = self.lists.get("context")
        matches = context.matches if context else ()
        return [at for at, match in enumerate(matches) if not match.holders and self.items[at].grade > 0]

    def _add(self, name: str, ranked: RankedList | None) -> None:
        if ranked is not None:
            same = next((seen for seen in self.lists.values() if seen.ranked.chunks is ranked.chunks), None)
            self.lists[name] = same or self.match_list(ranked)

    def _locate(self, item: int, target: Target, ranked: RankedList) -> EvidenceMatch:
        if any(map(target.is_comparable_with, ranked.chunks)):
            return target.locate(ranked.chunks)
        # A step that returns bare text drops the ids: follow the chunk from an earlier list by its words.
        for seen in self.lists.values():
            found = [_find_by_words(chunk, seen.ranked.chunks, ranked.chunks) for chunk in seen.holders(item)]
            if found and all(match.holders for match in found):
                return EvidenceMatch(tuple(sorted({match.holders[0] for match in found})))
        return NOT_FOUND


def _find_by_words(chunk: Chunk, earlier: Sequence[Chunk], later: Sequence[Chunk]) -> EvidenceMatch:
    """Finds a chunk's words in a later list: whole, or else shortened and not from a similar chunk."""
    words = chunk.text or ""
    quote, own, texts = Quote(words), chunk_key(words), [other.text or "" for other in later]
    rivals = {chunk_key(other.text or "") for other in earlier} - {own, ""}

    def is_cut_from_it(text: str) -> bool:
        key = chunk_key(text).removesuffix("...")
        return shares_half(words, text) and (key in own or not any(r in key or key in r for r in rivals))

    found = (at for fits in (quote.appears_in, is_cut_from_it) for at, text in enumerate(texts) if fits(text))
    return next((EvidenceMatch((at,)) for at in found), NOT_FOUND) if own else NOT_FOUND
