"""A BM25 pipeline over an XQuAD folder, in any of its languages."""

import json
import re
from pathlib import Path

import bm25s


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


def terms(text):
    """Words, and pairs of characters for Chinese."""
    found = re.findall(r"[\u4e00-\u9fff]+|[^\W\u4e00-\u9fff]+", text.lower())
    return [
        term
        for word in found
        for term in (
            [word[at : at + 2] for at in range(max(len(word) - 1, 1))] if word >= "\u4e00" else [word]
        )
    ]


def cut(documents, size):
    """Chunks of a fixed number of characters, or paragraphs where `size` is None."""
    chunks = []
    for document in documents:
        text = document["text"]
        parts = [text[at : at + size] for at in range(0, len(text), size)] if size else text.split("\n")
        chunks += [
            {"id": f"{document['id']}-{n}", "doc_id": document["id"], "text": part}
            for n, part in enumerate(parts)
            if part
        ]
    return chunks


class Retriever:
    def __init__(self, chunks):
        self.chunks = chunks
        self.index = bm25s.BM25()
        self.index.index([terms(chunk["text"]) for chunk in chunks], show_progress=False)

    def retrieve(self, query, k):
        scores = self.index.get_scores(terms(query) or [""])
        return [self.chunks[at] for at in (-scores).argsort(kind="stable")[:k]]


class Bot(Retriever):
    def generate(self, question, chunks):
        """The sentence that shares the most words with the question."""
        asked = {term for term in terms(question) if len(term) > 3}
        sentences = [
            sentence for chunk in chunks for sentence in re.split(r"(?<=[.!?]) (?=[A-Z])", chunk["text"])
        ]
        return max(sentences, key=lambda sentence: len(asked.intersection(terms(sentence))))
