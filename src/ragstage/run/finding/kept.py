"""Keeps what was found in the store, so that runs which are compared are held to the same evidence."""

from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property

import msgspec

from ragstage.judges.caching import read_cached
from ragstage.judges.protocol import Cache
from ragstage.metrics.corpus_index import CorpusIndex
from ragstage.records.base import Record, digest
from ragstage.records.case import Case, Evidence, Finding
from ragstage.run.finding.finder import VERSION, Finder
from ragstage.run.finding.library import Library


class _Kept(Record, frozen=True):
    finding: Finding
    searched: str = ""
    """What was searched, and by which judge. Empty where the search is to be made again."""


class KeptFindings:
    """Evidence is replaced only by other evidence: a corpus or retriever that loses it must score lower."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    def get(self, case: Case, searched: str) -> Finding | None:
        """The finding, if this very search gave it."""
        kept = read_cached(self._cache, _key(case), _Kept)
        return kept.finding if kept and kept.searched == searched else None

    def latest(self, case: Case) -> Finding | None:
        kept = read_cached(self._cache, _key(case), _Kept)
        return kept.finding if kept else None

    def put(self, case: Case, finding: Finding, searched: str = "") -> None:
        self._cache.put(_key(case), msgspec.json.encode(_Kept(finding, searched)))

    async def renew(self, case: Case, searched: str, search: Callable[[], Awaitable[Finding]]) -> Finding:
        earlier, finding = self.latest(case), await search()
        if earlier and earlier.evidence and finding.status != "found":
            finding, searched = earlier, "" if finding.status == "failed" else searched
        if finding.status == "found" or (finding.status != "failed" and finding.source == "corpus"):
            self.put(case, finding, searched)
        return finding


class CorpusSearch:
    def __init__(self, corpus: CorpusIndex, finder: Finder, cache: Cache) -> None:
        self._corpus, self.finder, self._kept = corpus, finder, KeptFindings(cache)

    @cached_property
    def library(self) -> Library:
        return Library(self._corpus.entries)

    @cached_property
    def _searched(self) -> str:
        texts = [digest(entry.text, entry.doc_id or entry.id) for entry in self._corpus.entries]
        return digest(VERSION, texts, self.finder.judge and self.finder.judge.info.identity)

    def known(self, case: Case) -> Finding | None:
        """What an earlier search of this corpus gave, or evidence from another that this one still holds."""
        if finding := self._kept.get(case, self._searched):
            return finding
        earlier = self._kept.latest(case)
        is_whole = earlier and earlier.evidence and earlier.source == "corpus"
        return earlier if earlier and is_whole and not any(map(self._lacks, earlier.evidence)) else None

    async def find(self, case: Case) -> Finding:
        return self.known(case) or await self._kept.renew(
            case, self._searched, lambda: self.finder.find(case, self.library)
        )

    def _lacks(self, item: Evidence) -> bool:
        return self._corpus.lacks(without_documents([item])[0])


def without_documents(items: Sequence[Evidence]) -> tuple[Evidence, ...]:
    """The same quotes, wherever they stand. A pipeline may not name documents as the corpus does."""
    quotes = [[Evidence(text) for text in dict.fromkeys(one.text for one in i.alternatives)] for i in items]
    return tuple(
        Evidence(any=tuple(same), by_machine=True) if same[1:] else Evidence(same[0].text, by_machine=True)
        for same in quotes
    )


def _key(case: Case) -> str:
    return digest("evidence", case.question, case.history, case.inputs, case.reference, case.facts)
