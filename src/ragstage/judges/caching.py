"""Paying once for each piece of work, whether it was done in an earlier run or is in flight now."""

import asyncio
from weakref import WeakValueDictionary

import msgspec

from ragstage.judges.protocol import Cache, Judge
from ragstage.records.base import digest
from ragstage.records.judgement import Assessment, Sample, Usage


class Turns:
    """A lock for each cache key. Whoever comes second waits, and then finds the result in the cache."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def at(self, key: str) -> asyncio.Lock:
        return self._locks.setdefault(key, asyncio.Lock())


class CachingJudge(Judge):
    """Keeps another judge's assessments, by its identity. A failure is never kept."""

    def __init__(self, judge: Judge, cache: Cache) -> None:
        self._judge = judge
        self._cache = cache
        self._turns = Turns()
        self.info, self.criteria, self.capabilities = judge.info, judge.criteria, judge.capabilities

    async def assess(self, criterion: str, sample: Sample) -> Assessment:
        key = digest(self.info.identity, criterion, sample)
        async with self._turns.at(key):
            if kept := self._kept(key):
                return msgspec.structs.replace(kept, usage=Usage(cached=1)) if kept.usage else kept
            assessment = await self._judge.assess(criterion, sample)
            if assessment.status != "failed":
                self._cache.put(key, msgspec.json.encode(assessment))
            return assessment

    async def aclose(self) -> None:
        await self._judge.aclose()

    def _kept(self, key: str) -> Assessment | None:
        try:
            return msgspec.json.decode(self._cache.get(key) or b"null", type=Assessment | None)
        except msgspec.DecodeError:  # restored from a damaged file: assess again
            return None
