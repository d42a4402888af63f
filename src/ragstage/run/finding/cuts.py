"""Tells a whole sentence from the part of one that a chunk's edge leaves, where only chunks can be seen."""

import re
from collections.abc import Iterator, Sequence

from ragstage.records.case import Evidence
from ragstage.records.trace import Chunk
from ragstage.run.finding.library import Library, Line, has_one_length, overlap, rejoined, share_of
from ragstage.text.sentences import LIST_MARKER

_OPEN_END = re.compile(r"[\w,;(，、–-]$")
_NOT_PROSE = re.compile(r"[|={}<>`]|^\S+(?: \S+)?$(?<=[\x00-\x7f])")
_FULL = 0.75
"""The share of the longest chunk's length from which a chunk may have ended for lack of room."""
_EDGE = 20
_ON_THE_QUESTION = 0.4


class RetrievedText:
    """The chunks of a deep retrieval, joined where their ids or their overlap show that they touch."""

    def __init__(self, chunks: Sequence[Chunk]) -> None:
        texts = list(dict.fromkeys(chunk.text for chunk in chunks if chunk.text))
        longest = max(map(len, texts), default=0)
        full = [text.strip() for text in texts if len(text) >= _FULL * longest]
        ends = [text for text in full if _OPEN_END.search(text[-1:])]
        starts = [text.strip() for text in texts if _starts_open(text) and not text.islower()]
        # A heading, a list or a splitter that drops full stops leaves open ends too, but no open starts.
        cuts = 2 * len(ends) > len(full) and (3 * len(starts) >= len(ends) or has_one_length(texts))
        self._ends, self._starts = (ends, starts) if cuts else ([], [])
        joined = list(_overlaps_joined(list(rejoined(chunks)))) if cuts else chunks
        self.library = Library(joined)
        self.shows_neighbours = len(joined) < len(texts) or {c.id for c in joined} != {c.id for c in chunks}
        """Without numbered ids or overlap, any chunk may be the one that completes a sentence."""

    def is_cut(self, item: Evidence) -> bool:
        """Whether each of its quotes runs to a chunk's edge in the middle of a sentence."""
        return all(self._is_part(one.text or "") for one in item.alternatives)

    def part_about(self, question: str) -> Evidence | None:
        """The cut sentence that fits the question best, and better than any whole one."""
        library, asked = self.library, self.library.weights(question)

        def fit(line: Line) -> float:
            return share_of(asked, line.terms)

        lines = (line for at in library.search.best_positions(question, 5) for line in library.lines(at))
        best = max(lines, key=fit, default=None)
        is_part = best and fit(best) >= _ON_THE_QUESTION and self._is_part(best.text)
        return Evidence(best.text, by_machine=True) if best and is_part else None

    def _is_part(self, words: str) -> bool:
        if LIST_MARKER.match(words) or _NOT_PROSE.search(words):
            return False
        return any(text.endswith(words[-_EDGE:]) for text in self._ends) or any(
            text.startswith(words[:_EDGE]) for text in self._starts
        )


def _starts_open(text: str) -> bool:
    """Whether it starts as no sentence does. A name such as iPhone or max_retries may start one."""
    word = "".join(text.split(maxsplit=1)[:1]).rstrip(".,;:)")
    return text.lstrip().startswith((",", ";", ")")) or (word.isalpha() and word.islower())


def _overlaps_joined(chunks: list[Chunk]) -> Iterator[Chunk]:
    """Chunks without numbered ids show their order only by repeating the end of the one before."""
    texts = {at: chunk.text or "" for at, chunk in enumerate(chunks)}
    for at, chunk in enumerate(chunks):
        for other in list(texts) if at in texts else ():
            is_neighbour = other != at and chunks[other].doc_id == chunk.doc_id
            if is_neighbour and (shared := overlap(texts[other], texts[at])):
                texts[other] += texts.pop(at)[shared:]
                break
    for at, text in texts.items():
        yield Chunk(text, chunks[at].id, chunks[at].doc_id)
