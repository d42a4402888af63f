"""What ragstage asks of a judge, and of the cache that a judge may use."""

from collections.abc import Collection
from typing import Protocol

from ragstage.records.judgement import Assessment, JudgeInfo, Sample

CRITERIA = ("faithfulness", "correctness", "answer_relevance", "retrieval", "pairwise")
"""All but rubrics."""


class Judge(Protocol):
    @property
    def info(self) -> JudgeInfo: ...

    @property
    def criteria(self) -> Collection[str]:
        """Those that it can assess; `Assessment` lists them all."""

    async def assess(self, criterion: str, sample: Sample) -> Assessment:
        """Called for many samples at once.

        Trouble with one sample is a `failed` assessment. Raise a `RagstageError` only to end the run.
        """

    async def aclose(self) -> None: ...


class Cache(Protocol):
    def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, value: bytes) -> None:
        """Durable on return."""
