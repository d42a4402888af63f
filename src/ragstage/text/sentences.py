"""Splitting text into sentences and list items."""

from typing import NamedTuple

import sentencex


class Sentence(NamedTuple):
    text: str
    start: int
    end: int


def split_sentences(text: str) -> list[Sentence]:
    """Every sentence and line, with its offsets. Only white space is left out."""
    sentences = []
    position = 0
    for line in text.splitlines():
        for segment in sentencex.segment("en", line):
            if words := segment.strip():
                start = text.index(words, position)
                position = start + len(words)
                sentences.append(Sentence(words, start, position))
    return sentences
