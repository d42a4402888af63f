"""Filling each kind's share of a test set, in rounds. The order of replies has no bearing on the result."""

import asyncio
import math
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from itertools import cycle, islice
from typing import NamedTuple

from ragstage.metrics.passage_search import Passage
from ragstage.records.case import Case
from ragstage.testset.repeats import AskedBefore, setting_of
from ragstage.testset.sampling import across_documents
from ragstage.testset.screening import DroppedError
from ragstage.testset.writer import Drafts, Writer

PLAIN_KINDS = ("specific", "broad", "terse")
GENERATOR_KINDS = ("injection", "contradiction", "empty_retrieval")
SHARES = {
    **dict.fromkeys(PLAIN_KINDS, 21),
    "multi_hop": 11,
    "ambiguous": 6,
    "unanswerable": 8,
    **dict.fromkeys(GENERATOR_KINDS, 4),
}
_ROUNDS = 4
_MOST_QUESTIONS_A_PASSAGE = 9


class _Job(NamedTuple):
    passage: Passage
    write: Callable[[], Awaitable[Drafts]]


def quotas(size: int, kinds: Sequence[str]) -> Counter[str]:
    """Each kind gets one case if there is room, and the rest follow the shares."""
    counts = Counter(kinds[:size])
    for _ in range(size - len(kinds)):
        counts[max(kinds, key=lambda kind: SHARES[kind] / (counts[kind] + 0.5))] += 1
    return counts


class Commission:
    """One test set in the making. `cases` and `dropped` hold what is done, also after an early stop."""

    def __init__(
        self, writer: Writer, passages: Sequence[Passage], seed: int, progress: Callable[[int, int], None]
    ) -> None:
        self.cases: list[Case] = []
        self.dropped: Counter[str] = Counter()
        self._writer, self._passages, self._seed, self._progress = writer, passages, seed, progress
        self._asked = AskedBefore()
        self._piles: dict[str, Iterator[Passage]] = {}
        self._bases: list[tuple[Case, Passage]] = []
        """Plain questions, from which the generator's tests are made."""
        self._size = self._drafted = 0

    async def fill(self, size: int, kinds: Sequence[str]) -> None:
        self._size = size
        wanted = quotas(size, kinds)
        for kind in ("multi_hop", "ambiguous", "unanswerable"):
            wanted["spare"] += await self._rounds(wanted.pop(kind, 0), partial(self._special_jobs, kind))
        tests = {kind: wanted.pop(kind) for kind in GENERATOR_KINDS if kind in wanted}
        plain = [kind for kind in PLAIN_KINDS if kind in kinds]
        if plain:  # they also make up for the kinds of which the corpus gave too few
            await self._rounds(wanted.total(), partial(self._plain_jobs, plain))
        elif tests:
            kept = len(self.cases)
            try:
                await self._rounds(max(tests.values()), partial(self._plain_jobs, PLAIN_KINDS[:1]))
            finally:
                del self.cases[kept:]
        for turn, (kind, how_many) in enumerate(tests.items()):
            start = turn * len(self._bases) // len(tests)
            bases = iter(self._bases[start:] + self._bases[:start])
            await self._rounds(how_many, partial(self._generator_jobs, kind, bases))

    async def _rounds(self, missing: int, jobs_for: Callable[[int], list[_Job]]) -> int:
        """Asks again for what was dropped, a few times. Returns how many are still missing."""
        for _ in range(_ROUNDS):
            if missing <= 0 or not (jobs := jobs_for(missing)):
                break
            self._drafted = len(self.cases)
            results = await asyncio.gather(*map(self._attempt, jobs), return_exceptions=True)
            for job, drafts in zip(jobs, results, strict=True):
                # Later results wait in the cache, so a run that goes on keeps this order.
                if isinstance(drafts, BaseException):
                    raise drafts
                missing -= self._accept(drafts, job.passage, missing)
        return missing

    async def _attempt(self, job: _Job) -> Drafts:
        try:
            drafts = await job.write()
        except DroppedError as drop:
            drafts = [drop]
        self._drafted += sum(isinstance(draft, Case) for draft in drafts)
        self._progress(min(self._drafted, self._size), self._size)
        return drafts

    def _accept(self, drafts: Drafts, passage: Passage, room: int) -> int:
        before = len(self.cases)
        for draft in drafts:
            if isinstance(draft, DroppedError):
                self.dropped[draft.args[0]] += 1
            elif len(self.cases) - before == room:
                continue
            elif self._asked.note(draft.question, setting_of(draft)):
                self.dropped["repeats"] += 1
            else:
                self.cases.append(draft)
                if draft.tags[0] in PLAIN_KINDS:
                    self._bases.append((draft, passage))
        return len(self.cases) - before

    def _draw(self, purpose: str, how_many: int) -> list[Passage]:
        if purpose not in self._piles:
            self._piles[purpose] = iter(across_documents(self._passages, f"{self._seed} {purpose}"))
        return list(islice(self._piles[purpose], how_many))

    def _plain_jobs(self, kinds: Sequence[str], missing: int) -> list[_Job]:
        """Three questions a passage, or more where the corpus is small."""
        each = min(max(len(PLAIN_KINDS), math.ceil(missing / len(self._passages))), _MOST_QUESTIONS_A_PASSAGE)
        turns = cycle(kinds)
        passages = self._draw("plain", math.ceil(missing / each))
        return [
            _Job(passage, partial(self._writer.questions, passage, list(islice(turns, each))))
            for passage in passages
        ]

    def _special_jobs(self, kind: str, missing: int) -> list[_Job]:
        return [
            _Job(passage, partial(getattr(self._writer, kind), passage))
            for passage in self._draw(kind, missing)
        ]

    def _generator_jobs(self, kind: str, bases: Iterator[tuple[Case, Passage]], missing: int) -> list[_Job]:
        write = getattr(self._writer, kind)
        return [_Job(passage, partial(write, base, passage)) for base, passage in islice(bases, missing)]
