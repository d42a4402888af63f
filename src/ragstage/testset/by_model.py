"""Fills each kind's share of a test set, in rounds. The result does not depend on the replies' order."""

import asyncio
import math
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from itertools import cycle, islice

from ragstage.metrics.passage_search import Passage
from ragstage.records.case import Case
from ragstage.reports.progress import Advance
from ragstage.testset.repeats import DuplicateFinder, setting_of
from ragstage.testset.sampling import across_documents
from ragstage.testset.screening import DroppedError
from ragstage.testset.writer import CaseWriter, Drafts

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

_Write = Callable[[], Awaitable[Drafts]]
_Jobs = list[tuple[Passage, _Write]]


def quotas(size: int, kinds: Sequence[str]) -> Counter[str]:
    """Each kind gets one case if there is room, and the rest follow the shares."""
    counts = Counter(kinds[:size])
    for _ in range(size - len(kinds)):
        counts[max(kinds, key=lambda kind: SHARES[kind] / (counts[kind] + 0.5))] += 1
    return counts


class SetBuilder:
    """Builds one test set. `cases` and `dropped` hold the work so far, even after an early stop."""

    def __init__(self, writer: CaseWriter, passages: Sequence[Passage], seed: int, progress: Advance) -> None:
        self.cases: list[Case] = []
        self.dropped: Counter[str] = Counter()
        self._writer, self._passages, self._seed, self._progress = writer, passages, seed, progress
        self._asked = DuplicateFinder()
        self._unused_passages: dict[str, Iterator[Passage]] = {}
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

    async def _rounds(self, missing: int, jobs_for: Callable[[int], _Jobs]) -> int:
        """Asks again for what was dropped, a few times. Returns how many are still missing."""
        for _ in range(_ROUNDS):
            if missing <= 0 or not (jobs := jobs_for(missing)):
                break
            self._drafted = len(self.cases)
            results = await asyncio.gather(*(self._attempt(job) for _, job in jobs), return_exceptions=True)
            for (passage, _), drafts in zip(jobs, results, strict=True):
                # Later results wait in the cache, so a run that goes on keeps this order.
                if isinstance(drafts, BaseException):
                    raise drafts
                missing -= self._accept(drafts, passage, missing)
        return missing

    async def _attempt(self, write: _Write) -> Drafts:
        try:
            drafts = await write()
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
        if purpose not in self._unused_passages:
            self._unused_passages[purpose] = iter(across_documents(self._passages, f"{self._seed} {purpose}"))
        return list(islice(self._unused_passages[purpose], how_many))

    def _plain_jobs(self, kinds: Sequence[str], missing: int) -> _Jobs:
        """Three questions a passage, or more where the corpus is small."""
        each = min(max(len(PLAIN_KINDS), math.ceil(missing / len(self._passages))), _MOST_QUESTIONS_A_PASSAGE)
        turns = cycle(kinds)
        passages, write = self._draw("plain", math.ceil(missing / each)), self._writer.questions
        return [(passage, partial(write, passage, list(islice(turns, each)))) for passage in passages]

    def _special_jobs(self, kind: str, missing: int) -> _Jobs:
        write = getattr(self._writer, kind)
        return [(passage, partial(write, passage)) for passage in self._draw(kind, missing)]

    def _generator_jobs(self, kind: str, bases: Iterator[tuple[Case, Passage]], missing: int) -> _Jobs:
        write = getattr(self._writer, kind)
        return [(passage, partial(write, base, passage)) for base, passage in islice(bases, missing)]
