"""Gives a run's cases the evidence that they lack, before the first of them is examined."""

from collections.abc import Callable, Iterator
from functools import partial

from msgspec.structs import replace

from ragstage.judges.protocol import Cache
from ragstage.pipelines.protocol import StepError
from ragstage.pipelines.session import Journal
from ragstage.records.case import Case, Finding
from ragstage.records.judgement import Sample
from ragstage.records.run import CaseResult
from ragstage.records.trace import Chunk, Entry
from ragstage.run.finding.cuts import RetrievedText
from ragstage.run.finding.finder import Finder
from ragstage.run.finding.kept import CorpusSearch, KeptFindings, without_documents
from ragstage.run.finding.library import Library
from ragstage.run.finding.results import MAY_BE_PART
from ragstage.run.finding.retrieving import deep_retrievals
from ragstage.run.parallel import in_parallel
from ragstage.run.plan import Plan
from ragstage.text.wording import snippet

_WORTH_A_NOTICE = 50
_RETRIEVAL = "retrieval"
_MADE_UP_PASSAGE = "words " * 60


class RunFinder:
    """It works in the command's own process, so Dask workers get cases that have their evidence."""

    def __init__(
        self, plan: Plan, cache: Cache, journal_for: Callable[[str], Journal | None] = lambda case_id: None
    ) -> None:
        self._journal_for = journal_for
        self.finder = Finder(plan.judge)
        self._plan, self._kept = plan, KeptFindings(cache)
        self._corpus = plan.corpus and CorpusSearch(plan.corpus, self.finder, cache)

    async def labelled(self) -> list[Entry]:
        plan, entries, done = self._plan, list(self._plan.entries), 0

        async def label(at: int) -> None:
            nonlocal done
            case = entries[at].case
            finding = await (self._corpus.find(case) if self._corpus else self._from_retrieval(case))
            if finding.status == "found":
                case = replace(case, evidence=without_documents(finding.evidence))
                finding = replace(finding, evidence=())
            case = replace(case, finding=finding)
            entries[at], done = replace(entries[at], case=case), done + 1
            plan.job.progress(done, len(plan.unlabelled))

        if len(plan.unlabelled) >= _WORTH_A_NOTICE:
            plan.job.notify(f"Looking for the evidence of {len(plan.unlabelled):,} cases first.")
        await in_parallel(label, plan.unlabelled, plan.job.settings.cases_at_once)
        return entries

    def note(self, result: CaseResult) -> None:
        """Evidence that no longer comes back may have been reworded, so the next run looks again."""
        case = result.case
        is_lost = any(ranks.stage and not (ranks.retrieved or ranks.deeper) for ranks in result.trails)
        if is_lost and case and case.finding and not self._corpus and (finding := self._kept.latest(case)):
            self._kept.put(case, finding)

    def likely_samples(self) -> Iterator[Sample]:
        """What the judge may be asked, for a dry run. No step is called."""
        for case in (self._plan.entries[at].case for at in self._plan.unlabelled):
            if self._corpus and not self._corpus.known(case):
                yield from self.finder.likely_samples(case, self._corpus.library)
            elif not self._corpus and not self._kept.get(case, _RETRIEVAL):
                stating = Chunk(" ".join([*(case.facts or case.reference), _MADE_UP_PASSAGE]))
                yield from self.finder.likely_samples(case, Library([stating]))

    async def _from_retrieval(self, case: Case) -> Finding:
        kept = self._kept.get(case, _RETRIEVAL)
        return kept or await self._kept.renew(case, _RETRIEVAL, partial(self._retrieve_and_find, case))

    async def _retrieve_and_find(self, case: Case) -> Finding:
        assert self._plan.driver
        earlier, chunks, depth = self._kept.latest(case), list[Chunk](), 0
        timeout = self._plan.job.settings.timeout
        try:
            async for more in deep_retrievals(self._plan.driver, case, self._journal_for(case.id), timeout):
                depth = max(depth, len({(chunk.id, chunk.text) for chunk in more}))
                retrieved = RetrievedText(chunks := [*chunks, *more])
                if earlier and earlier.evidence and all(map(retrieved.library.holds, earlier.evidence)):
                    return earlier
                if (finding := await self._find_whole(case, retrieved)).status == "found":
                    break
        except StepError as error:
            return Finding("failed", f"no deep retrieval could be made ({error})", source="retrieval")
        return replace(finding, source="retrieval", depth=depth)

    async def _find_whole(self, case: Case, retrieved: RetrievedText) -> Finding:
        """A part of a sentence is no label. The finding is then unsure, and its `evidence` is that part."""
        finding = await self.finder.find(case, retrieved.library)
        part = next(filter(retrieved.is_cut, finding.evidence), None)
        if not retrieved.shows_neighbours:
            return replace(finding, reason=MAY_BE_PART) if part else finding
        if part:
            what = "the sentence that supports the reference is cut at a chunk's edge"
        elif finding.status in ("unsure", "unsupported") and (part := retrieved.part_about(case.question)):
            what = "the sentence nearest to the question is cut at a chunk's edge, and may go on to answer it"
        else:
            return finding
        words = snippet(part.alternatives[0].text or "", 120)
        return Finding("unsure", f'{what}; only this part was seen: "{words}"', without_documents([part]))
