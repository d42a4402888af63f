"""`run --dry-run`: the calls, tokens and price of a run, found without calling a pipeline or a judge."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from ragstage.judges.protocol import Judge
from ragstage.metrics.corpus_index import CorpusIndex
from ragstage.metrics.judged import sample_for
from ragstage.metrics.lists import with_context
from ragstage.metrics.names import criterion_of
from ragstage.records.estimate import CostEstimate, CriterionCost
from ragstage.records.judgement import Sample, Usage
from ragstage.records.settings import DEFAULT_K, RunSettings
from ragstage.records.trace import Chunk, Entry, Trace
from ragstage.run.answers import as_read

_CHUNK_WORDS, _ANSWER_SENTENCES, _SENTENCE_WORDS = 150, 4, 20
_FAILING_ONE_IN = 4


class _Ask(NamedTuple):
    row: str
    criterion: str
    trace: Trace


def estimate(
    entries: Sequence[Entry],
    metrics: Sequence[str],
    settings: RunSettings,
    judge: Judge | None,
    corpus: CorpusIndex | None = None,
    progress: Callable[[int, int], None] | None = None,
    finding: Iterable[Sample] = (),
) -> CostEstimate:
    if judge is None or not judge.capabilities.costs_money:
        return CostEstimate(settings.judge.name, len(entries), tuple(metrics))
    info = judge.info
    live = bool(settings.pipeline or settings.url or settings.command)
    rows: dict[str, list[str]] = defaultdict(list)
    for metric in metrics:
        if criterion := criterion_of(metric):
            rows[f"gold.{criterion}" if metric.startswith("gold.") else criterion].append(metric)
    totals = dict.fromkeys(rows, Usage())
    seen: set[str] = set()
    for number, entry in enumerate(entries):
        if live:
            jobs = _live_jobs(entry, number, list(rows), settings)
        else:
            trace = with_context(entry.trace or Trace(), settings.k, corpus)
            jobs = (_Ask(row, row, trace) for row in rows if not row.startswith("gold."))
        for job in jobs:
            if isinstance(sample := sample_for(job.criterion, entry.case, job.trace, info), Sample):
                usage = judge.estimate(job.criterion, as_read(job.criterion, sample), None if live else seen)
                totals[job.row] = totals.get(job.row, Usage()) + usage
        if progress:
            progress(number + 1, len(entries))
    for sample in finding:  # the candidates for cases that have no evidence yet
        usage = judge.estimate("retrieval", sample, seen if corpus else None)
        totals["evidence"] = totals.get("evidence", Usage()) + usage
    total = sum(totals.values(), Usage())
    return CostEstimate(
        info.name,
        len(entries),
        tuple(metrics),
        total,
        {row: CriterionCost(tuple(rows.get(row, ())), usage) for row, usage in totals.items()},
        (*_assumptions(settings, live), *judge.estimate_assumptions) if rows else (),
        settings.judge.budget,
        60 * total.calls / settings.judge.rpm if settings.judge.rpm else None,
    )


def _live_jobs(entry: Entry, number: int, rows: list[str], settings: RunSettings) -> Iterator[_Ask]:
    chunk = Chunk("chunk " * _CHUNK_WORDS)
    answer = f"{'Words ' * (_SENTENCE_WORDS - 1)}here. " * _ANSWER_SENTENCES
    trace = Trace(context=(chunk,) * (settings.k or DEFAULT_K), answer=answer)
    evidence = entry.case.evidence
    for row in rows:
        if not row.startswith("gold."):
            # Asking the generator again leaves the context, and so its assessment, as it is.
            yield from [_Ask(row, row, trace)] * (1 if row == "retrieval" else settings.repeat)
        elif evidence:
            yield _Ask(row, row.removeprefix("gold."), Trace(context=(chunk,) * len(evidence), answer=answer))
    probed = settings.probes and number % _FAILING_ONE_IN == 0
    if probed and "correctness" in rows:
        yield _Ask("probes: control", "correctness", trace)
        if evidence:
            yield _Ask("probes: repair", "correctness", trace)


def _assumptions(settings: RunSettings, live: bool) -> Iterator[str]:
    if live:
        yield (
            f"The pipeline was not called. Each case is taken to get {settings.k or DEFAULT_K} chunks of "
            f"{_CHUNK_WORDS} words and an answer of {_ANSWER_SENTENCES} sentences, with nothing cached. The "
            "pipeline's own cost is not counted."
        )
        if settings.probes:
            yield f"One case in {_FAILING_ONE_IN} is taken to fail, and so to be probed."
