"""`testset label`: gives evidence to the cases that have a reference and none."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ragstage.errors import IncompleteError, InputError
from ragstage.formats.cases import entry_to_row, read_test_set
from ragstage.formats.corpus import read_corpus
from ragstage.judges.protocol import Cache, Judge
from ragstage.judges.registry import open_judge
from ragstage.metrics.corpus_index import CorpusIndex
from ragstage.records.base import Record
from ragstage.records.case import Case, Finding
from ragstage.records.judgement import Usage
from ragstage.records.run import MOST_FAILED_SHARE
from ragstage.records.settings import JudgeSettings
from ragstage.records.trace import Entry
from ragstage.reports.progress import Advance
from ragstage.run.finding.finder import Finder
from ragstage.run.finding.kept import CorpusSearch
from ragstage.run.parallel import in_parallel
from ragstage.store.cache import ReplyCache
from ragstage.store.database import Database
from ragstage.testset.files import (
    EVIDENCE_NOTE,
    cases_in,
    check_test_set_output,
    lost_cases_error,
    write_test_set,
)


class Unlabelled(Record, frozen=True):
    id: str
    status: str
    """One of unsure, unsupported and failed."""
    reason: str


class Labelling(Record, frozen=True, omit_defaults=False):
    file: str
    cases: int
    labelled: int
    items: int
    had_evidence: int
    no_answer: int
    """Cases with no reference, or that no search is meant to answer."""
    unlabelled: list[Unlabelled]
    usage: Usage
    incomplete: str | None
    notices: list[str]


def label(
    source: Any,
    corpus: Any,
    out: Path,
    *,
    judge: JudgeSettings,
    columns: Mapping[str, str] | None = None,
    force: bool = False,
    progress: Advance = lambda done, total: None,
) -> Labelling:
    """Writes every case. Evidence that a case has already is kept as it is."""
    check_test_set_output(out, [source, corpus])
    test_set = read_test_set(source, columns=columns)
    cases = [entry.case for entry in test_set.entries]
    if not any(case.needs_evidence or case.evidence for case in cases):
        raise InputError(
            "No case has a 'reference' or 'facts' to find evidence for. If another column holds the right "
            "answers, name it: --map reference=COLUMN."
        )
    # A fingerprint leaves out what was found by machine, so only a person's work can be lost.
    if not force and {(c.id, c.fingerprint) for c in cases_in(out)} - {(c.id, c.fingerprint) for c in cases}:
        raise lost_cases_error(out)
    index = CorpusIndex(read_corpus(corpus, test_set.notices.append))
    wanting = [case for case in cases if case.needs_evidence]
    findings, usage = find_all(
        wanting, judge, lambda finder, cache: CorpusSearch(index, finder, cache).find, progress
    )
    by_id = {case.id: finding for case, finding in zip(wanting, findings, strict=True)}
    entries = [
        Entry(_labelled(entry.case, by_id.get(entry.case.id)), entry.trace) for entry in test_set.entries
    ]
    write_test_set(out, map(entry_to_row, entries), force=True)
    had_evidence = sum(bool(case.evidence) for case in cases)
    return Labelling(
        file=str(out),
        cases=len(cases),
        labelled=sum(bool(finding.evidence) for finding in findings),
        items=sum(len(finding.evidence) for finding in findings),
        had_evidence=had_evidence,
        no_answer=len(cases) - len(wanting) - had_evidence,
        unlabelled=[
            Unlabelled(key, one.status, one.reason) for key, one in by_id.items() if not one.evidence
        ],
        usage=usage,
        incomplete=failure_among(findings),
        notices=test_set.notices,
    )


def find_all(
    cases: Sequence[Case],
    settings: JudgeSettings,
    search_with: Callable[[Finder, Cache], Callable[[Case], Awaitable[Finding]]],
    progress: Advance,
) -> tuple[list[Finding], Usage]:
    """Opens the judge and searches for each case. Once the budget is spent, the remaining cases fail."""
    findings: dict[int, Finding] = {}

    async def search_all(judge: Judge | None, cache: Cache) -> Usage:
        search = search_with(finder := Finder(judge), cache)

        async def work(at: int) -> None:
            findings[at] = await search(cases[at])
            progress(len(findings), len(cases))

        try:
            await in_parallel(work, range(len(cases)), settings.concurrency)
        except IncompleteError as error:
            findings.update(dict.fromkeys(range(len(cases)) - findings.keys(), Finding("failed", str(error))))
        finally:
            if judge:
                await judge.aclose()
        return finder.usage

    with Database() as database:
        cache = ReplyCache(database)
        usage = asyncio.run(search_all(open_judge(settings, cache), cache))
    return [findings[at] for at in range(len(cases))], usage


def failure_among(findings: Sequence[Finding]) -> str | None:
    """Why the work is incomplete, if too many searches failed."""
    causes = Counter(finding.reason for finding in findings if finding.status == "failed")
    if causes.total() <= MOST_FAILED_SHARE * len(findings):
        return None
    ((cause, _),) = causes.most_common(1)
    return f"The search for evidence failed in {causes.total():,} of {len(findings):,} cases: {cause}"


def _labelled(case: Case, finding: Finding | None) -> Case:
    if finding is None:
        return case
    notes = {name: value for name, value in case.metadata.items() if name != EVIDENCE_NOTE}
    notes |= {EVIDENCE_NOTE: finding.reason} if finding.reason else {}
    return replace(case, evidence=finding.evidence, metadata=notes)
