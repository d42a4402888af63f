"""The text in which evidence is sought: its sentences, with their terms and what they stand under."""

import math
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence, Set
from functools import lru_cache
from typing import NamedTuple

from ragstage.metrics.passage_search import Passage, PassageSearch, keywords, passages_of
from ragstage.metrics.quotes import Quote
from ragstage.records.case import Evidence
from ragstage.records.trace import Chunk
from ragstage.text.markup import strip_inline
from ragstage.text.numbers import respell
from ragstage.text.sentences import split_sentences
from ragstage.text.terms import stem

_HEADING = re.compile(r"^#{1,6} ++(\S.*+)|^(\S.*+)\n[=~^-]{3,}+[ \t\r]*+$", re.MULTILINE)
_TABLE_HEADER = re.compile(r"^([^|\n]*+\|.*+)\n(?=[^|\n]*+\|)[ \t|:]*+-[ |:-]*+\r?$", re.MULTILINE)
_FENCE = re.compile(r"^[ \t]*+(?:```|~~~)", re.MULTILINE)
_OTHER_ENDS = re.compile(r"(?<=[。！？])(?![”」』）])|(?<=</p>)|(?<=</tr>|</li>|</h\d>)")
_WORD_BREAK = re.compile(r"_|(?<=[a-z]{2})(?=[A-Z][a-z])|(?<=\d)(?!st|nd|rd|th)(?=[a-zA-Z]{2})")
_TAG = re.compile(r"</\w++>|<(?:t[dhr]|table|p|li|[uo]l|h\d|div|span|a|b|i|em|strong|code)\b[^<>]*+>")
_NUMBERED = re.compile(r"(.{0,200}?)(\d{1,9})")
_LONGEST_QUOTE = 700
_PASSAGES_LOOKED_BACK = 8
_SHORTEST_OVERLAP = 12


class Line(NamedTuple):
    """A sentence, a list item, a table row or a line of code."""

    text: str
    passage: int
    start: int
    terms: frozenset[str]
    heading: str
    header: str
    """The first row of its table."""
    nearby: frozenset[str]
    """The terms of its heading, its table's header and the line before it."""


def _stem(word: str) -> str:
    return stem(word.replace(",", "")).rstrip("e") or word


@lru_cache(maxsize=4096)
def terms_of(text: str) -> frozenset[str]:
    """The stems of the keywords, with identifiers taken apart and numbers spelt in one way."""
    plain = strip_inline(_TAG.sub(" ", text))
    return frozenset(map(_stem, keywords(respell(_WORD_BREAK.sub(" ", plain)))))


class Library:
    """Documents or chunks, searched by keyword. A passage is split when it is first read."""

    def __init__(self, entries: Sequence[Chunk]) -> None:
        self.passages = passages_of(list(rejoined(entries)))
        # A passage seldom repeats the name of its document, which a question often gives.
        named = [one._replace(text=f"{_name(one)}\n{one.text}".replace("_", " ")) for one in self.passages]
        self.search = PassageSearch(named, _stem)
        self.lines = lru_cache(maxsize=4096)(self._lines)
        self.terms = lru_cache(maxsize=4096)(self._terms)

    def weights(self, text: str) -> dict[str, float]:
        """Each term of the text, weighted by how rare it is. A word that occurs nowhere is a paraphrase."""
        size = len(self.passages) + 20
        counts = {term: self.search.frequency(term) for term in terms_of(text)}
        return {term: math.log1p(min(size / (count or size / 30), 200)) for term, count in counts.items()}

    def holds(self, item: Evidence) -> bool:
        return any(
            Quote(one.text or "").appears_in(p.text) for one in item.alternatives for p in self.passages
        )

    def _terms(self, at: int) -> frozenset[str]:
        named = terms_of(_name(self.passages[at]))
        return named.union(*(line.terms | line.nearby for line in self.lines(at)))

    def _lines(self, at: int) -> list[Line]:
        passage = self.passages[at]
        earlier = self.passages[max(at - _PASSAGES_LOOKED_BACK, 0) : at]
        before = "".join(f"{other.text}\n" for other in earlier if other.group == passage.group)
        headings = list(_HEADING.finditer(f"{before}{passage.text}"))
        headers = list(_TABLE_HEADER.finditer(f"{before}{passage.text}"))
        lines: list[Line] = []
        for start, text in _sentences(passage.text):
            place = len(before) + start
            heading = next((found for found in reversed(headings) if found.start() <= place), None)
            header = next((found for found in reversed(headers) if found.start() <= place), None)
            is_title = any(found and place < found.end() for found in (heading, header))
            if is_title or _FENCE.match(text) or not terms_of(text):
                continue
            title = (heading[1] or heading[2]).strip() if heading else ""
            columns = header[1].strip() if header and "|" in text else ""
            previous = lines[-1].terms if lines and lines[-1].heading == title and not columns else ()
            nearby = terms_of(title).union(terms_of(columns), previous)
            lines.append(Line(text, at, start, terms_of(text), title, columns, nearby))
        return lines


