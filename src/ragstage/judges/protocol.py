"""What ragstage asks of a judge, and of the cache that a judge may use."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Protocol

from ragstage.errors import IncompleteError
from ragstage.judges.capabilities import Capabilities
from ragstage.records.judgement import Assessment, JudgeInfo, Sample, Usage

CRITERIA = ("faithfulness", "correctness", "answer_relevance", "retrieval", "pairwise")
"""Every criterion except rubrics."""


class BudgetSpentError(IncompleteError):
    """The next request might cost more than the budget has left."""


class Spending(Protocol):
    """A paid judge's account, in US dollars. The budget may be changed between assessments."""

    budget: float | None
    spent: float


class Judge(ABC):
    """A judge that is built on others, such as a cache or a cascade, needs only these members of them."""

    info: JudgeInfo
    criteria: Collection[str]
    """The criteria that it can assess. `Assessment` describes them all."""
    capabilities = Capabilities()
    spending: Spending | None = None
    """None for a judge that costs no money."""
    estimate_assumptions: tuple[str, ...] = ()
    """Sentences that a dry run shows beside the figures from `estimate`."""

    @abstractmethod
    async def assess(self, criterion: str, sample: Sample) -> Assessment:
        """Assesses one sample. It is called for many samples at once.

        A problem with one sample gives a `failed` assessment. A `RagstageError` ends the whole run.
        """

    def estimate(self, criterion: str, sample: Sample, counted: set[str] | None) -> Usage:
        """Estimates what `assess` would spend, without calling anything.

        `counted` collects the requests so far, so that a repeated or cached one is free. It is None for a
        made-up sample, whose requests are all paid for.
        """
        return Usage()

    async def aclose(self) -> None:  # noqa: B027
        """Releases connections and threads, if the judge has any."""


class Cache(Protocol):
    def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, value: bytes) -> None:
        """The value is on disk when this returns."""
