"""Whether, and at which rank, a list of chunks holds an evidence item."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from ragstage.metrics.quotes import Piece, Quote, shares_half
from ragstage.records.case import Evidence
from ragstage.records.trace import Chunk

DocumentText = Callable[[str], str | None]
_Placed = tuple[int, int, int, str | None]
"""A piece's start and end, with its chunk's position and document."""


class Match(NamedTuple):
    holders: tuple[int, ...] = ()
    """Positions, in order, of the chunks that together complete the item soonest; none if it is not found."""
    cut_at: int | None = None
    """The position of the first chunk with a real part of it, and not all."""


NOT_FOUND = Match()


class Target(Protocol):
    def can_be_seen_in(self, chunk: Chunk) -> bool:
        """Whether the chunk carries what this kind of label is compared with."""

    def locate(self, chunks: Sequence[Chunk]) -> Match: ...


def same_document(label: str, document: str | None) -> bool:
    if document is None or label == document:
        return document is not None
    return document.replace("\\", "/").endswith("/" + label.replace("\\", "/").removeprefix("./"))


def _may_be_from(chunk: Chunk, doc_id: str | None) -> bool:
    return doc_id is None or chunk.doc_id is None or same_document(doc_id, chunk.doc_id)


def _first(chunks: Sequence[Chunk], holds: Callable[[Chunk], bool]) -> Match:
    return next((Match((at,)) for at, chunk in enumerate(chunks) if holds(chunk)), NOT_FOUND)


@dataclass(slots=True)
class _ById:
    item: Evidence

    def can_be_seen_in(self, chunk: Chunk) -> bool:
        return chunk.id is not None or (self.item.chunk_id is None and chunk.doc_id is not None)

    def locate(self, chunks: Sequence[Chunk]) -> Match:
        chunk_id, doc_id = self.item.chunk_id, self.item.doc_id
        if chunk_id is not None:
            return _first(chunks, lambda chunk: chunk.id == chunk_id and _may_be_from(chunk, doc_id))
        return _first(chunks, lambda chunk: chunk.id == doc_id or same_document(doc_id or "", chunk.doc_id))


@dataclass(slots=True)
class _Passage:
    text: str
    doc_id: str | None = None

    def can_be_seen_in(self, chunk: Chunk) -> bool:
        return chunk.text is not None

    def locate(self, chunks: Sequence[Chunk]) -> Match:
        return _first(chunks, lambda c: _may_be_from(c, self.doc_id) and shares_half(self.text, c.text or ""))


@dataclass(slots=True)
class _Quoted:
    quote: Quote
    doc_id: str | None

    def can_be_seen_in(self, chunk: Chunk) -> bool:
        return chunk.text is not None

    def locate(self, chunks: Sequence[Chunk]) -> Match:
        quote, cover, cut_at = self.quote, None, None
        for at, chunk in enumerate(chunks):
            if not chunk.text or not _may_be_from(chunk, self.doc_id):
                continue
            if quote.stands_in(chunk.text):
                return Match((at,), cut_at)
            if pieces := quote.pieces(chunk.text):
                if cut_at is None and any(map(quote.is_real_part, pieces)):
                    cut_at = at
                cover = cover or _Cover(len(quote.key), quote.bridges)
                if holders := cover.add(at, chunk.doc_id, pieces):
                    return Match(holders, cut_at)
        return Match((), cut_at)


@dataclass(slots=True)
class _Offsets:
    """A span whose document is not at hand, so only offsets can place it."""

    doc_id: str
    start: int
    end: int

    def can_be_seen_in(self, chunk: Chunk) -> bool:
        return _extent(chunk) is not None and (chunk.doc_id or chunk.id) is not None

    def locate(self, chunks: Sequence[Chunk]) -> Match:
        cover, cut_at = _Cover(self.end - self.start, lambda start, end: False), None
        for at, chunk in enumerate(chunks):
            extent = _extent(chunk)
            if extent and self.overlaps(*extent) and same_document(self.doc_id, chunk.doc_id or chunk.id):
                if holders := cover.add(at, None, [(extent[0] - self.start, extent[1] - self.start)]):
                    return Match(holders, cut_at)
                cut_at = at if cut_at is None else cut_at
        return Match((), cut_at)

    def overlaps(self, start: int, end: int) -> bool:
        return start < self.end and end > self.start


@dataclass(slots=True)
class _Span:
    """A span of a known document: its words, at that place and no other."""

    place: _Offsets
    document: str

    def can_be_seen_in(self, chunk: Chunk) -> bool:
        return chunk.text is not None or self.place.can_be_seen_in(chunk)

    def locate(self, chunks: Sequence[Chunk]) -> Match:
        quote = Quote(self.document[self.place.start : self.place.end], cut_anywhere=True)
        return _Quoted(quote, self.place.doc_id).locate([self._if_at_the_place(chunk) for chunk in chunks])

    def _if_at_the_place(self, chunk: Chunk) -> Chunk:
        if extent := _extent(chunk):
            text = self.document[slice(*extent)] if chunk.text is None else chunk.text
            return Chunk(text, doc_id=chunk.doc_id) if self.place.overlaps(*extent) else Chunk()
        text = chunk.text or ""
        nearby = self.document[max(0, self.place.start - len(text) + 1) : self.place.end + len(text) - 1]
        return chunk if text in nearby or text not in self.document else Chunk()


@dataclass(slots=True)
class _AnyOf:
    targets: list[Target]

    def can_be_seen_in(self, chunk: Chunk) -> bool:
        return any(target.can_be_seen_in(chunk) for target in self.targets)

    def locate(self, chunks: Sequence[Chunk]) -> Match:
        matches = [target.locate(chunks) for target in self.targets]
        return Match(
            min((match.holders for match in matches if match.holders), key=max, default=()),
            min((match.cut_at for match in matches if match.cut_at is not None), default=None),
        )


@dataclass(slots=True)
class _TextElseId:
    """A label with both: ids go stale when chunks are cut anew, so they serve only where there is no text."""

    by_text: Target
    by_id: Target

    def can_be_seen_in(self, chunk: Chunk) -> bool:
        return self.by_text.can_be_seen_in(chunk) or self.by_id.can_be_seen_in(chunk)

    def locate(self, chunks: Sequence[Chunk]) -> Match:
        return (self.by_text if any(map(self.by_text.can_be_seen_in, chunks)) else self.by_id).locate(chunks)


def target_of(item: Evidence, document_text: DocumentText | None = None) -> Target:
    target: Target
    if item.any:
        return _AnyOf([target_of(alternative, document_text) for alternative in item.any])
    if item.text is not None:
        target = _Quoted(Quote(item.text), item.doc_id)
    elif item.passage is not None:
        target = _Passage(item.passage, item.doc_id)
    elif item.doc_id is not None and item.start is not None and item.end is not None:
        target = _Offsets(item.doc_id, item.start, item.end)
        document = document_text and document_text(item.doc_id)
        if document and len(document) >= item.end:
            target = _Span(target, document)
    else:
        return _ById(item)
    return target if item.chunk_id is None else _TextElseId(target, _ById(item))


def _extent(chunk: Chunk) -> tuple[int, int] | None:
    if chunk.start is None or (chunk.end is None and chunk.text is None):
        return None
    return chunk.start, chunk.start + len(chunk.text or "") if chunk.end is None else chunk.end


class _Cover:
    """Collects pieces until some of them, from one document, reach from 0 to `length`."""

    def __init__(self, length: int, bridges: Callable[[int, int], bool]) -> None:
        self._length = length
        self._bridges = bridges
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
                    and (start <= reach or self._bridges(reach, start))
                ):
                    furthest, holder = end, position
            if furthest == reach:
                return ()
            if used == {
                holder
            }:  # it ends as the quote starts and starts as it ends: one of the two is chance
                others = [piece for piece in pieces if piece[2] != holder]
                own = ([*others, piece] for piece in pieces if piece[2] == holder)
                return next(filter(None, (self._chain(doc_id, fewer) for fewer in own)), ())
            reach = furthest
            used.add(holder)
        return tuple(sorted(used))