def _name(passage: Passage) -> str:
    return re.sub(r"\.\w{2,4}$", "", passage.doc_id or "").replace("_", " ")


def _sentences(text: str) -> Iterator[tuple[int, str]]:
    for sentence in split_sentences(text):
        position = sentence.start
        for part in filter(None, map(str.strip, _OTHER_ENDS.split(sentence.text))):
            pieces = [part]
            if len(part) > _LONGEST_QUOTE:
                pieces = textwrap.wrap(part, _LONGEST_QUOTE // 2, expand_tabs=False, replace_whitespace=False)
            for piece in pieces:
                position = text.index(piece, position)
                yield position, piece
                position += len(piece)


def rejoined(entries: Sequence[Chunk]) -> Iterator[Chunk]:
    """Joins chunks that follow each other in a document, so that a quote does not end where a chunk does."""
    placed: dict[tuple[str, str], dict[int, Chunk]] = {}
    for entry in dict.fromkeys(Chunk(entry.text, entry.id, entry.doc_id) for entry in entries if entry.text):
        numbered = _NUMBERED.fullmatch((entry.id or "")[-200:]) if entry.id != entry.doc_id else None
        if (
            not (entry.doc_id and numbered)
            or placed.setdefault((entry.doc_id, numbered[1]), {}).setdefault(int(numbered[2]), entry) != entry
        ):
            yield entry
    is_fixed = has_one_length([entry.text or "" for entry in entries])
    for (doc_id, _), chunks in placed.items():
        texts = {number: chunks[number].text or "" for number in sorted(chunks)}
        longest = max(map(len, texts.values()))
        is_cut_anywhere = (
            is_fixed or sum(len(text) < longest for text in texts.values()) <= 1 < len(texts) - 1
        )
        parts = [
            _continuation(texts[number - 1], text, is_cut_anywhere) if number - 1 in texts else f"\n\n{text}"
            for number, text in texts.items()
        ]
        yield Chunk("".join(parts).strip(), doc_id, doc_id)


def has_one_length(texts: Sequence[str]) -> bool:
    """Whether most were cut after a fixed number of characters."""
    longest = max(map(len, texts), default=0)
    return 2 * sum(len(text) == longest for text in texts) > max(len(texts), 4)


def overlap(previous: str, text: str) -> int:
    """How many characters of the end of `previous` the text starts with."""
    at = previous.find(text[:_SHORTEST_OVERLAP], 1)
    while at >= 0 and len(text) >= _SHORTEST_OVERLAP:
        if text.startswith(previous[at:]):
            return len(previous) - at
        at = previous.find(text[:_SHORTEST_OVERLAP], at + 1)
    return 0


def _continuation(previous: str, text: str, is_cut_anywhere: bool) -> str:
    """What a chunk adds to the one before it, which it may overlap."""
    if shared := overlap(previous, text):
        return text[shared:]
    return text if is_cut_anywhere or previous[-1].isspace() or text[0].isspace() else f"\n{text}"


def share_of(weights: Mapping[str, float], terms: Set[str]) -> float:
    return math.fsum(weights[term] for term in weights.keys() & terms) / (math.fsum(weights.values()) or 1)
