"""Picks the sentences whose words fit one fact. No model is asked."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from ragstage.records.case import Evidence
from ragstage.run.finding.library import Library, Line, share_of
from ragstage.text.folding import squeeze

_PASSAGES_A_SEARCH = 8
_MOST_CANDIDATES = 12
_MOST_LINES = 4
_LEAST_GAIN = 0.2
"""The share of a fact that a further line must add."""
_SHORT_LINE = 40
_FEW_TERMS = 4


class Candidate(NamedTuple):
    """Lines that may state a fact between them, the one that says most first."""

    lines: tuple[Line, ...]
    stated: float
    """The share of the fact's terms in the lines. One that the question has too counts for less."""
    asked: float
    """The share of the question's terms in the lines. One that is only near them counts for less."""
    asked_here: float
    """The share of the question's terms in the lines alone."""
    topical: float
    """The share of the question's and the whole reference's terms in the passage."""
    has_numbers: bool
    """Whether it holds every number of the fact."""
    score: float

    @property
    def key(self) -> str:
        return squeeze(" ".join(line.text for line in self.lines))


class FactSearch:
    """The candidates for one fact. With no fact, as for a bare yes or no, the question alone decides."""

    def __init__(self, library: Library, question: str, fact: str, reference: str) -> None:
        self._library, self.fact = library, fact
        self._asked = library.weights(question)
        said = library.weights(fact)
        own = {term: weight for term, weight in said.items() if term not in self._asked} or said
        self.is_bare = not said
        self.is_short = len(said) <= _FEW_TERMS and fact == reference
        """Whether it is a name, a number or the like, which means nothing without the question."""
        self._said = own if self.is_short else {term: weight / 2 for term, weight in said.items()} | own
        self._whole = self._asked | library.weights(reference)
        self._numbers = {term for term in own if term[0].isdigit()}
        self._phrase = squeeze(fact).strip(".")
        searches = dict.fromkeys((f"{question} {fact}", f"{question} {reference}", question, fact))
        found = (
            at
            for words in searches
            for at in library.search.best_positions(words.replace("_", " "), _PASSAGES_A_SEARCH)
        )
        lines = (line for at in dict.fromkeys(found) for line in library.lines(at))
        self._shares = {line: share_of(self._said, line.terms) for line in lines}
        """The lines of those passages, each with the share of the fact that it holds."""

    def candidates(self) -> list[Candidate]:
        """The best first. No two have the same first line."""
        alone = sorted((self._weighed((line,)) for line in self._shares), key=lambda one: -one.score)
        return sorted(map(self._grown, alone[:_MOST_CANDIDATES]), key=lambda one: -one.score)

    def _grown(self, candidate: Candidate) -> Candidate:
        """Adds lines for as long as one holds a real part of what is still missing."""
        first = candidate.lines[0]
        lesser = [line for line, share in self._shares.items() if share <= self._shares[first]]
        while len(lines := candidate.lines) < _MOST_LINES:
            gains, missing = {}, self._said.keys() - _held(lines)
            for line in (line for line in lesser if not missing.isdisjoint(line.terms)):
                gain = share_of(self._said, added := missing & line.terms)
                is_telling = len(added) > 1 or added & self._numbers or added == line.terms or self.is_short
                if (
                    line.passage == first.passage
                    and is_telling
                    and gain >= _LEAST_GAIN / (1 + (added == line.terms))
                ):
                    gains[line] = gain - abs(line.start - first.start) / 5000
                elif gain >= 1.5 * _LEAST_GAIN and len(added) > 2 and self._is_related(line, first):
                    gains[line] = gain - 0.15
            if not gains:
                break
            candidate = self._weighed((*lines, max(gains, key=gains.__getitem__)))
        return candidate

    def _is_related(self, line: Line, first: Line) -> bool:
        passages = self._library.passages
        same_document = passages[line.passage].group == passages[first.passage].group
        return same_document or share_of(self._asked, line.terms | line.nearby) >= 0.4

    def _weighed(self, lines: tuple[Line, ...]) -> Candidate:
        held, around = _held(lines), self._library.terms(lines[0].passage)
        near = held.union(*(line.nearby for line in lines))
        stated = share_of(self._said, held) if self._said else 1.0
        if not self.is_short:
            stated = 0.65 * stated + 0.35 * share_of(self._said, near)
        asked = sum(share_of(self._asked, terms) for terms in (held, near, around)) / 3
        topical, has_numbers = share_of(self._whole, around), self._numbers <= near
        is_copy = bool(self._phrase) and self._phrase in squeeze(lines[0].text)
        score = stated + (asked if self.is_short else 0.25 * asked + 0.5 * topical) + 0.1 * is_copy
        score -= 0.15 * (not has_numbers) + 0.12 * (len(lines) - 1) + len(held) / 2000
        return Candidate(lines, stated, asked, share_of(self._asked, held), topical, has_numbers, score)

    def premise(self, candidate: Candidate) -> str:
        """The lines as the judge reads them: with their heading, their table's header and the line before."""
        parts = []
        for line in _in_order(candidate.lines):
            passage, lines = self._library.passages[line.passage], self._library.lines(line.passage)
            title = " ".join(filter(None, (passage.doc_id, line.heading)))
            before = [
                other.text for other in lines[: lines.index(line)][-1:] if other.heading == line.heading
            ]
            parts += [f"# {title}"] * bool(title) + ([line.header] if line.header else before) + [line.text]
        return "\n".join(" ".join(part.split()) for part in dict.fromkeys(parts))

    def quotes(self, candidate: Candidate) -> list[Evidence]:
        """A quote for each line. A line too short to be told from others takes its neighbour along."""
        spans: list[tuple[int, int, int]] = []
        for line in _in_order(candidate.lines):
            start, end = line.start, line.start + len(line.text)
            text = self._library.passages[line.passage].text
            if len(line.text) < _SHORT_LINE and not re.search(r"[.!?。|]$", line.text):
                beside = [other for other in self._library.lines(line.passage) if _touch(text, line, other)]
                for other in sorted(beside, key=lambda one: -share_of(self._asked | self._said, one.terms))[
                    :1
                ]:
                    start, end = min(start, other.start), max(end, other.start + len(other.text))
            if spans and spans[-1][0] == line.passage and start < spans[-1][2]:
                _, start, earlier_end = spans.pop()
                end = max(end, earlier_end)
            spans.append((line.passage, start, end))
        passages = self._library.passages
        return [
            Evidence(passages[at].text[start:end], doc_id=passages[at].doc_id) for at, start, end in spans
        ]


def _touch(text: str, line: Line, other: Line) -> bool:
    """Whether two lines are neighbours within one paragraph or block of code."""
    first, second = _in_order((line, other))
    between = text[first.start + len(first.text) : second.start]
    return first != second and not between.strip() and between.count("\n") < 2


def _in_order(lines: Iterable[Line]) -> list[Line]:
    return sorted(lines, key=lambda line: (line.passage, line.start))


def _held(lines: Iterable[Line]) -> frozenset[str]:
    return frozenset[str]().union(*(line.terms for line in lines))
