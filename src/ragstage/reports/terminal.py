"""A run on one screen: retrieval, then where the answers went, then what to do."""

from collections.abc import Mapping, Sequence

from ragstage.diagnosis.advice import next_step
from ragstage.records.run import Run, Slice
from ragstage.reports import summary
from ragstage.reports.blocks import Notes, Paragraph, Section, Table, for_medium, last_step
from ragstage.reports.screen import Screen
from ragstage.reports.wording import count, snippet
from ragstage.triage.records import Tally
from ragstage.triage.report import print_follow_up

_MOST_TAGS = 6


_STYLES = {"strong": "bold", "muted": "dim"}


def print_sections(sections: Sequence[Section], *, everything: bool = False) -> None:
    """Prints a report. With `everything`, tables show all of their rows."""
    screen, started = Screen(), False
    for section in for_medium(sections, "terminal"):
        title = section.title if section.terminal_title is None else section.terminal_title
        blocks = [block for block in section.blocks if isinstance(block, Paragraph | Table | Notes)]
        if started and (title or blocks):
            screen.line()
        if title:
            screen.line(title, style="bold")
        for at, block in enumerate(blocks):
            if isinstance(block, Paragraph):
                screen.line(block.text, style=_STYLES.get(block.style, ""))
                continue
            # The report's own title stands apart from what follows it.
            if at or (title and not started):
                screen.line()
            if isinstance(block, Table):
                _print_table(screen, block, everything)
            else:
                screen.line("\n".join(block.lines))
        started = True
    if step := last_step(sections, "terminal"):
        screen.next_step(step.text, step.command)


def _print_table(screen: Screen, table: Table, everything: bool) -> None:
    rows = table.texts(None if everything else table.shown)
    if table.title:
        screen.line(table.title, style="bold")
    if rows:
        screen.table(table.columns, rows)
    if hidden := len(table.rows) - len(rows):
        screen.line(f"and {hidden:,} more: {table.hint}", indent=2, style="dim")


def print_run(run: Run, taxonomy: Sequence[Tally] = (), *, everything: bool = False) -> None:
    screen = Screen()
    print_findings(screen, run, everything=everything)
    print_follow_up(screen, taxonomy)
    screen.next_step(*next_step(run))


def print_findings(screen: Screen, run: Run, *, everything: bool = False) -> None:
    screen.line(summary.title(run), style="bold")
    if run.note:
        screen.line(run.note)
    screen.line()
    names = list(run.metrics) if everything else summary.headline_metrics(run)
    screen.table(
        summary.METRIC_COLUMNS,
        [row for name in names for row in summary.metric_rows(name, run.metrics[name])],
    )
    if hidden := len(run.metrics) - len(names):
        screen.line(f"and {hidden} more: ragstage show {run.id} --all", indent=2, style="dim")

    screen.heading(summary.outcome_sentence(run))
    if status := summary.judge_status(run):
        screen.line(f"By the {status}.", style="dim")
    if run.stages:
        screen.table(summary.LOSS_COLUMNS, [loss.row for loss in summary.losses(run)])

    _print_slices(screen, run, "origin", run.origins if len(run.origins) > 1 else {}, None)
    _print_slices(screen, run, "tag", run.tags, None if everything else _MOST_TAGS)
    notes = summary.notes(run) + _costs(run, everything)
    if notes:
        screen.line()
    for note in notes:
        screen.line(note)


def _print_slices(screen: Screen, run: Run, kind: str, slices: Mapping[str, Slice], most: int | None) -> None:
    if not slices:
        return
    names = summary.key_metrics(run)
    worst_first = sorted(slices.items(), key=lambda item: item[1].passed / item[1].cases)[:most]
    screen.line()
    screen.table(
        (kind, ">cases", *names),
        [
            (
                snippet(name, 24),
                f"{part.cases:,}",
                *(summary.brief(part.metrics.get(metric)) for metric in names),
            )
            for name, part in worst_first
        ],
    )
    if hidden := len(slices) - len(worst_first):
        screen.line(f"and {count(hidden, f'better {kind}')}", indent=2, style="dim")


def _costs(run: Run, everything: bool) -> list[str]:
    lines = []
    if run.latency:
        steps = [f"{step} {_ms(took.median)}/{_ms(took.p95)}" for step, took in run.latency.items()]
        lines.append(f"Latency in ms (median/p95): {', '.join(steps)}.")
    if run.usage.calls or run.usage.cached:
        lines.append(f"Judge: {summary.usage_sentence(run.usage)}.")
        if everything:
            lines += [
                f"  {name}: {summary.usage_sentence(used)}" for name, used in run.usage_by_criterion.items()
            ]
    return lines


def _ms(seconds: float) -> str:
    return f"{seconds * 1000:.1f}" if seconds < 0.01 else f"{seconds * 1000:.0f}"
