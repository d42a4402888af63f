"""The screen of `ragstage retrieval`."""

import shlex
from collections.abc import Iterator

from ragstage.records.run import Estimate, MetricSummary
from ragstage.reports.screen import Screen
from ragstage.reports.wording import count, interval, number, percent
from ragstage.trec.records import DEFAULT_METRICS, RetrievalScores, ScoredRun


def show_retrieval(scores: RetrievalScores, qrels: str, *, per_query: bool) -> None:
    screen, first = Screen(), scores.runs[0]
    screen.line(
        f"{count(len(first.cases), 'query', 'queries')} in {qrels}, "
        f"relevant from grade {first.relevance_level}",
        style="bold",
    )
    if lacking := first.counts.without_relevant:
        screen.line(
            f"With no relevant document, and counted all the same: {count(lacking, 'query', 'queries')}."
        )
    several = len(scores.runs) > 1
    for position, run in enumerate(scores.runs, 1):
        screen.heading(f"Run {position}: {run.name}" if several else run.name)
        for note in _notes(run):
            screen.line(note, indent=2)
        if per_query:
            screen.line()
            screen.table(
                ["query", *(f">{metric}" for metric in run.metrics)],
                ([case.id, *(number(case.value(metric)) for metric in run.metrics)] for case in run.cases),
            )
    screen.line()
    if several:
        screen.table(
            ["metric", ">run", ">mean", "95% interval", ">vs run 1", "95% interval", ""], _compared(scores)
        )
    else:
        screen.table(["metric", ">mean", "95% interval", ">scored", ">skipped", ">failed"], _means(first))
    command = ["ragstage", "retrieval", qrels, *(run.name for run in scores.runs)]
    options = [f"--relevance-level={first.relevance_level}"] * (first.relevance_level != 1)
    options += [
        word for metric in first.metrics if tuple(first.metrics) != DEFAULT_METRICS for word in ("-m", metric)
    ]
    if not several:
        advice, words = "add a second run, to see whether it differs.", ["OTHER_RUN", *options]
    elif not per_query:
        advice, words = "see which queries differ.", [*options, "--per-query"]
    else:
        advice, words = "keep every value for your own analysis.", [*options, "--json"]
    screen.next_step(advice, shlex.join([*command, *words]))


def _mean(summary: MetricSummary) -> list[str]:
    """Formats a mean and its interval. The mean has four decimals, as trec_eval prints it."""
    return [f"{summary.mean:.4f}", interval(summary.low, summary.high)]


def _means(run: ScoredRun) -> Iterator[list[str]]:
    for name, summary in run.metrics.items():
        yield [name, *_mean(summary), f"{summary.scored:,}", str(summary.skipped), str(summary.failed)]


def _notes(run: ScoredRun) -> Iterator[str]:
    counts = run.counts
    missing = f"{count(counts.missing, 'query', 'queries')} missing from the run"
    yield missing + (", scored 0." if counts.missing else ".")
    if counts.unjudged:
        yield f"{count(counts.unjudged, 'query', 'queries')} not in the qrels, ignored."
    if run.by_rank:
        yield "Read as ranks, not scores: lower is better."
    tied = f"{counts.tied:,} of {count(counts.documents, 'rank' if run.by_rank else 'score')} tied"
    share = percent(counts.tied / counts.documents)
    yield tied + (f" ({share}); the greater document id goes first." if counts.tied else ".")


def _compared(scores: RetrievalScores) -> Iterator[list[str]]:
    for metric in scores.metrics:
        for position, run in enumerate(scores.runs, 1):
            row = [metric * (position == 1), str(position), *_mean(run.metrics[metric])]
            yield row + (_change(run.differences[metric]) if run.differences else [])


def _change(change: Estimate) -> list[str]:
    verdict = "better" if change.low > 0 else "worse" if change.high < 0 else ""
    return [f"{round(change.mean, 4) + 0.0:+.4f}", interval(change.low, change.high, signed=True), verdict]
