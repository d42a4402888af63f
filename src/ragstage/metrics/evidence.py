"""Whether, and at which rank, a list of chunks holds an evidence item."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ragstage.metrics.document_names import can_compare, same_document
from ragstage.metrics.quotes import Piece, Quote, shares_half
from ragstage.records.case import Evidence
from ragstage.records.trace import Chunk
from ragstage.text.rendering import readings

DocumentText = Callable[[str], str | None]
_Placed = tuple[int, int, int, str | None]
"""A piece's start and end, with its chunk's position and document."""


class EvidenceMatch(NamedTuple):
    holders: tuple[int, ...] = ()
    """The positions of the first chunks that together hold the item. Empty if it is not found."""
    cut_at: int | None = None
    """The position of the first chunk with a real part of it, and not all."""


NOT_FOUND = EvidenceMatch()


class Target(ABC):
    """An evidence label, in the form that finds it in a list of chunks."""

    __slots__ = ()

    def is_comparable_with(self, chunk: Chunk) -> bool:
        """Whether the chunk carries what this kind of label is compared with. For most, that is text."""
        return chunk.text is not None

    @abstractmethod
    def locate(self, chunks: Sequence[Chunk]) -> EvidenceMatch: ...


def _may_be_from(chunk: Chunk, doc_id: str | None) -> bool:
    return doc_id is None or chunk.doc_id is None or same_document(doc_id, chunk.doc_id)


def _excluded(chunks: Sequence[Chunk], doc_id: str | None) -> set[str | None]:
    """The documents in which a label's words do not count, since it names another."""
    if doc_id is None:
        return set()
    named = {chunk.doc_id for chunk in chunks if chunk.doc_id}
    others = {name for name in named if not same_document(doc_id, name)}
    # A pipeline that uses the label's name has shown that its other names are other documents.
    return {name for name in others if others != named or can_compare(doc_id, name)}


def _first(chunks: Sequence[Chunk], holds: Callable[[Chunk], bool]) -> EvidenceMatch:
    return next((EvidenceMatch((at,)) for at, chunk in enumerate(chunks) if holds(chunk)), NOT_FOUND)


@dataclass(slots=True)
class _IdTarget(Target):
    item: Evidence

    def is_comparable_with(self, chunk: Chunk) -> bool:
        return chunk.id is not None or (self.item.chunk_id is None and chunk.doc_id is not None)

    def locate(self, chunks: Sequence[Chunk]) -> EvidenceMatch:
        chunk_id, doc_id = self.item.chunk_id, self.item.doc_id
        if chunk_id is not None:
            return _first(chunks, lambda chunk: chunk.id == chunk_id and _may_be_from(chunk, doc_id))
        return _first(chunks, lambda chunk: chunk.id == doc_id or same_document(doc_id or "", chunk.doc_id))


@dataclass(slots=True)
class _PassageTarget(Target):
    text: str
    doc_id: str | None = None

    def locate(self, chunks: Sequence[Chunk]) -> EvidenceMatch:
        excluded = _excluded(chunks, self.doc_id)
        return _first(chunks, lambda chunk: chunk.doc_id not in excluded and self._is_in(chunk.text or ""))

    def _is_in(self, text: str) -> bool:
        return any(shares_half(ours, theirs) for ours in readings(self.text) for theirs in readings(text))


@dataclass(slots=True)
class _QuoteTarget(Target):
    quote: Quote
    doc_id: str | None

    def locate(self, chunks: Sequence[Chunk]) -> EvidenceMatch:
        quote, cover, cut_at = self.quote, None, None
        excluded = _excluded(chunks, self.doc_id)
        for at, chunk in enumerate(chunks):
            if not chunk.text or chunk.doc_id in excluded:
                continue
            pieces: list[Piece] = []
            for text in readings(chunk.text):
                if quote.appears_in(text):
                    return EvidenceMatch((at,), cut_at)
                pieces += quote.pieces(text)
            if pieces:
                if cut_at is None and any(map(quote.is_real_part, pieces)):
                    cut_at = at
                cover = cover or _PieceCollector(len(quote.key), quote.joins_across)
                if holders := cover.add(at, chunk.doc_id, pieces):
                    return EvidenceMatch(holders, cut_at)
        return EvidenceMatch((), cut_at)


@dataclass(slots=True)
class _OffsetTarget(Target):
    """A span whose document is not in the corpus, so only offsets can place it."""

    doc_id: str
    start: int
    end: int

    def is_comparable_with(self, chunk: Chunk) -> bool:
        return _extent(chunk) is not None and (chunk.doc_id or chunk.id) is not None

    def locate(self, chunks: Sequence[Chunk]) -> EvidenceMatch:
        cover, cut_at = _PieceCollector(self.end - self.start, lambda start, end: False), None
        for at, chunk in enumerate(chunks):
            extent = _extent(chunk)
            if extent and self.overlaps(*extent) and same_document(self.doc_id, chunk.doc_id or chunk.id):
                if holders := cover.add(at, None, [(extent[0] - self.start, extent[1] - self.start)]):
                    return EvidenceMatch(holders, cut_at)
                cut_at = at if cut_at is None else cut_at
        return EvidenceMatch((), cut_at)

    def overlaps(self, start: int, end: int) -> bool:
        return start < self.end and end > self.start


