"""Finds duplicate and near-duplicate questions, in constant time for each."""

import re
import unicodedata
from collections.abc import Hashable
from typing import NamedTuple

from rapidfuzz.distance import OSA

from ragstage.metrics.passage_search import UNSPACED
from ragstage.records.base import digest
from ragstage.records.case import Case

_TOKEN = re.compile(rf"[{UNSPACED}]|-?\d+(?:[.,]\d+)*|[^\s{UNSPACED}.,;:!?¿¡'\"‘’“”„«»()\[\]、。「」–—-]+")
# Question words, negations and prepositions change what is asked, so they are not here.
_FILLER = frozenset(
    {"a", "an", "the", "is", "are", "s", "do", "does", "please", "pls", "hi", "hello", "hey", "thanks"}
)
_SHORTEST_MISSPELT = 6
_LONGEST_COMPARED = 40
_VARIANTS_KEPT = 8


class Repeat(NamedTuple):
    of: int
    """The number of the earlier question, from 0."""
    exact: bool
    """Whether only case, spacing and punctuation differ. If not, filler words or one typo do too."""


def setting_of(case: Case) -> Hashable:
    """Hashes what can make the same words a different question: history, inputs and a given context."""
    is_plain = not case.history and not case.inputs and case.given_context is None
    return None if is_plain else digest(case.history, case.inputs, case.given_context)


def question_key(question: str, setting: Hashable) -> tuple[Hashable, tuple[str, ...]]:
    """Is equal for two questions that differ only in case, spacing and punctuation."""
    return setting, tuple(_TOKEN.findall(unicodedata.normalize("NFKC", question).casefold()) or [question])


class DuplicateFinder:
    def __init__(self) -> None:
        self._count = 0
        self._exact: dict[Hashable, int] = {}
        self._loose: dict[Hashable, int] = {}
        self._gaps: dict[int, list[tuple[str, int]]] = {}

    def note(self, question: str, setting: Hashable = None) -> Repeat | None:
        """Adds a question, and returns the earlier one that it repeats, if any."""
        number, self._count = self._count, self._count + 1
        _, tokens = question_key(question, setting)
        if (first := self._exact.setdefault((setting, " ".join(tokens)), number)) != number:
            return Repeat(first, True)
        # A filler word in last place is a name, as in "plan A".
        words = [*(token for token in tokens[:-1] if token not in _FILLER), tokens[-1]]
        if len(words) > 1 and words[-1] in ("please", "pls", "thanks"):
            words.pop()
        if (first := self._loose.setdefault((setting, " ".join(words)), number)) != number:
            return Repeat(first, False)
        return self._misspelling(words, setting, number) if 1 < len(words) <= _LONGEST_COMPARED else None

    def _misspelling(self, words: list[str], setting: Hashable, number: int) -> Repeat | None:
        for at, word in enumerate(words):
            if len(word) >= _SHORTEST_MISSPELT - 1 and word.isalpha():
                # A typo seldom hits the first letter, and many pairs of real words differ only there.
                variants = self._gaps.setdefault(hash((setting, *words[:at], word[0], *words[at + 1 :])), [])
                for variant, earlier in variants:
                    is_long = max(len(variant), len(word)) >= _SHORTEST_MISSPELT
                    if is_long and OSA.distance(variant, word) == 1:
                        return Repeat(earlier, False)
                variants[:] = [*variants[1 - _VARIANTS_KEPT :], (word, number)]
        return None
