"""Finding a quote in chunks, whole or in pieces that join at their edges."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate

from rapidfuzz import fuzz
from rapidfuzz.distance import Postfix, Prefix

from ragstage.metrics.substrings import occurrences
from ragstage.text.folding import fold, squeeze

Piece = tuple[int, int]
"""Offsets into a quote's key."""

# Splitters drop the mark that they split on, and labels are copied with or without it.
_MARKS = ".,;:!?'-、"
# In UTF-8 bytes, so that a Chinese character weighs as three letters. Shorter overlaps happen by chance.
_REAL_PART_BYTES = 12
_WHOLE_WORDS_UNDER = 20
_BRACKETED_ELLIPSIS = re.compile(r"^[\[(]\.\.\.[\])]|[\[(]\.\.\.[\])]\.?$")
_ANCHOR = 4
_STALE_SIMILARITY = 85
_UNSPACED_SCRIPTS_FROM = "\u0e00"

chunk_key = lru_cache(maxsize=8192)(squeeze)


class Quote:
    """A quote, matched by its key: its text without case, white space or the marks at its ends."""

    def __init__(self, text: str, *, cut_anywhere: bool = False) -> None:
        squeezed = _BRACKETED_ELLIPSIS.sub("...", squeeze(text))
        self.key = squeezed.rstrip(_MARKS).lstrip(_MARKS.replace("-", "")) or squeezed
        self._open_start = cut_anywhere or squeezed.startswith("...")
        self._open_end = cut_anywhere or squeezed.endswith("...")

    def appears_in(self, text: str) -> bool:
        chunk = chunk_key(text)
        return self.key in chunk and any(
            self._is_whole_words(text, at) for at in occurrences(self.key, chunk)
        )

    def pieces(self, text: str) -> list[Piece]:
        """The parts of the quote that run to an edge of this chunk."""
        chunk, key = chunk_key(text).removesuffix("..."), self.key
        if not chunk or (len(chunk) <= len(key) and not _is_long(key)):
            return []  # "c1" is no part of "c10"
        pieces = [(at, at + len(chunk)) for at in occurrences(chunk, key)] if len(chunk) < len(key) else []
        head, tail = _overlap(chunk, key), _overlap(key, chunk)
        if head and self._ends_cleanly(text, len(chunk) - head, None):
            pieces.append((0, head))
        if tail and self._ends_cleanly(text, None, tail):
            pieces.append((len(key) - tail, len(key)))
        return pieces

    def joins_across(self, start: int, end: int) -> bool:
        """Whether two pieces still join with this part missing between them."""
        return start > 0 and not self.key[start:end].strip(_MARKS)

    def is_real_part(self, piece: Piece) -> bool:
        part = self.key[piece[0] : piece[1]]
        return _is_long(part) or (len(part) > 2 and 2 * len(part) >= len(self.key))

    def has_version_in(self, text: str) -> bool:
        """Whether the chunk holds the quote with a few words changed."""
        chunk, key = chunk_key(text), self.key
        third = len(key) // 3
        # Aligning is slow, and a light edit leaves a third of the quote untouched.
        if not _is_long(key) or not any(key[at : at + third] in chunk for at in (0, third, 2 * third)):
            return False
        if any(map(self.is_real_part, self.pieces(text))):
            return False  # the same version, cut short
        compare = fuzz.partial_ratio if len(chunk) > len(key) else fuzz.ratio
        return bool(compare(key, chunk, score_cutoff=_STALE_SIMILARITY))

    def _is_whole_words(self, text: str, start: int) -> bool:
        """Whether the match is not inside a word or number, as "5%" is in "15%"."""
        return self._ends_cleanly(text, start, start + len(self.key))

    def _ends_cleanly(self, text: str, start: int | None, end: int | None) -> bool:
        """Whether no word or number runs on past the quote's start or end, of those that the chunk has."""
        chunk = chunk_key(text)
        edges = [
            at for at, is_open in ((start, self._open_start), (end, self._open_end)) if at and not is_open
        ]
        doubtful = [
            gap
            for at in edges
            if at < len(chunk)
            for gap in _needed_spaces(chunk, at, at == end, len(self.key))
        ]
        if not doubtful:
            return True
        spaces = set(accumulate(map(len, fold(text).split())))
        return all(not spaces.isdisjoint(gap) for gap in doubtful)


def _needed_spaces(chunk: str, at: int, is_end: bool, length: int) -> Iterator[tuple[int, ...]]:
    """Yields places of which one must hold a space, if a word or number would run on across `at`."""
    pair = chunk[at - 1 : at + 1]
    is_word = length < _WHOLE_WORDS_UNDER and pair.isalnum() and max(pair) < _UNSPACED_SCRIPTS_FROM
    if pair.isdigit() or is_word:
        yield (at,)
    mark = at if is_end else at - 1
    if mark and chunk[mark] in ".," and (chunk[mark - 1] + chunk[mark + 1 : mark + 2].ljust(1)).isdigit():
        yield (mark, mark + 1)


def shares_half(passage: str, text: str) -> bool:
    """Whether the two share an unbroken run of text that is half of the shorter one."""
    shorter, longer = sorted((chunk_key(passage), chunk_key(text)), key=len)
    if not _is_long(shorter):
        return bool(shorter) and Quote(passage).appears_in(text)
    half, quarter = (len(shorter) + 1) // 2, len(shorter) // 4
    # Any such run holds the second or the third quarter.
    for start in (half - quarter, len(shorter) // 2):
        for at in occurrences(shorter[start : start + quarter], longer):
            before = Postfix.similarity(shorter[:start], longer[max(0, at - start) : at])
            if before + Prefix.similarity(shorter[start:], longer[at : at + len(shorter)]) >= half:
                return True
    return False


def _is_long(part: str) -> bool:
    return len(part) >= _REAL_PART_BYTES or len(part.encode()) >= _REAL_PART_BYTES


def _overlap(left: str, right: str) -> int:
    """The length of the longest end of `left` that begins `right`, short of the whole of either."""
    longest = min(len(left), len(right)) - 1
    anchor = right[:_ANCHOR]
    at = left.find(anchor, len(left) - longest)
    while at >= 0:
        if right.startswith(left[at:]):
            return len(left) - at
        at = left.find(anchor, at + 1)
    if left[-1] in anchor:
        for length in range(min(_ANCHOR - 1, longest), 0, -1):
            if left.endswith(right[:length]):
                return length
    return 0