@dataclass(slots=True)
class _SpanTarget(Target):
    """A span of a known document: its words, at that place and no other."""

    place: _OffsetTarget
    document: str

    def is_comparable_with(self, chunk: Chunk) -> bool:
        return chunk.text is not None or self.place.is_comparable_with(chunk)

    def locate(self, chunks: Sequence[Chunk]) -> EvidenceMatch:
        words = self.document[self.place.start : self.place.end]
        return _quote_target(words, self.place.doc_id, cut_anywhere=True).locate(
            [self._if_at_the_place(chunk) for chunk in chunks]
        )

    def _if_at_the_place(self, chunk: Chunk) -> Chunk:
        if extent := _extent(chunk):
            text = self.document[slice(*extent)] if chunk.text is None else chunk.text
            return Chunk(text, doc_id=chunk.doc_id) if self.place.overlaps(*extent) else Chunk()
        text = chunk.text or ""
        nearby = self.document[max(0, self.place.start - len(text) + 1) : self.place.end + len(text) - 1]
        return chunk if text in nearby or text not in self.document else Chunk()


@dataclass(slots=True)
class _AnyOf(Target):
    targets: list[Target]

    def is_comparable_with(self, chunk: Chunk) -> bool:
        return any(target.is_comparable_with(chunk) for target in self.targets)

    def locate(self, chunks: Sequence[Chunk]) -> EvidenceMatch:
        matches = [target.locate(chunks) for target in self.targets]
        return EvidenceMatch(
            min((match.holders for match in matches if match.holders), key=max, default=()),
            min((match.cut_at for match in matches if match.cut_at is not None), default=None),
        )


@dataclass(slots=True)
class _TextElseId(Target):
    """A label with both text and an id. Ids change with the chunking, so the text counts first."""

    by_text: Target
    by_id: Target

    def is_comparable_with(self, chunk: Chunk) -> bool:
        return self.by_text.is_comparable_with(chunk) or self.by_id.is_comparable_with(chunk)

    def locate(self, chunks: Sequence[Chunk]) -> EvidenceMatch:
        return (self.by_text if any(map(self.by_text.is_comparable_with, chunks)) else self.by_id).locate(
            chunks
        )


def target_of(item: Evidence, document_text: DocumentText | None = None) -> Target:
    target: Target
    if item.any:
        return _AnyOf([target_of(alternative, document_text) for alternative in item.any])
    if item.text is not None:
        target = _quote_target(item.text, item.doc_id)
    elif item.passage is not None:
        target = _PassageTarget(item.passage, item.doc_id)
    elif item.doc_id is not None and item.start is not None and item.end is not None:
        target = _OffsetTarget(item.doc_id, item.start, item.end)
        document = document_text and document_text(item.doc_id)
        if document and len(document) >= item.end:
            target = _SpanTarget(target, document)
    else:
        return _IdTarget(item)
    return target if item.chunk_id is None else _TextElseId(target, _IdTarget(item))


def _quote_target(text: str, doc_id: str | None, *, cut_anywhere: bool = False) -> Target:
    """A quote counts as it is written, and as its markup would be shown."""
    targets: list[Target] = [
        _QuoteTarget(Quote(words, cut_anywhere=cut_anywhere), doc_id) for words in readings(text)
    ]
    return _AnyOf(targets) if len(targets) > 1 else targets[0]


def _extent(chunk: Chunk) -> tuple[int, int] | None:
    if chunk.start is None or (chunk.end is None and chunk.text is None):
        return None
    return chunk.start, chunk.start + len(chunk.text or "") if chunk.end is None else chunk.end


class _PieceCollector:
    """Collects pieces until some of them, from one document, reach from 0 to `length`."""

    def __init__(self, length: int, joins_across: Callable[[int, int], bool]) -> None:
        self._length = length
        self._joins_across = joins_across
        self._pieces: list[_Placed] = []

    def add(self, position: int, doc_id: str | None, pieces: list[Piece]) -> tuple[int, ...]:
        self._pieces += [(start, end, position, doc_id) for start, end in pieces]
        documents = [doc_id] if doc_id else dict.fromkeys(piece[3] for piece in self._pieces)
        return next(filter(None, (self._chain(document, self._pieces) for document in documents)), ())

    def _chain(self, doc_id: str | None, pieces: list[_Placed]) -> tuple[int, ...]:
        reach, used = 0, set[int]()
        while reach < self._length:
            furthest, holder = reach, 0
            for start, end, position, source in pieces:
                if (
                    end > furthest
                    and source in (doc_id, None)
                    and (start <= reach or self._joins_across(reach, start))
                ):
                    furthest, holder = end, position
            if furthest == reach:
                return ()
            # One chunk ends as the quote starts, and starts as it ends. One of the two is chance.
            if used == {holder}:
                others = [piece for piece in pieces if piece[2] != holder]
                own = ([*others, piece] for piece in pieces if piece[2] == holder)
                return next(filter(None, (self._chain(doc_id, fewer) for fewer in own)), ())
            reach = furthest
            used.add(holder)
        return tuple(sorted(used))
