"""`testset convert`: rewrites any test set in ragstage's layout, with labels that suit any chunker."""

import asyncio
from collections import Counter
from collections.abc import Mapping
from contextlib import aclosing
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ragstage.errors import InputError
from ragstage.formats.cases import read_test_set
from ragstage.formats.corpus import read_corpus
from ragstage.judges.protocol import Judge
from ragstage.judges.registry import open_judge
from ragstage.metrics.judged import USEFUL_GRADE
from ragstage.records.base import Record
from ragstage.records.case import Case, Evidence
from ragstage.records.judgement import Sample, Usage
from ragstage.records.run import MOST_FAILED_SHARE
from ragstage.records.settings import JudgeSettings
from ragstage.records.trace import Chunk, Entry
from ragstage.reports.progress import Advance
from ragstage.run.parallel import in_parallel
from ragstage.store.cache import ReplyCache
from ragstage.store.database import Database
from ragstage.testset.files import cases_in, lost_cases_error
from ragstage.text.sentences import split_sentences

_CASES_AT_ONCE = 256


class Tightening(Record, frozen=True, omit_defaults=False):
    """How many passages were cut to quotes, and how many were kept whole, by cause."""

    cut: int
    no_reference: int
    no_support: int
    failed: int
    failure: str | None
    usage: Usage

    @property
    def incomplete(self) -> bool:
        return self.failed > MOST_FAILED_SHARE * (self.cut + self.no_support + self.failed)


class Conversion(Record, frozen=True, omit_defaults=False):
    layout: str
    cases: int
    traces: int
    evidence: dict[str, int]
    """How many items there are of each form."""
    ids_resolved: int
    ids_not_found: list[str]
    tightening: Tightening | None
    notices: list[str]


def convert(
    source: Any,
    *,
    traces: Any = None,
    columns: Mapping[str, str] | None = None,
    corpus: Any = None,
    tighten_with: JudgeSettings | None = None,
    replacing: Path | None = None,
    progress: Advance = lambda done, total: None,
) -> tuple[list[Entry], Conversion]:
    """Converts a test set. Before any judge is paid, it checks that the file `replacing` loses no case."""
    test_set = read_test_set(source, traces=traces, columns=columns)
    cases = [entry.case for entry in test_set.entries]
    resolver = _ChunkIdResolver(read_corpus(corpus, test_set.notices.append) if corpus else [])
    if corpus:
        cases = [replace(case, evidence=tuple(map(resolver.resolved, case.evidence))) for case in cases]
    if resolver.not_found and not resolver.found:
        raise InputError(
            f"{corpus}: has none of the labels' chunk ids, such as '{next(iter(resolver.not_found))}'; "
            f"its ids are like '{next(iter(resolver.chunks), '')}'. "
            "Give the chunks that the labels were made for."
        )
    if resolver.not_found:
        test_set.notices.append(
            f"{corpus}: lacks {len(resolver.not_found):,} of the labels' chunk ids, such as "
            f"'{next(iter(resolver.not_found))}'. Those labels stay ids."
        )
    tightening = None
    if tighten_with is not None:
        asked = {(case.id, case.question) for case in cases}
        if replacing and any((case.id, case.question) not in asked for case in cases_in(replacing)):
            raise lost_cases_error(replacing)
        with Database() as database:
            judge = open_judge(tighten_with, ReplyCache(database))
            if judge is None or "retrieval" not in judge.criteria:
                raise InputError(
                    f"--tighten needs a judge that can tell which sentences support an answer, and "
                    f"'{tighten_with.name}' cannot. Give --judge local, openai:MODEL or anthropic:MODEL."
                )
            cases, tightening = asyncio.run(_PassageTightener(judge).tighten_all(cases, progress))
    report = Conversion(
        layout=test_set.layout,
        cases=len(cases),
        traces=sum(entry.trace is not None for entry in test_set.entries),
        evidence=dict(Counter(item.form for case in cases for item in case.evidence).most_common()),
        ids_resolved=resolver.found,
        ids_not_found=list(resolver.not_found),
        tightening=tightening,
        notices=test_set.notices,
    )
    return [Entry(case, entry.trace) for case, entry in zip(cases, test_set.entries, strict=True)], report


