"""Checks each citation against the chunks that the judge found to support the claim that cites it."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ragstage.records.judgement import Claim
from ragstage.records.trace import Chunk, Trace
from ragstage.text.citations import find_citations, names_in, number_in
from ragstage.text.reading import read_answer
from ragstage.text.sentences import LIST_MARKER, split_sentences
from ragstage.text.terms import terms
from ragstage.text.wrappers import unwrap

_NAME_FIELDS = ("source", "url", "title", "file_name", "filename", "file_path", "path")
# Where words decide, a chunk must share this much of what the nearest chunk shares with the claim.
_NEARLY_AS_MANY = 0.7


class Citation(NamedTuple):
    name: str
    chunks: frozenset[int]
    """The positions in the context that it names. A file's name may stand for several."""
    start: int | None = None
    end: int = 0
    """Its mark in the answer. Without one, it is cited for the answer as a whole."""


class CitationCheck(NamedTuple):
    citations: list[tuple[Citation, bool]]
    """Each with whether it supports what it is cited for."""
    claims: list[tuple[Claim, bool]]
    """Each with whether a chunk that is cited for it supports it."""


def citations_in(trace: Trace) -> list[Citation]:
    """The marks in the answer or, if it has none, the sources that the trace or the answer lists."""
    unwrapped = unwrap(trace.answer or "")
    answer, found = unwrapped.answer, find_citations(unwrapped.answer.text)
    if not (found.marks or found.listed or trace.citations or unwrapped.sources):
        return []
    chunks = _ChunkNames(trace.context or ())
    defined = {label: chunks.in_entry(entry) for label, entry in found.listed if label}
    marked = [name for mark in found.marks for name in mark.names if mark.kind != "words" or number_in(name)]
    numbered = chunks.numbered(marked, trace.citations or ())
    citations = []
    for mark in found.marks:
        span = answer.original_span(mark.start, mark.end) or (0, 0)
        for name in mark.names:
            named = chunks.named(mark.link) or defined.get(name, frozenset())
            if not named and name in numbered:
                named = numbered[name]
            elif not named and not (named := chunks.named(name)) and mark.kind == "words":
                continue
            citations.append(Citation(name, named, *span))
    if citations:
        return list(dict.fromkeys(citations))
    listed = [*(trace.citations or unwrapped.sources)]
    for _, entry in () if listed else found.listed:
        listed += [entry] if chunks.named(entry) or "](" in entry else names_in(entry)
    numbered = chunks.numbered(listed, ())
    return [Citation(name, numbered.get(name) or chunks.in_entry(name)) for name in dict.fromkeys(listed)]


def can_be_checked(citations: Sequence[Citation], trace: Trace) -> bool:
    """False if sources are cited by name, and the chunks carry no names to compare those with."""
    return any(map(_names_of, trace.context or ())) or all(
        citation.chunks or number_in(citation.name) is not None for citation in citations
    )


def check_citations(claims: Sequence[Claim], citations: Sequence[Citation], trace: Trace) -> CitationCheck:
    answer, words = trace.answer or "", _ChunkWords(trace.context or ())
    claims = [part for claim in claims for part in _with_chunks(claim, answer, words)]
    support = [frozenset(claim.chunks if claim.verdict == "supported" else ()) for claim in claims]
    groups = _groups(citations, answer)
    spans = [_span(claim) for claim in claims]
    placed = sorted((span, at) for at, span in enumerate(spans) if span)
    if len(placed) < len(claims) or citations[0].start is None:
        cited = frozenset().union(*(citation.chunks for citation in citations))
        supporting = frozenset().union(*support)
        return CitationCheck(
            [(citation, bool(citation.chunks & supporting)) for citation in citations],
            [(claim, bool(chunks & cited)) for claim, chunks in zip(claims, support, strict=True)],
        )
    claims, support = [claims[at] for _, at in placed], [support[at] for _, at in placed]
    starts, ends = zip(*(span for span, _ in placed), strict=True)
    on_claim: dict[int, list[_Group]] = {}
    for group in groups:
        at = bisect_right(starts, group.start) - 1
        if at < 0 or (group.start >= ends[at] and at + 1 < len(claims) and _leads(group, ends[at], answer)):
            at += 1
        on_claim.setdefault(at, []).append(group)
    checked, covered = [], set()
    for at, its_groups in on_claim.items():
        position = starts[at]
        for group in its_groups:
            scope = {at: support[at]}
            if len(its_groups) > 1:  # each group of marks within a sentence answers for its own clause
                scope[at] = words.nearest(answer[position : group.start], support[at])
            elif _covers_paragraph(group, ends[at], support[at], answer):
                is_own_line = "\n" in answer[ends[at] : group.start]
                for earlier in range(at - 1, -1, -1):
                    gap = answer[ends[earlier] : starts[earlier + 1] + 4]
                    if earlier in on_claim or (not is_own_line and _has_paragraph_break(gap)):
                        break
                    scope[earlier] = support[earlier]
            cited, supporting = group.chunks, frozenset().union(*scope.values())
            checked += [(citation, bool(citation.chunks & supporting)) for citation in group.citations]
            covered |= {claim for claim, chunks in scope.items() if chunks & cited}
            position = group.end
    return CitationCheck(checked, [(claim, at in covered) for at, claim in enumerate(claims)])


class _Group(NamedTuple):
    """Marks that stand side by side."""

    start: int
    end: int
    citations: list[Citation]

    @property
    def chunks(self) -> frozenset[int]:
        return frozenset().union(*(citation.chunks for citation in self.citations))


def _groups(citations: Iterable[Citation], answer: str) -> list[_Group]:
    groups: list[_Group] = []
    for citation in citations:
        start = citation.start or 0
        if not groups or answer[groups[-1].end : start].strip(", "):
            groups.append(_Group(start, citation.end, []))
        groups[-1] = groups[-1]._replace(end=citation.end)
        groups[-1].citations.append(citation)
    return groups


