"""Probes: the extra pipeline calls that show where a failed case was lost, live or replayed."""

from collections.abc import Awaitable, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from ragstage.diagnosis.evidence_ranks import diagnosed_ranks
from ragstage.diagnosis.verdict import upstream_stage
from ragstage.metrics.corpus_index import CorpusIndex
from ragstage.metrics.evidence import target_of
from ragstage.metrics.lists import EvidenceMap, merged
from ragstage.pipelines.protocol import StepError
from ragstage.pipelines.session import Session
from ragstage.records.case import Case, Evidence, Turn
from ragstage.records.run import Attempt, CaseResult, EvidenceRanks
from ragstage.records.trace import Chunk, Chunks, Trace

_RECENT_TURNS = 6
_LONGEST_TURN = 500


class RecordedProbes(NamedTuple):
    """Probes that call no pipeline. A run that is scored again reuses the answers that its probes got."""

    evidence: EvidenceMap
    case: Case
    corpus: CorpusIndex | None
    trace: Trace
    earlier: CaseResult | None = None

    async def evidence_ranks(self, k: int) -> Sequence[EvidenceRanks]:
        if self.earlier and upstream_stage(self.earlier.trails):
            return self.earlier.trails
        return diagnosed_ranks(self.evidence, self.case, k, self.corpus, probed=False)

    async def control(self) -> Trace | None:
        return self._replayed(self.earlier.control) if self.earlier else None

    async def repair(self, item_ranks: Sequence[EvidenceRanks]) -> Trace | None:
        return self._replayed(self.earlier.repair) if self.earlier else None

    async def gold(self) -> Trace | None:
        if self.earlier and (trace := self._replayed(self.earlier.gold)):
            return replace(trace, context=tuple(map(Chunk, self.earlier.gold_context or ())))
        return None

    async def repeat(self, number: int) -> Trace | None:
        repeats = self.earlier.repeats if self.earlier else ()
        return self._replayed(repeats[number]) if number < len(repeats) else None

    def _replayed(self, attempt: Attempt | None) -> Trace | None:
        if attempt is None:
            return None
        return replace(
            self.trace, answer=attempt.answer, error=attempt.error if attempt.answer is None else None
        )


class LiveProbes:
    """Probes that call the pipeline again."""

    def __init__(
        self, session: Session, case: Case, evidence: EvidenceMap, corpus: CorpusIndex | None, enabled: bool
    ) -> None:
        self._session = session
        self._case = case
        self._evidence = evidence
        self._corpus = corpus
        self._enabled = enabled
        self._can_generate = enabled and session.abilities.accepts_context
        self._alone: Trace | None = None

    async def evidence_ranks(self, k: int) -> Sequence[EvidenceRanks]:
        evidence, probed = self._evidence, False
        if self._enabled and "retrieve" in self._session.abilities.steps:
            with suppress(StepError):  # the verdict then rests on the trace, and says so
                await self._search_further()
                probed = True
        return diagnosed_ranks(evidence, self._case, k, self._corpus, probed)

    async def control(self) -> Trace | None:
        return await _attempted(self._session.ask_again("control")) if self._can_generate else None

    async def repair(self, item_ranks: Sequence[EvidenceRanks]) -> Trace | None:
        if not self._can_generate:
            return None
        if stage := upstream_stage(item_ranks):
            chunks = self._chunks_for([at for at, ranks in enumerate(item_ranks) if ranks.stage == stage])
            return (
                await _attempted(self._session.ask_with("repair", chunks, keep_context=True))
                if chunks
                else None
            )
        return await self.gold()

    async def gold(self) -> Trace | None:
        """The answer on the evidence alone. It is asked for once, and serves as a repair too."""
        if self._alone is None:
            chunks = self._chunks_for([at for at, item in enumerate(self._evidence.items) if item.grade > 0])
            if chunks is not None:
                trace = await _attempted(self._session.ask_with("alone", chunks))
                self._alone = replace(trace, context=tuple(chunks))
        return self._alone

    async def repeat(self, number: int) -> Trace | None:
        return await _attempted(self._session.ask_again(f"repeat{number}"))

    async def _search_further(self) -> None:
        evidence, session = self._evidence, self._session
        self._add("original", [await session.without_rewrite()])
        queries = enumerate(_conversation_queries(self._case))
        self._add("conversation", [await session.search(query, f"conversation{n}") for n, query in queries])
        if any(evidence.rank("retrieved", item) is None for item in evidence.missing):
            self._add("deeper", [await session.deeper()])

    def _add(self, name: str, lists: Sequence[Chunks | None]) -> None:
        if corpus := self._corpus:
            lists = [chunks and tuple(map(corpus.complete, chunks)) for chunks in lists]
        if ranked := merged(lists):
            self._evidence.lists[name] = self._evidence.match_list(ranked)

    def _chunks_for(self, items: list[int]) -> list[Chunk] | None:
        """The chunks that hold these items, or None if the text of one is not known."""
        found = [self._chunks_of(item) for item in items]
        if not all(found):
            return None
        return list({(chunk.id, chunk.text): chunk for chunks in found for chunk in chunks}.values())

    def _chunks_of(self, at: int) -> list[Chunk]:
        lists, item = self._evidence.lists, self._evidence.items[at]
        seen = [lists[name].holders(at) for name in sorted(lists, key=lambda name: name != "context")]
        # A context of one piece may be the whole prompt, distractions and all.
        is_one_piece = "context" in lists and len(lists["context"].ranked.chunks) == 1
        whole = next((held for held in seen[is_one_piece:] if _is_whole_in(held, item)), None)
        # Any chunk of a labelled document counts as found, yet the answer may be in another.
        if whole and item.form != "document":
            return whole
        returned = lists["final"].ranked.chunks if "final" in lists else ()
        in_corpus = self._corpus.chunks_for(item, returned) if self._corpus else []
        worded = [
            Chunk(p.text or p.passage, p.chunk_id, p.doc_id) for p in item.alternatives if p.text or p.passage
        ]
        if _is_whole_in(in_corpus, item) or not worded:
            return in_corpus or next(filter(None, seen), [])
        # Pieces would hand the generator the same cut again.
        return [replace(worded[0], metadata=in_corpus[0].metadata) if in_corpus else worded[0]]


Probes = LiveProbes | RecordedProbes
"""Each probe gives None where it cannot be asked, and a trace with `error` where asking failed."""


def earlier_turns(case: Case) -> list[Turn]:
    """The conversation before the question. A system prompt is no part of it."""
    return [turn for turn in case.history if turn.role.lower() not in ("system", "developer")]


def _conversation_queries(case: Case) -> list[str]:
    """The question after the user's last turn, which keeps it short, and after all the recent turns."""
    turns = earlier_turns(case)[-_RECENT_TURNS:]
    asked = [turn for turn in turns if turn.is_from_user]
    parts = [[turn.content[:_LONGEST_TURN] for turn in part] for part in (asked[-1:], turns) if part]
    return list(dict.fromkeys(" ".join([*part, case.question]) for part in parts))


def _is_whole_in(holders: Sequence[Chunk], item: Evidence) -> bool:
    """Half of a passage counts as found, yet the answer may be in the other half."""
    return len(holders) == 1 and not (
        item.passage and not target_of(Evidence(item.passage)).locate(holders).holders
    )


async def _attempted(asking: Awaitable[Trace]) -> Trace:
    try:
        return await asking
    except StepError as error:
        return Trace(error=str(error))
