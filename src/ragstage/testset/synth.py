"""`testset synth`: writes a test set from a corpus."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from msgspec.structs import replace

from ragstage.errors import IncompleteError, InputError, did_you_mean
from ragstage.formats.cases import case_to_row
from ragstage.formats.corpus import read_corpus
from ragstage.judges.llm.client import Client
from ragstage.judges.registry import capabilities_of
from ragstage.metrics.passage_search import Passage, PassageSearch, passages_of, shared_share
from ragstage.records.base import Record
from ragstage.records.case import Case
from ragstage.records.judgement import Usage
from ragstage.records.run import MOST_FAILED_SHARE
from ragstage.records.settings import JudgeSettings
from ragstage.reports.progress import Advance
from ragstage.store.cache import ReplyCache
from ragstage.store.database import Database
from ragstage.testset.by_model import SHARES, SetBuilder
from ragstage.testset.by_rule import queries_by_rule
from ragstage.testset.files import cases_in, check_test_set_output, lost_cases_error, write_test_set
from ragstage.testset.writer import CaseWriter


class Synthesis(Record, frozen=True, omit_defaults=False):
    file: str
    asked: int
    passages: int
    notices: list[str]
    model: str | None = None
    """None for a set that was made by rule."""
    cases: int = 0
    sources: int = 0
    """How many documents, or chunks that name no document, the cases come from."""
    kinds: dict[str, int] = {}
    dropped: dict[str, int] = {}
    overlap: float | None = None
    """The mean share of a question's keywords that are in its evidence. Higher means easier."""
    usage: Usage = Usage()
    failed: dict[str, int] = {}
    """Requests that got no usable reply, by cause."""
    incomplete: str | None = None
    """Why the work did not finish."""


def synthesize(
    corpus: Any,
    out: Path,
    *,
    size: int,
    judge: JudgeSettings,
    seed: int = 0,
    kinds: Sequence[str] = (),
    force: bool = False,
    progress: Advance = lambda done, total: None,
) -> Synthesis:
    """Writes the set to `out`, by rule unless the judge is an LLM. The LLM's replies are cached."""
    by_rule = _check_request(judge, kinds)
    check_test_set_output(out, [corpus])
    if not force and not _is_synthetic(out):
        raise lost_cases_error(out)  # before anything is paid for
    notices: list[str] = []
    passages = passages_of(read_corpus(corpus, notices.append))
    report = Synthesis(str(out), size, len(passages), notices)
    if by_rule:
        dropped = Counter[str]()
        cases = queries_by_rule(passages, size, seed, dropped)
        if not cases:
            raise InputError(f"{corpus}: has no sentence of three words or more to make a query from.")
        report = replace(report, dropped=dict(dropped))
    else:
        chosen = [kind for kind in SHARES if kind in kinds or not kinds]
        with Database() as database:
            client = Client(judge, ReplyCache(database))
            report = replace(report, model=judge.name)
            cases, report = asyncio.run(_by_model(client, passages, report, seed, chosen, progress))
    if cases:
        write_test_set(out, map(case_to_row, cases), force=force)
    overlaps = [shared_share(case.question, _quoted(case)) for case in cases if case.evidence]
    return replace(
        report,
        cases=len(cases),
        sources=len({case.group for case in cases}),
        kinds=dict(Counter(case.tags[0] for case in cases).most_common()),
        overlap=fmean(overlaps) if overlaps else None,
    )


def _check_request(judge: JudgeSettings, kinds: Sequence[str]) -> bool:
    """Validates the options, and returns whether the set is to be made by rule."""
    for kind in kinds:
        if kind not in SHARES:
            advice = f"{did_you_mean(kind, SHARES)} Give: {', '.join(SHARES)}."
            raise InputError(f"There is no kind '{kind}'.{advice}")
    capabilities = capabilities_of(judge.name)
    if capabilities.protocol:
        return False
    if kinds or capabilities.may_use_llm:
        raise InputError(
            "Only an LLM can write questions: give --judge openai:MODEL or anthropic:MODEL. "
            "Without --judge and --kind, keyword queries are made by rule."
        )
    return True


def _is_synthetic(path: Path) -> bool:
    try:
        return all(case.origin == "synthetic" for case in cases_in(path))
    except InputError:
        return False


def _quoted(case: Case) -> str:
    return " ".join(plain.text or "" for item in case.evidence for plain in item.alternatives)


async def _by_model(
    client: Client, passages: list[Passage], report: Synthesis, seed: int, kinds: list[str], progress: Advance
) -> tuple[list[Case], Synthesis]:
    writer = CaseWriter(client, PassageSearch(passages))
    builder = SetBuilder(writer, passages, seed, progress)
    incomplete = None
    try:
        await builder.fill(report.asked, kinds)
    except IncompleteError as error:
        incomplete = str(error)
    finally:
        await client.aclose()
    failed = writer.failures.total()
    if incomplete is None and len(builder.cases) < report.asked:
        if failed > MOST_FAILED_SHARE * (failed + writer.answered):
            incomplete = f"{failed:,} of {failed + writer.answered:,} requests got no usable reply."
        elif not builder.cases:
            incomplete = "No question passed the checks."
    return builder.cases, replace(
        report,
        dropped=dict(builder.dropped.most_common()),
        usage=writer.usage,
        failed=dict(writer.failures.most_common()),
        incomplete=incomplete,
    )
