"""Avoids repeating work that an earlier run did, or that is in progress now."""

import asyncio
from typing import TypeVar
from weakref import WeakValueDictionary

import msgspec

from ragstage.judges.protocol import Cache, Judge
from ragstage.records.base import digest
from ragstage.records.judgement import Assessment, Sample, Usage

T = TypeVar("T")


class KeyedLocks(WeakValueDictionary[str, asyncio.Lock]):
    """A lock for each cache key. A second caller waits, and then finds the result in the cache."""

    def at(self, key: str) -> asyncio.Lock:
        return self.setdefault(key, asyncio.Lock())


def read_cached(cache: Cache, key: str, kind: type[T]) -> T | None:
    """Returns None for a missing entry, and for one that was restored from a damaged file."""
    try:
        return msgspec.json.decode(cache.get(key) or b"", type=kind)
    except ValueError:
        return None


class CachingJudge(Judge):
    """Caches a free judge's assessments under its identity. A failure is never cached."""

    def __init__(self, judge: Judge, cache: Cache) -> None:
        self.info, self.criteria, self.capabilities = judge.info, judge.criteria, judge.capabilities
        self._judge, self._cache, self._locks = judge, cache, KeyedLocks()

    async def assess(self, criterion: str, sample: Sample) -> Assessment:
        key = self._key(criterion, sample)
        async with self._locks.at(key):
            if cached := read_cached(self._cache, key, Assessment):
                return msgspec.structs.replace(cached, usage=Usage(cached=1)) if cached.usage else cached
            assessment = await self._judge.assess(criterion, sample)
            if assessment.status != "failed":
                self._cache.put(key, msgspec.json.encode(assessment))
            return assessment

    def cached(self, criterion: str, sample: Sample) -> Assessment | None:
        return read_cached(self._cache, self._key(criterion, sample), Assessment)

    async def aclose(self) -> None:
        await self._judge.aclose()

    def _key(self, criterion: str, sample: Sample) -> str:
        return digest(self.info.identity, criterion, sample)
