"""A corpus cut into passages, and a keyword search over them that works in any script."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from itertools import count
from statistics import median
from typing import Any, NamedTuple

from ragstage.records.case import Evidence
from ragstage.records.trace import Chunk
from ragstage.text.terms import FUNCTION_WORDS

PASSAGE_LENGTH = 1200
_LARGEST_CHUNK = 6000
"""In UTF-8 bytes. A longer entry is a whole document."""
_FILE_NAME = re.compile(r"\.[A-Za-z]{2,4}$")

UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
"""Scripts that put no space between words, for use inside a character class."""
SPACED_WORD = rf"(?:[^\W{UNSPACED}]++|[\u0300-\u036f\u0900-\u0963\u0970-\u0dff])++(?:[.,]\d+)*"
"""With the accents and vowel signs that `\\w` leaves out."""
_WORD = re.compile(rf"[{UNSPACED}]+|{SPACED_WORD}")
_ASCII_WORD = re.compile(r"\w+(?:[.,]\d+)*", re.ASCII)
_IS_UNSPACED = re.compile(f"[{UNSPACED}]")
_BREAKS = [re.compile(pattern) for pattern in (r"\n\s*\n", r"[.!?]\s|[。！？]", r"\n", r"\s")]


class Passage(NamedTuple):
    text: str
    doc_id: str | None
    """Only where it is known: a label that names the wrong document can never be found."""
    chunk_id: str | None
    group: str

    def quote(self, words: str) -> Evidence:
        return Evidence(text=words, doc_id=self.doc_id, chunk_id=self.chunk_id)


def words_of(text: str) -> list[str]:
    """Words as they are written; pairs of characters where a script has no spaces."""
    if text.isascii():  # the same words, several times as fast
        return _ASCII_WORD.findall(text)
    words: list[str] = _WORD.findall(text)
    if not _IS_UNSPACED.search(text):
        return words
    return [part for word in words for part in (_pairs(word) if _IS_UNSPACED.match(word) else [word])]


def _pairs(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(max(1, len(run) - 1))]


def keywords(text: str) -> list[str]:
    return [word for word in words_of(text.casefold()) if word not in FUNCTION_WORDS]


def shared_share(question: str, text: str) -> float:
    """The share of a question's keywords that stand in the text."""
    asked = set(keywords(question))
    return len(asked.intersection(keywords(text))) / len(asked) if asked else 0.0


def passages_of(corpus: Sequence[Chunk]) -> list[Passage]:
    """Cuts documents into passages, at paragraphs and sentences. A pipeline's chunks stay as they are."""
    sizes = [len((entry.text or "").encode()) for entry in corpus]
    holds_documents = bool(sizes) and max(sizes) > _LARGEST_CHUNK and median(sizes) > _LARGEST_CHUNK / 3
    passages = []
    for number, (entry, size) in enumerate(zip(corpus, sizes, strict=True), 1):
        text, group = entry.text or "", entry.doc_id or entry.id or f"entry {number}"
        if entry.doc_id is None and (holds_documents or _FILE_NAME.search(entry.id or "")):
            passages += [Passage(part, entry.id, None, group) for part in _cut(text)]
        elif size > _LARGEST_CHUNK or (entry.doc_id and entry.id == entry.doc_id):
            passages += [Passage(part, entry.doc_id, None, group) for part in _cut(text)]
        elif text.strip():
            passages.append(Passage(text, entry.doc_id, entry.id, group))
    return passages


def _cut(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        end = len(text)
        if end - start > 1.3 * PASSAGE_LENGTH:  # so that no scrap is left at the end
            low, end = start + PASSAGE_LENGTH // 3, start + PASSAGE_LENGTH
            breaks = ([found.end() for found in pattern.finditer(text, low, end)] for pattern in _BREAKS)
            end = next(filter(None, breaks), [end])[-1]
        if part := text[start:end].strip():
            yield part
        start = end


class PassageSearch:
    """BM25. The index is built when it is first needed."""

    def __init__(self, passages: Sequence[Passage], stem: Callable[[str], str] = str) -> None:
        self.passages, self._stem = passages, stem

    def best(self, query: str, how_many: int) -> list[Passage]:
        """Returns the best passages, of those that share a keyword with the query."""
        return [self.passages[at] for at in self.best_positions(query, how_many)]

    def best_positions(self, query: str, how_many: int) -> list[int]:
        index, vocabulary = self._index
        known = [vocabulary[word] for word in map(self._stem, keywords(query)) if word in vocabulary]
        if not known:
            return []
        scores, found = index.get_scores_from_ids(known), list[int]()
        # For so few, far quicker than partitioning scores of which most are zero.
        while len(found) < how_many and scores[at := scores.argmax()] > 0:
            found.append(int(at))
            scores[at] = 0
        return found

    def frequency(self, keyword: str) -> int:
        """How many passages hold the keyword, which is given as its stem."""
        index, vocabulary = self._index
        if keyword not in vocabulary:
            return 0
        starts = index.scores["indptr"]
        return int(starts[vocabulary[keyword] + 1] - starts[vocabulary[keyword]])

    @cached_property
    def _index(self) -> tuple[Any, dict[str, int]]:
        import bm25s

        vocabulary = defaultdict[str, int](count().__next__)
        number_of = cache(lambda word: vocabulary[self._stem(word)])
        tokens = [list(map(number_of, keywords(passage.text))) for passage in self.passages]
        index = bm25s.BM25()
        if vocabulary:
            index.index((tokens, dict(vocabulary)), show_progress=False)
        return index, vocabulary
