"""The help-desk bot of an imaginary bike-sharing service: BM25, a reranker and an extractive generator."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import bm25s
from bm25s.stopwords import STOPWORDS_EN

from ragstage.text.sentences import split_sentences

CORPUS = Path(__file__).parent / "corpus"
CASES = Path(__file__).parent / "cases.jsonl"

Passage = dict[str, str]
_IGNORED = {
    *STOPWORDS_EN,
    "how",
    "what",
    "when",
    "where",
    "which",
    "who",
    "much",
    "many",
    "long",
    "does",
    "do",
    "can",
}


@dataclass(frozen=True)
class Design:
    """The defaults are choices that teams really make."""

    whole_sentences: bool = False
    """Whether chunks are paragraphs. Else documents are cut at a space, every `chunk_length` characters."""
    chunk_length: int = 140
    news_boost: float = 0.5
    """What the reranker adds to the score of recent announcements."""
    prompt_length: int = 380
    least_overlap: float = 0.4
    """The generator declines when no sentence shares this much of the question."""


class HelpDeskBot:
    def __init__(self, design: Design) -> None:
        self._design = design
        self._passages = [
            {"id": f"{path.stem}-{number}", "doc_id": path.name, "text": text}
            for path in sorted(CORPUS.glob("*.md"))
            for number, text in enumerate(
                self._chunks(path.read_text("utf-8"), by_paragraph=path.stem == "news"), 1
            )
        ]
        self._index = bm25s.BM25()
        self._index.index([_terms(passage["text"]) for passage in self._passages], show_progress=False)

    def retrieve(self, query: str, k: int) -> list[Passage]:
        scores = self._index.get_scores(_terms(query) or [""])
        return [self._passages[at] for at in (-scores).argsort(kind="stable")[:k] if scores[at] > 0]

    def rerank(self, query: str, chunks: list[Passage]) -> list[Passage]:
        def score(passage: Passage) -> float:
            return _overlap(query, passage["text"]) + self._design.news_boost * (
                passage["doc_id"] == "news.md"
            )

        return sorted(chunks, key=score, reverse=True)

    def pack(self, chunks: list[Passage]) -> list[Passage]:
        room, packed = self._design.prompt_length, []
        for passage in chunks:
            if room > 0:
                packed.append(passage | {"text": passage["text"][:room]})
            room -= len(passage["text"])
        return packed

    def generate(self, question: str, chunks: list[Passage]) -> str:
        sentences = [sentence.text for passage in chunks for sentence in split_sentences(passage["text"])]
        best = max(sentences, key=lambda sentence: _overlap(question, sentence), default="")
        return best if _overlap(question, best) >= self._design.least_overlap else "I don't know."

    def _chunks(self, text: str, by_paragraph: bool) -> Iterator[str]:
        title, *paragraphs = text.strip().split("\n\n")
        if by_paragraph or self._design.whole_sentences:
            yield from paragraphs
        else:
            body = " ".join([f"{title}.", *paragraphs])
            yield from textwrap.wrap(body, self._design.chunk_length)


def _terms(text: str) -> list[str]:
    words = (word for word in re.findall(r"\w+", text.lower()) if word not in _IGNORED)
    return [re.sub(r"(?<=\w{3})(ing|ed|es|e|s)$", "", word.replace("ss", "z")) for word in words]


def _overlap(question: str, text: str) -> float:
    asked = set(_terms(question))
    return len(asked.intersection(_terms(text))) / max(len(asked), 1)
