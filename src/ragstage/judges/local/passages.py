"""Finding the few sentences of a context, however long, that bear on a claim."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from ragstage.judges.local.tables import is_caption, lines_of
from ragstage.text.numbers import respell
from ragstage.text.quantities import Quantity, quantities
from ragstage.text.terms import terms

_REFERS_BACK = re.compile(
    r"(?:[^,]{0,30}, )?(?:it|its|they|their|he|his|she|her|this|these|those|that|both|such|however|but)\b",
    re.IGNORECASE,
)
_LONGEST_PASSAGE = 70
_OVERLAP = 15
_MOST_WORDS = 120
_ENOUGH_WORDS = 75
_CANDIDATES = 40


class ContextPassage(NamedTuple):
    text: str
    """As the model reads it."""
    source: str
    terms: tuple[str, ...]
    quantities: tuple[Quantity, ...]
    size: int
    needs: int
    """How many passages back the one stands without which it cannot be understood, or 0."""


@lru_cache(maxsize=256)
def _passages(chunk: str, caption: str) -> tuple[ContextPassage, ...]:
    passages: list[ContextPassage] = []
    places: list[int] = []
    for line in lines_of(chunk, caption):
        places.append(len(passages))
        words = respell(line.plain).split()
        is_long = len(words) > _LONGEST_PASSAGE
        step = _LONGEST_PASSAGE - _OVERLAP
        for start in range(0, len(words) - _OVERLAP, step) if is_long else range(min(len(words), 1)):
            part = words[start : start + _LONGEST_PASSAGE]
            text = " ".join(part) + ("" if re.search(r"""[.!?:]["'”)]?$""", part[-1]) else ".")
            needs = 0 if line.lead is None else len(passages) - places[line.lead]
            if passages and line.kind != "field" and _REFERS_BACK.match(text):
                needs = 1
            source = text if is_long else line.source.text
            passages.append(
                ContextPassage(text, source, tuple(terms(text)), tuple(quantities(text)), len(part), needs)
            )
    return tuple(passages)


def _bare(text: str) -> str:
    return text.casefold().rstrip(".!")


class Context:
    """The sentences of every chunk, indexed by their terms."""

    def __init__(self, chunks: Sequence[str]) -> None:
        self.passages: list[ContextPassage] = []
        self.chunk_of: list[int] = []
        self.holding: dict[str, list[int]] = defaultdict(list)
        self._by_text: dict[str, list[int]] = {}
        for number, chunk in enumerate(chunks):
            before = chunks[number - 1] if number else ""
            for passage in _passages(chunk, before if len(before) < 200 and is_caption(before) else ""):
                for term in dict.fromkeys(passage.terms):
                    self.holding[term].append(len(self.passages))
                self._by_text.setdefault(_bare(passage.text), []).append(len(self.passages))
                self.passages.append(passage)
                self.chunk_of.append(number)
        self.holding = dict(self.holding)
        self.quantities = [quantity for passage in self.passages for quantity in passage.quantities]

    def copies_of(self, words: str) -> list[int]:
        """The passages that are these very words. A short one could be about anything, so never counts."""
        return self._by_text.get(_bare(words), []) if len(words.split()) > 3 else []

    def weight(self, term: str) -> float:
        return math.log(1 + len(self.passages) / len(self.holding.get(term, "1")))

    def ranked(self, wanted: Sequence[str], topic: Iterable[str] = ()) -> dict[int, float]:
        """The passages that are most like the wanted terms, best first, with their scores."""
        scores: dict[int, float] = defaultdict(float)
        for term, share in (dict.fromkeys(topic, 0.2) | dict.fromkeys(wanted, 1.0)).items():
            weight = share * self.weight(term)
            for index in self.holding.get(term, ()):
                scores[index] += weight
        phrases = set(pairwise(wanted))
        best = sorted(scores, key=lambda index: (-scores[index], index))[: _CANDIDATES * 5]
        for index in best:
            passage = self.passages[index]
            inherited = (
                set(self.terms_of(self.with_lead(index))).intersection(wanted).difference(passage.terms)
            )
            scores[index] += 0.5 * math.fsum(map(self.weight, inherited))
            scores[index] += 0.5 * len(phrases.intersection(pairwise(passage.terms)))
            scores[index] /= 1 + passage.size / 200
        return {index: scores[index] for index in sorted(best, key=lambda index: (-scores[index], index))}

    def cover(self, wanted: Sequence[str], ranked: dict[int, float]) -> list[int]:
        """Few passages that hold the wanted terms between them, in the order of what they add."""
        chosen: list[int] = []
        missing = set(wanted)
        while candidates := [index for index in ranked if not missing.isdisjoint(self.passages[index].terms)]:
            gains = {
                index: math.fsum(map(self.weight, missing.intersection(self.passages[index].terms)))
                + 0.3 * ranked[index]
                for index in candidates
            }
            best = max(gains, key=gains.__getitem__) if chosen else candidates[0]
            missing -= set(self.passages[best].terms)
            if not chosen or self._size([*chosen, best]) <= _MOST_WORDS:
                chosen.append(best)
                missing -= self.terms_of(self.with_lead(best))
        return chosen

    def covers_by_chunk(self, wanted: Sequence[str]) -> dict[int, list[int]]:
        rankings: dict[int, dict[int, float]] = defaultdict(dict)
        for index, score in self.ranked(wanted).items():
            rankings[self.chunk_of[index]][index] = score
        return {chunk: self.cover(wanted, ranked) for chunk, ranked in rankings.items()}

    def widened(self, chosen: list[int], ranked: dict[int, float]) -> list[int]:
        """With the next best passages and the neighbours, where a paraphrase or a denial may stand."""
        best = list(ranked)[:_CANDIDATES] or [0]
        neighbours = [
            index
            for index in (best[0] + 1, best[0] - 1)
            if 0 <= index < len(self.passages) and self.chunk_of[index] == self.chunk_of[best[0]]
        ]
        wider = list(chosen)
        for index in dict.fromkeys([*best[:2], *neighbours, *best[2:4]]):
            if index not in wider and (not wider or self._size([*wider, index]) <= _ENOUGH_WORDS):
                wider.append(index)
        return wider

    def with_lead(self, *indexes: int) -> list[int]:
        """These passages and those that they need, in the order of the context."""
        return sorted({*indexes, *(index - self.passages[index].needs for index in indexes)})

    def terms_of(self, indexes: Iterable[int]) -> set[str]:
        return {term for index in indexes for term in self.passages[index].terms}

    def quantities_of(self, indexes: Iterable[int]) -> list[Quantity]:
        return [one for index in indexes for one in self.passages[index].quantities]

    def premise(self, indexes: Iterable[int]) -> str:
        return " ".join(dict.fromkeys(self.passages[index].text for index in self.with_lead(*indexes)))

    def _size(self, indexes: list[int]) -> int:
        return sum(self.passages[index].size for index in self.with_lead(*indexes))
