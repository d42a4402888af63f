"""Splitting text into sentences and list items."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import sentencex

LIST_MARKER = re.compile(r"\s*(?:[-*+•◦▪‣–]|\(?(?:\d{1,3}|[a-z])[.)]|#{1,6}|>)\s+")
FENCE = re.compile(r"\s*(?:```|~~~)")
_TABLE_ROW = re.compile(r"\s*\|.*\|\s*$|[^|]+(?: \| [^|]+){2}")
_CLOSED = re.compile(r"""(?:[.!?:;。！？：；{}\[\]]|\*\*)["'”’)]*$""")
_OPEN = re.compile(r"(?:,|\b(?:a|an|and|at|by|for|from|in|is|of|on|or|than|the|to|with|within))$")
_CITATIONS = re.compile(r"(?:\s*\[\^?\d+(?:[,–-] ?\d+)*\](?!\())+\.?")
# These two start with a fixed character and look back from it, which makes the search quick.
_CITED_STOP = re.compile(r"\[(?<=[a-z)][.!?]\[)\d+\](?:\[\d+\])*(?=\s)")
_UNIT_STOP = re.compile(r"/(?<=[a-zA-Z]/)[hsl]\.(?= [A-Z])")  # sentencex takes the h of km/h for an initial
_ABBREVIATED = re.compile(r"\b(?:tsp|tbsp|oz|lbs?|approx|min|max|ft|incl|Inc|Ltd|Co)\. [a-z\d(]|-St\. ")
# As in openai.APIError. A word that starts sentences shows that a space was lost.
_DOTTED_NAME = re.compile(r"\.(?!(?:A|An|The|Th[ie]se?|That|There|They|It|He|She|We|You|I[nf]?|But)\s)[A-Z]")
# No editor wraps narrower than this, so a shorter line ended because its author ended it.
_NARROWEST_WRAP = 60
_WIDEST_WRAP = 125
_WINDOW = 8000
_MOST_MARKS = 4000


class Sentence(NamedTuple):
    text: str
    start: int
    end: int


def split_sentences(text: str) -> list[Sentence]:
    """Splits text into sentences, list items, headings, table rows and lines of code. No text is dropped.

    A sentence that was wrapped over several lines stays whole, and keeps its list marker and citation marks.
    """
    return list(_sentences(text))


@lru_cache(maxsize=16)  # each reader of an answer splits it
def _sentences(text: str) -> list[Sentence]:
    spans: list[tuple[int, int]] = []
    for start, end, is_prose in _blocks(text):
        spans += _prose_spans(text, start, end) if is_prose else [(start, end)]
    sentences = []
    for start, end in spans:
        if words := text[start:end].strip():
            start = text.index(words, start)
            sentences.append(Sentence(words, start, start + len(words)))
    return sentences


def _blocks(text: str) -> list[tuple[int, int, bool]]:
    """Joins wrapped lines, and returns each block's start, end, and whether it is prose."""
    blocks: list[tuple[int, int, bool]] = []
    position, previous, in_code = 0, "", False
    for line in text.splitlines(keepends=True):
        start, position = position, position + len(line)
        fence = bool(FENCE.match(line))
        in_code ^= fence
        is_prose = not (fence or in_code or _TABLE_ROW.match(line))
        if is_prose and _continues(previous, line):
            start = blocks.pop()[0]
        blocks.append((start, position, is_prose))
        previous = line.rstrip() if is_prose else ""
    return blocks


def _continues(previous: str, line: str) -> bool:
    words = line.strip()
    if not previous or not words or previous.startswith("#") or LIST_MARKER.match(line):
        return False
    ending = previous[-12:]
    if _CLOSED.search(ending) or re.match(r"""["']?[\w -]{1,30}["']?(?::\s| = )""", words):
        return False
    if _OPEN.search(ending):
        return True
    if words[0].islower():
        return len(previous.split()) > 3
    return _NARROWEST_WRAP <= len(previous) <= _WIDEST_WRAP and not LIST_MARKER.match(previous)


def _prose_spans(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    marker = LIST_MARKER.match(text, start, end)
    body = marker.end() if marker else start
    flat = re.sub(r"[^\S ]", " ", text[body:end].encode(errors="replace").decode())
    cuts = {found.end() for stop in (_CITED_STOP, _UNIT_STOP) for found in stop.finditer(flat)}
    for position in _sentence_ends(flat):
        marks = _CITATIONS.match(flat, position)
        is_in_name = _DOTTED_NAME.match(flat, position - 1)
        if not (is_in_name or _ABBREVIATED.search(flat[max(position - 8, 0) : position + 3])):
            cuts.add(marks.end() if marks else position)
    for cut in sorted(cuts | {len(flat)}):
        yield start, body + cut
        start = body + cut


def _sentence_ends(text: str) -> Iterator[int]:
    """Yields the end of each sentence in a paragraph.

    sentencex reads to the end of the text for every quotation mark that never closes, so a paragraph with
    very many marks is given to it a window at a time.
    """
    has_many_marks = len(text) > _WINDOW and len(re.findall(r"[^\w\s.,]", text)) > _MOST_MARKS
    start, size = 0, _WINDOW if has_many_marks else len(text)
    while start < len(text):
        window, middle = text[start : start + size], start + size // 2
        is_last, position = start + size >= len(text), start
        for segment in sentencex.segment("en", window):
            words = segment.strip()
            end = text.index(words, position) + len(words)
            # Near the window's end a quotation may be cut short, so the next window decides there.
            if not is_last and end > middle and (position > start or end > middle + size // 4):
                break
            yield (position := end)
        start = len(text) if is_last else position if position > start else middle