class _ChunkIdResolver:
    """Adds the chunk's text to a label that is a chunk id. The id stays, for pipelines with only ids."""

    def __init__(self, corpus: list[Chunk]) -> None:
        self.found = 0
        self.not_found: dict[str, None] = {}
        self.chunks: dict[str | None, list[Chunk]] = {}
        for chunk in corpus:
            self.chunks.setdefault(chunk.id, []).append(chunk)

    def resolved(self, item: Evidence) -> Evidence:
        if item.any:
            return replace(item, any=tuple(map(self.resolved, item.any)))
        if item.form != "chunk":
            return item
        fitting = {
            chunk.text: chunk
            for chunk in self.chunks.get(item.chunk_id, ())
            if (chunk.text or "").strip() and (item.doc_id is None or chunk.doc_id in (None, item.doc_id))
        }
        if len(fitting) > 1:
            raise InputError(
                f"The corpus has {len(fitting)} chunks with the id '{item.chunk_id}'. "
                "Make its ids unique, or give each label a 'doc_id' as well."
            )
        if not fitting:
            self.not_found[item.chunk_id or ""] = None
            return item
        self.found += 1
        (chunk,) = fitting.values()
        return replace(item, passage=chunk.text, doc_id=item.doc_id or chunk.doc_id)


class _PassageTightener:
    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self.counts: Counter[str] = Counter()
        self.failure: str | None = None
        self.usage = Usage()

    async def tighten_all(self, cases: list[Case], progress: Advance) -> tuple[list[Case], Tightening]:
        done: dict[int, Case] = {}

        async def work(at: int) -> None:
            done[at] = await self._tighten(cases[at])
            progress(len(done), len(cases))

        async with aclosing(self._judge):
            await in_parallel(work, range(len(cases)), _CASES_AT_ONCE)
        counts = {name: self.counts[name] for name in ("cut", "no_reference", "no_support", "failed")}
        return [done[at] for at in sorted(done)], Tightening(**counts, failure=self.failure, usage=self.usage)

    async def _tighten(self, case: Case) -> Case:
        passages = [plain.passage for item in case.evidence for plain in item.alternatives if plain.passage]
        if not passages or not (case.reference or case.facts):
            self.counts["no_reference"] += len(passages)
            return case
        split = {passage: [sentence.text for sentence in split_sentences(passage)] for passage in passages}
        sentences = tuple(dict.fromkeys(text for texts in split.values() for text in texts))
        sample = Sample(case.question, "", sentences, case.reference, case.facts, case.history)
        assessment = await self._judge.assess("retrieval", sample)
        self.usage += assessment.usage or Usage()
        if assessment.status != "scored":
            self.counts["failed"] += len(passages)
            self.failure = assessment.reason
            return case
        supported = [claim for claim in assessment.claims if claim.verdict == "supported"]
        needed = {sentences[at] for claim in supported for at in claim.chunks}
        if needed and len(supported) < len(assessment.claims):
            # No sentence proves the rest of the reference, so those that bear on the question stay too.
            needed |= {sentences[at] for at, grade in enumerate(assessment.grades) if grade >= USEFUL_GRADE}
        quotes = {passage: [text for text in texts if text in needed] for passage, texts in split.items()}
        self.counts.update("cut" if quotes[passage] else "no_support" for passage in passages)
        items = (part for item in case.evidence for part in _cut(item, quotes))
        # Chunks that overlap hold the same sentence, and it is still one fact.
        unique = {(part.text, part.doc_id) if part.text else part: part for part in items}
        return replace(case, evidence=tuple(unique.values()))


def _cut(item: Evidence, quotes: Mapping[str, list[str]]) -> list[Evidence]:
    if item.any:  # an alternative is one item, so it becomes one quote from its first sentence to its last
        return [replace(item, any=tuple(_as_one(plain, quotes) for plain in item.alternatives))]
    return [replace(item, passage=None, text=text) for text in quotes.get(item.passage or "", ())] or [item]


def _as_one(item: Evidence, quotes: Mapping[str, list[str]]) -> Evidence:
    if not item.passage or not (texts := quotes[item.passage]):
        return item
    start, end = item.passage.index(texts[0]), item.passage.rindex(texts[-1]) + len(texts[-1])
    return replace(item, passage=None, text=item.passage[start:end])
