"""Finding many strings in one long text, without reading all of it for each."""

from collections.abc import Iterator
from typing import AnyStr

import numpy as np
from numpy.typing import NDArray

_GRAM = 8
_STEP = 4
_SHORTEST = _GRAM + _STEP - 1
"""Wherever a string of this many bytes is, it covers a gram that is in the index."""
_LOW_HALF = np.uint64(2**32 - 1)
_SCATTER = np.uint64(0x9E3779B97F4A7C15)
_BYTES_SCANNED_FOR_ONE_CHECK = 1000


def occurrences(needle: AnyStr, haystack: AnyStr) -> Iterator[int]:
    at = -1
    while (at := haystack.find(needle, at + 1)) >= 0:
        yield at


class SubstringIndex:
    """Every fourth gram of the text, sorted: a hash in the high half of a number, its place in the low."""

    def __init__(self, text: bytes) -> None:
        self._text = text
        self._grams = _hashes(text, _STEP)
        self._grams |= np.arange(len(self._grams), dtype=np.uint32)
        self._grams.sort()

    def places(self, needle: bytes) -> Iterator[int]:
        """Where the needle starts, in order."""
        if (candidates := self._candidates(needle)) is None:
            return occurrences(needle, self._text)
        return (at for at in candidates if at >= 0 and self._text.startswith(needle, at))

    def _candidates(self, needle: bytes) -> list[int] | None:
        """For each way in which the needle can lie against the steps, the places of its rarest gram.

        None where a scan has to do, or is quicker.
        """
        if len(needle) < _SHORTEST:
            return None
        hashes = _hashes(needle, 1)
        first = self._grams.searchsorted(hashes)
        counts = self._grams.searchsorted(hashes | _LOW_HALF, side="right") - first
        rarest = [shift + _STEP * int(counts[shift::_STEP].argmin()) for shift in range(_STEP)]
        if counts[rarest].sum() * _BYTES_SCANNED_FOR_ONE_CHECK > len(self._text):
            return None
        return sorted(
            number * _STEP - at
            for at in rarest
            for number in (self._grams[first[at] : first[at] + counts[at]] & _LOW_HALF).tolist()
        )


def _hashes(text: bytes, step: int) -> NDArray[np.uint64]:
    count = max(0, (len(text) - _GRAM) // step + 1)
    hashes: NDArray[np.uint64] = np.ndarray(count, np.uint64, text, strides=(step,)) * _SCATTER
    hashes &= ~_LOW_HALF
    return hashes
