"""The report of `ragstage retrieval`."""

import shlex
from collections.abc import Iterator, Sequence

from ragstage.records.run import Estimate, MetricSummary
from ragstage.reports.blocks import NextStep, Notes, Paragraph, Section, Table
from ragstage.reports.wording import count, interval, number, percent
from ragstage.trec.records import DEFAULT_METRICS, ScoredRun


def retrieval_sections(runs: Sequence[ScoredRun], qrels: str, *, per_query: bool = False) -> list[Section]:
    first, several = runs[0], len(runs) > 1
    title = f"{_queries(len(first.cases))} in {qrels}, relevant from grade {first.relevance_level}"
    lacking = first.counts.without_relevant
    counted = Paragraph(f"With no relevant document, and counted all the same: {_queries(lacking)}.")
    sections = [Section("", [Paragraph(title, "strong"), counted if lacking else None])]
    for position, run in enumerate(runs, 1):
        blocks = [Notes(list(_notes(run))), _by_query(run) if per_query else None]
        sections.append(Section(f"Run {position}: {run.name}" if several else run.name, blocks))
    return [*sections, Section("", [_compared(runs) if several else _means(first)])]


def next_step(runs: Sequence[ScoredRun], qrels: str, *, per_query: bool) -> Section:
    level, metrics = runs[0].relevance_level, tuple(runs[0].metrics)
    options = [f"--relevance-level={level}"] * (level != 1)
    options += [word for metric in metrics if metrics != DEFAULT_METRICS for word in ("-m", metric)]
    if len(runs) == 1:
        advice, words = "add a second run, to see whether it differs.", ["OTHER_RUN", *options]
    elif not per_query:
        advice, words = "see which queries differ.", [*options, "--per-query"]
    else:
        advice, words = "keep every value for your own analysis.", [*options, "--json"]
    command = ["ragstage", "retrieval", qrels, *(run.name for run in runs), *words]
    return Section("", [NextStep(advice, shlex.join(command))])


def _queries(how_many: int) -> str:
    return count(how_many, "query", "queries")


def _notes(run: ScoredRun) -> Iterator[str]:
    counts = run.counts
    yield f"{_queries(counts.missing)} missing from the run" + (", scored 0." if counts.missing else ".")
    if counts.unjudged:
        yield f"{_queries(counts.unjudged)} not in the qrels, ignored."
    if run.by_rank:
        yield "Read as ranks, not scores: lower is better."
    tied = f"{counts.tied:,} of {count(counts.documents, 'rank' if run.by_rank else 'score')} tied"
    share = percent(counts.tied / counts.documents)
    yield tied + (f" ({share}); the greater document id goes first." if counts.tied else ".")


def _by_query(run: ScoredRun) -> Table:
    rows = [[case.id, *(number(case.value(metric)) for metric in run.metrics)] for case in run.cases]
    return Table(["query", *(f">{metric}" for metric in run.metrics)], rows)


def _means(run: ScoredRun) -> Table:
    rows = [
        [name, *_mean(summary), f"{summary.scored:,}", str(summary.skipped), str(summary.failed)]
        for name, summary in run.metrics.items()
    ]
    return Table(["metric", ">mean", "95% interval", ">scored", ">skipped", ">failed"], rows)


def _compared(runs: Sequence[ScoredRun]) -> Table:
    rows = [
        [
            name * (position == 1),
            str(position),
            *_mean(run.metrics[name]),
            *_change(run.differences.get(name)),
        ]
        for name in runs[0].metrics
        for position, run in enumerate(runs, 1)
    ]
    return Table(["metric", ">run", ">mean", "95% interval", ">vs run 1", "95% interval", ""], rows)


def _mean(summary: MetricSummary) -> list[str]:
    """Formats a mean and its interval. The mean has four decimals, as trec_eval prints it."""
    return [f"{summary.mean:.4f}", interval(summary.low, summary.high)]


def _change(change: Estimate | None) -> list[str]:
    if change is None:
        return [""] * 3
    verdict = "better" if change.low > 0 else "worse" if change.high < 0 else ""
    return [f"{round(change.mean, 4) + 0.0:+.4f}", interval(change.low, change.high, signed=True), verdict]
