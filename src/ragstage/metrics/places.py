"""Where in a chunk's own text an evidence item is, so that it can be highlighted."""

import unicodedata
from bisect import bisect_left
from collections.abc import Callable
from functools import lru_cache
from typing import Literal, NamedTuple

from rapidfuzz import fuzz

from ragstage.metrics.document_names import may_be_same, same_document
from ragstage.metrics.quotes import Quote, chunk_key
from ragstage.metrics.substrings import occurrences
from ragstage.records.case import Evidence
from ragstage.records.trace import Chunk
from ragstage.text.folding import squeeze
from ragstage.text.rendering import readings, renderings

Extent = Literal["whole", "part", "version"]


class Place(NamedTuple):
    start: int
    end: int
    """Code points into the chunk's text."""
    extent: Extent


def places_of(item: Evidence, chunk: Chunk, *, any_part: bool = False) -> list[Place]:
    """The item's places in the chunk. `any_part` includes short pieces, for a chunk known to hold one."""
    places: list[Place] = []
    for plain in item.alternatives if chunk.text else ():
        if not may_be_same(plain.doc_id, chunk.doc_id):
            continue
        if words := plain.text or plain.passage:
            places += _best_places(words, chunk, lambda quote, text: quote.places_in(text, any_part))
        else:
            places += _by_offsets(plain, chunk)
    return places


def other_version_of(item: Evidence, chunk: Chunk) -> list[Place]:
    """Where the chunk holds the item with a few words changed."""
    quotes = [plain.text for plain in item.alternatives if plain.text]
    return [place for words in quotes for place in _best_places(words, chunk, _PlacedQuote.version_in)]


def _best_places(words: str, chunk: Chunk, find: Callable[["_PlacedQuote", str], list[Place]]) -> list[Place]:
    """Tries the words and the chunk with and without their markup: a whole match, or else the longest."""
    found = [
        [
            Place(*shown.in_source(start, end), extent)
            for start, end, extent in find(_placed(quote), shown.text)
        ]
        for shown in renderings(chunk.text or "")
        for quote in readings(words)
    ]
    whole = next((places for places in found if places and places[0].extent == "whole"), None)
    return whole or max(found, key=lambda places: sum(place.end - place.start for place in places))


class _PlacedQuote(Quote):
    """A quote that also tells where in a text it is found."""

    def places_in(self, text: str, any_part: bool) -> list[Place]:
        chunk = chunk_key(text)
        for at in occurrences(self.key, chunk) if self.key else ():
            if self._is_whole_words(text, at):
                return [_in_text(text, at, at + len(self.key), "whole")]
        edge, places = len(chunk.removesuffix("...")), []
        for start, end in self.pieces(text) if self.key else ():
            if any_part or self.is_real_part((start, end)):
                at = edge - end if start == 0 and chunk.endswith(self.key[:end], 0, edge) else 0
                places.append(_in_text(text, at, at + end - start, "part"))
        return places

    def version_in(self, text: str) -> list[Place]:
        found = self.has_version_in(text) and fuzz.partial_ratio_alignment(self.key, chunk_key(text))
        return [_in_text(text, found.dest_start, found.dest_end, "version")] if found else []


_placed = lru_cache(maxsize=256)(_PlacedQuote)


@lru_cache(maxsize=256)
def _in_text(text: str, start: int, end: int, extent: Extent) -> Place:
    """Turns offsets into the text's key into the shortest matching offsets into the text itself."""
    lengths, rest = range(len(text) + 1), len(chunk_key(text)) - start
    first = len(text) - bisect_left(lengths, rest, key=lambda n: len(squeeze(text[len(text) - n :])))
    last = min(bisect_left(lengths, end, key=lambda n: len(squeeze(text[:n]))), len(text))
    while 0 < first < len(text) and unicodedata.combining(text[first]):
        first -= 1
    while last < len(text) and unicodedata.combining(text[last]):
        last += 1
    return Place(max(first, 0), last, extent)


def _by_offsets(span: Evidence, chunk: Chunk) -> list[Place]:
    if span.start is None or span.end is None or chunk.start is None:
        return []
    start, end = max(span.start - chunk.start, 0), min(span.end - chunk.start, len(chunk.text or ""))
    if start >= end or not same_document(span.doc_id or "", chunk.doc_id or chunk.id):
        return []
    return [Place(start, end, "whole" if end - start == span.end - span.start else "part")]
