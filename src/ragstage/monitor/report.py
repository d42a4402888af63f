"""Production on one screen: the signals, their course, the tags and the alerts."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ragstage.monitor.records import Alert, Intake, MonitorReport
from ragstage.monitor.signals import SIGNALS
from ragstage.records.run import MetricSummary
from ragstage.reports.screen import Screen
from ragstage.reports.wording import count, dollars, interval, number, snippet, when

if TYPE_CHECKING:
    from ragstage.testset import Addition

_MOST_TAGS, _MOST_ENDED, _MOST_EXAMPLES = 8, 3, 3


def headline(alert: Alert) -> str:
    of = f" of tag '{snippet(alert.tag, 40)}'" if alert.tag else ""
    unit = " s" if alert.signal == "latency" else ""
    return (
        f"{alert.signal}{of} {'fell' if alert.mean < alert.reference else 'rose'} from "
        f"{number(alert.reference)}{unit} to {number(alert.mean)}{unit}"
    )


def course(alert: Alert) -> str:
    ended = f", and was over by {when(alert.ended)}" if alert.ended else ""
    return f"It began about {when(alert.began)}{ended} ({count(alert.scored, 'trace')})."


def describe(alert: Alert) -> str:
    return f"Alert {alert.id}{' ended' * bool(alert.ended)}: {headline(alert)}. {course(alert)} {alert.why}"


def intake_sentence(intake: Intake) -> str:
    def part(total: int, bad: int, noun: str) -> list[str]:
        return [count(total, noun) + f" ({bad:,} bad)" * bool(bad)] * bool(total)

    read = part(intake.lines, intake.bad_lines, "line") + part(intake.spans, intake.bad_spans, "span")
    if not read:
        return "Nothing new was read."
    repeats = f", and {intake.repeats:,} read before" * bool(intake.repeats)
    return f"Read {' and '.join(read)}: {count(intake.sampled, 'new trace')} in the sample{repeats}."


def notes(report: MonitorReport) -> list[str]:
    unscored: dict[str, list[str]] = {}
    for name, summary in report.metrics.items():
        if summary.reason and (summary.failed or summary.skipped > summary.scored):
            unscored.setdefault(summary.reason.rstrip("."), []).append(name)
    lines = [f"Not scored, as {reason}: {', '.join(names)}." for reason, names in unscored.items()]
    if report.waiting:
        lines.append(f"Waiting to be scored: {count(report.waiting, 'trace')}.")
    if report.unjudged:
        lines.append(f"Not judged: {count(report.unjudged, 'trace')}. --catch-up tries them again.")
    if report.dated_ahead:
        ahead = count(report.dated_ahead, "trace")
        lines.append(f"Left out, as dated over a day ahead: {ahead}. Check the clock of the sender.")
    if report.spent_today:
        lines.append(f"Spent on the judge today: {dollars(report.spent_today)}.")
    return lines


def drift_sentence(report: MonitorReport) -> str:
    if not report.references:
        return (
            "No test for drift yet: it starts after a reference period of "
            f"{count(report.reference_days, 'day')} with 100 scored traces or more."
        )
    first = min(report.references.values(), key=lambda baseline: baseline.start)
    open_alerts = sum(alert.ended is None for alert in report.alerts)
    found = count(open_alerts, "open alert") if open_alerts else "No drift"
    return f"{found}, against the reference from {first.start[:10]} to {when(first.end)}."


def print_monitor(report: MonitorReport, *, read_files: bool) -> None:
    screen = Screen()
    if read_files:
        screen.line(intake_sentence(report.intake))
    if not report.periods:
        for note in ("No trace has been scored yet.", *notes(report)):
            screen.line(note)
        if read_files and report.intake.lines:
            screen.next_step("give a larger --sample, or see docs/production.md for what a trace needs.")
        else:
            screen.next_step(
                "name a log of traces, or send OTLP to 'ragstage serve':", "ragstage monitor traces.jsonl"
            )
        return
    _print_signals(screen, report)
    width = 10 if report.by == "day" else 13
    periods = [
        (p.start[5:width].replace("T", " ") + "h" * (width > 10), p.traces, p.metrics) for p in report.periods
    ]
    _print_means(screen, report, report.by, periods)
    if not report.tag:
        tags = [(snippet(tag, 11), one.traces, one.metrics) for tag, one in report.tags.items()]
        _print_means(screen, report, "tag", tags[:_MOST_TAGS])
        if len(tags) > _MOST_TAGS:
            screen.line(f"and {len(tags) - _MOST_TAGS} more: --tag TAG, or --json", indent=2, style="dim")
    screen.heading(drift_sentence(report))
    _print_alerts(screen, report.alerts)
    if lines := notes(report):
        screen.line()
        for line in lines:
            screen.line(line)
    if alert := next((alert for alert in report.alerts if alert.examples and not alert.ended), None):
        screen.next_step(
            "add the examples to your test set:", f"ragstage monitor --add {alert.id} --to cases.jsonl"
        )
    else:
        screen.next_step("see the charts, under Production:", "ragstage serve")


def _print_signals(screen: Screen, report: MonitorReport) -> None:
    of = f" tagged '{snippet(report.tag, 30)}'" if report.tag else ""
    screen.line(
        f"Production: {count(report.traces, 'trace')}{of} since {when(report.periods[0].start)}", style="bold"
    )
    screen.line()
    screen.table(
        ("signal", ">mean", "95% interval", ">scored", ">skipped", ">failed"),
        [
            (
                name,
                number(one.mean),
                interval(one.low, one.high),
                *(f"{n:,}" for n in (one.scored, one.skipped, one.failed)),
            )
            for name, one in report.metrics.items()
        ],
    )


def _print_means(
    screen: Screen,
    report: MonitorReport,
    kind: str,
    rows: Sequence[tuple[str, int, Mapping[str, MetricSummary]]],
) -> None:
    """Prints a line of means for each row. At 80 columns there is no room for intervals."""
    names = [name for name, summary in report.metrics.items() if summary.scored]
    if len(rows) > (kind != "tag"):
        screen.line()
        screen.table(
            (kind, ">traces", *(f">{SIGNALS[name].heading}" for name in names)),
            [
                (label, f"{traces:,}", *(_short(metrics.get(n)) for n in names))
                for label, traces, metrics in rows
            ],
        )


def _short(summary: MetricSummary | None) -> str:
    if summary is None or summary.mean is None:
        return "-"
    return f"{summary.mean:.2f}" if abs(summary.mean) < 10 else f"{summary.mean:.3g}"


def _print_alerts(screen: Screen, alerts: Sequence[Alert]) -> None:
    ended = [alert for alert in alerts if alert.ended]
    shown: set[str] = set()
    for alert in [alert for alert in alerts if not alert.ended] + ended[:_MOST_ENDED]:
        screen.line()
        screen.line(f"Alert {alert.id}{' (ended)' * bool(alert.ended)}: {headline(alert)}")
        screen.line(f"{course(alert)} {alert.why}", indent=2)
        for example in (
            () if alert.ended else [e for e in alert.examples if e.id not in shown][:_MOST_EXAMPLES]
        ):
            screen.line(f"{snippet(example.id, 32)}: {snippet(example.question, 42)}", indent=4, style="dim")
        shown.update(example.id for example in alert.examples)
    if len(ended) > _MOST_ENDED:
        screen.line(f"and {count(len(ended) - _MOST_ENDED, 'earlier alert')}: --json", indent=2, style="dim")


def print_additions(additions: Sequence["Addition"], to: Path) -> None:
    new, screen = sum(addition.change == "added" for addition in additions), Screen()
    known = f" It already asked {len(additions) - new} of the questions." * (new < len(additions))
    screen.line(f"Added {count(new, 'pinned case')} to {to}.{known}")
    screen.line(", ".join(addition.id for addition in additions), indent=2, style="dim")
    screen.next_step(
        "give each a reference or evidence, and find the stage that fails:", f"ragstage run {to}"
    )