def _leads(group: _Group, last_end: int, answer: str) -> bool:
    """Whether marks between two claims belong to the second, as in "[2] says that" or "From [2]:"."""
    following = answer[group.end : group.end + 40].partition("\n")[0]
    on_later_line = "\n" in answer[last_end : group.start]
    return bool(re.match(r" [a-z]|:", following) or (on_later_line and re.search(r"[\w:]", following)))


def _covers_paragraph(group: _Group, claim_end: int, support: frozenset[int], answer: str) -> bool:
    """Whether marks that end a paragraph cite all of it. Inside its last claim, they must support that."""
    is_last = re.match(r"""[.!?。 *]*+(?:$|\r?\n|\\n|["'])""", answer[group.end : group.end + 8])
    return bool(is_last and (group.start >= claim_end or group.chunks & support))


def _has_paragraph_break(gap: str) -> bool:
    lines = gap.replace("\\n", "\n").split("\n")
    return len(lines) > 2 or (len(lines) == 2 and bool(LIST_MARKER.match(lines[1])))


def _span(claim: Claim) -> tuple[int, int] | None:
    return None if claim.start is None or claim.end is None else (claim.start, claim.end)


def _with_chunks(claim: Claim, answer: str, words: "_ChunkWords") -> list[Claim]:
    """For a judge that names no chunks, each sentence of a claim gets those that share most of its words."""
    if claim.chunks or claim.verdict != "supported":
        return [claim]
    if claim.start is None or claim.end is None:
        return [Claim(claim.text, "supported", chunks=tuple(words.nearest(claim.text)))]
    read = read_answer(answer)
    sentences = [(s.text, read.original_span(s.start, s.end) or (0, 0)) for s in split_sentences(read.text)]
    return [
        Claim(text, "supported", start=start, end=end, chunks=tuple(words.nearest(text)))
        for text, (start, end) in sentences
        if start < claim.end and end > claim.start and not text.endswith(":")
    ] or [claim]


class _ChunkWords:
    def __init__(self, context: Sequence[Chunk]) -> None:
        self._context = context
        self._terms: dict[int, set[str]] = {}

    def nearest(self, text: str, among: Iterable[int] | None = None) -> frozenset[int]:
        wanted, shared = set(terms(text)), {}
        for at in range(len(self._context)) if among is None else among:
            if at not in self._terms:
                self._terms[at] = set(terms(self._context[at].text or ""))
            shared[at] = len(wanted & self._terms[at])
        least = _NEARLY_AS_MANY * max(shared.values(), default=0)
        return frozenset(at for at, count in shared.items() if count >= least)


class _ChunkNames:
    def __init__(self, context: Sequence[Chunk]) -> None:
        self._size = len(context)
        self._exact: dict[str, set[int]] = {}
        self._short: dict[str, set[int]] = {}
        for at, chunk in enumerate(context):
            for name in filter(None, (*_names_of(chunk), chunk.text)):
                self._exact.setdefault(_plain(name), set()).add(at)
            for file in map(_file_name, _names_of(chunk)):
                for short in (file, file.rpartition(".")[0]):
                    self._short.setdefault(short, set()).add(at)

    def named(self, name: str) -> frozenset[int]:
        """The chunks with this id or source or, failing that, from a file of this name."""
        if not name:
            return frozenset()
        plain = _plain(name)
        if plain in self._exact:
            return frozenset(self._exact[plain])
        # terms.md#3 is not terms.md#4, though terms.md#fees may be a place in terms.md.
        found = self._exact.get(plain.partition("#")[0])
        return frozenset(found or self._short.get(plain.rpartition("/")[2], set()))

    def in_entry(self, entry: str) -> frozenset[int]:
        """The chunks that an entry in a list of sources names, as in "[Terms](terms.md), page 2"."""
        parts = (
            entry,
            *re.split(r"[\[\](),]| [-–—] |: ", entry),
            *re.findall(r"(?<!\S)\S*?\w\.\w\S*+", entry[:300]),
        )
        return next(
            filter(None, (self.named(p) for p in parts if p == entry or not p.strip().isdigit())), frozenset()
        )

    def numbered(self, names: Iterable[str], listed: Sequence[str]) -> dict[str, frozenset[int]]:
        """Reads numbers as chunk ids, as places in the trace's `citations`, or as places in the context."""
        numbers = {name: number for name in names if (number := number_in(name)) is not None}
        first = 0 if 0 in numbers.values() else 1
        places = {name: number - first for name, number in numbers.items()}
        by_place = {name: frozenset([at] if at < self._size else []) for name, at in places.items()}
        by_id = {name: frozenset(self._exact.get(_plain(name), ())) for name in numbers}
        if any(by_id.values()) and sum(map(bool, by_id.values())) >= sum(map(bool, by_place.values())):
            return by_id
        sources = [self.named(name) for name in listed]
        is_listed = frozenset().union(*sources).issuperset(places.values())
        if sources and all(sources) and not is_listed and all(at < len(sources) for at in places.values()):
            return {name: sources[at] for name, at in places.items()}
        return by_place


def _names_of(chunk: Chunk) -> list[str]:
    given = (chunk.id, chunk.doc_id, *map((chunk.metadata or {}).get, _NAME_FIELDS))
    return [name for name in given if isinstance(name, str) and name]


def _plain(name: str) -> str:
    return re.sub(r"[\s_*`\"-]", "", name.casefold()).replace("\\", "/").rstrip("/.")


def _file_name(name: str) -> str:
    return re.split(r"[#?:]", _plain(name).rpartition("/")[2])[0]
