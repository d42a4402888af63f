"""A case's lists of chunks, with its evidence marked where it was found and where it was lost."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from ragstage.metrics.lists import EvidenceMap, ListMatches
from ragstage.metrics.places import Place, other_version_of, places_of
from ragstage.records.base import Record
from ragstage.records.run import EvidenceRanks
from ragstage.records.trace import Chunk

_HEADINGS = {"retrieved": "Retrieved", "reranked": "Reranked", "context": "In the prompt"}


class Mark(NamedTuple):
    start: int
    end: int
    kind: str


class Badge(NamedTuple):
    kind: Literal["found", "lost", "part", "version"]
    words: str


class ChunkView(Record, frozen=True):
    rank: int
    text: int
    """Its number among the page's texts."""
    source: str = ""
    marks: list[Mark] = []
    badges: list[Badge] = []


class ListView(Record, frozen=True):
    heading: str
    total: int
    chunks: list[ChunkView]
    cutoff: int | None = None
    """In the final list: the rank below which nothing goes on."""
    lacks: list[str] = []


class Texts(dict[str, int]):
    """Numbers each text, so that a page holds it once however many lists and cases show it."""

    size = 0

    def __missing__(self, text: str) -> int:
        self.size += len(text.encode())
        return self.setdefault(text, len(self))


def disjoint(marks: Iterable[Mark]) -> list[Mark]:
    """In order. Where two overlap, the later one gives way."""
    kept: list[Mark] = []
    for mark in sorted(marks, key=lambda mark: (mark.start, -mark.end)):
        start = max(mark.start, kept[-1].end if kept else 0)
        if start < mark.end:
            kept.append(Mark(start, mark.end, mark.kind))
    return kept


class ChunkLists:
    def __init__(self, evidence: EvidenceMap, trails: tuple[EvidenceRanks, ...], k: int) -> None:
        self._evidence = evidence
        self._trails = trails or (EvidenceRanks(),) * len(evidence.items)
        self._k = k
        self.names = [name for name in _HEADINGS if name in evidence.lists]
        self._final = next((name for name in ("reranked", "retrieved") if name in self.names), None)

    def views(self, texts: Texts, most_chunks: int) -> list[ListView]:
        """Past `most_chunks`, and past five times that in the prompt, a list keeps only marked chunks."""
        return [
            self._view(name, texts, 5 * most_chunks if name == "context" else max(most_chunks, self._k))
            for name in self.names
        ]

    def way_of(self, item: int) -> list[Badge]:
        """One step for each list."""
        steps = []
        for name in self.names:
            rank = self._rank(name, item)
            lost = rank is None or self._stays_behind(name, item, rank)
            words = f"{_HEADINGS[name].lower()}: {f'rank {rank}' if rank else 'missing'}"
            steps.append(Badge("lost" if lost else "found", words))
        return steps

    def _view(self, name: str, texts: Texts, most: int) -> ListView:
        seen, chunks = self._evidence.lists[name], []
        for at, (chunk, rank) in enumerate(zip(*seen.ranked, strict=True)):
            findings = list(self._findings(name, seen, at))
            if findings or at < most:
                marks = [Mark(*place[:2], badge.kind) for badge, places in findings for place in places]
                badges = [badge for badge, _ in findings]
                chunks.append(
                    ChunkView(rank, texts[chunk.text or ""], _source(chunk), disjoint(marks), badges)
                )
        total, items = len(seen.ranked.chunks), range(len(self._trails))
        lacks = [self._name(item) for item in items if self._rank(name, item) is None]
        return ListView(_HEADINGS[name], total, chunks, self._k if name == self._final else None, lacks)

    def _findings(self, name: str, seen: ListMatches, at: int) -> Iterator[tuple[Badge, list[Place]]]:
        chunk = seen.ranked.chunks[at]
        for number, item in enumerate(self._evidence.items):
            holders, rank, called = seen.matches[number].holders, self._rank(name, number), self._name(number)
            # A span was scored with the corpus at hand, so only its recorded rank can name the chunk.
            if rank and (at in holders or (not holders and seen.ranked.ranks[at] == rank)):
                places = places_of(item, chunk, any_part=True)
                called = f"part of {called}" if len(holders) > 1 else called
                if self._stays_behind(name, number, seen.ranked.ranks[at]):
                    yield Badge("lost", f"{called}, below the top {self._k}"), places
                else:
                    yield Badge("found", called), places
            elif at == seen.matches[number].cut_at:
                yield Badge("part", f"only a part of {called}"), places_of(item, chunk)
            elif self._trails[number].stale and (places := other_version_of(item, chunk)):
                yield Badge("version", f"another version of {called}"), places

    def _rank(self, name: str, item: int) -> int | None:
        return getattr(self._trails[item], name) or self._evidence.rank(name, item)

    def _stays_behind(self, name: str, item: int, rank: int) -> bool:
        return name == self._final and rank > self._k and self._rank("context", item) is None

    def _name(self, item: int) -> str:
        return f"evidence {item + 1}" if len(self._trails) > 1 else "the evidence"


def _source(chunk: Chunk) -> str:
    names = dict.fromkeys(filter(None, (chunk.id, chunk.doc_id)))
    return " · ".join([*names, *([] if chunk.score is None else [f"score {chunk.score:.3g}"])])
