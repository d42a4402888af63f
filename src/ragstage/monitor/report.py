"""Production on one screen: the signals, their means over time, the tags and the alerts."""

import time
from collections.abc import Sequence
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from ragstage.monitor.records import (
    DAY,
    JUDGE_FAILURES,
    SILENCE,
    Alert,
    Intake,
    MonitorReport,
    Period,
    TagSummary,
    seconds_of,
)
from ragstage.monitor.signals import JUDGED, SIGNALS
from ragstage.records.run import MetricSummary
from ragstage.reports.blocks import Section, Table
from ragstage.reports.screen import Screen
from ragstage.reports.terminal import print_sections
from ragstage.reports.wording import count, dollars, interval, number, snippet, when

if TYPE_CHECKING:
    from ragstage.testset import Addition

_MOST_TAGS, _MOST_ENDED, _MOST_EXAMPLES = 8, 3, 3
_ENDINGS = {
    "recovered": ", and was over by {}",
    "accepted": ", and was accepted as the new normal",
    "unmeasured": ", and may not be over: it is not measured since {}",
    "withdrawn": ", but scores that came later did not bear it out",
}


def headline(alert: Alert) -> str:
    if alert.signal == SILENCE:
        return f"silence, with no trace since {when(alert.began)}"
    if alert.signal == JUDGE_FAILURES:
        return f"the judge failed to score {alert.mean:.0%} of {count(alert.scored, 'trace')}"
    of = f" of tag '{snippet(alert.tag, 40)}'" if alert.tag else ""
    unit = " s" if alert.signal == "latency" else ""
    return (
        f"{alert.signal}{of} {'fell' if alert.mean < alert.reference else 'rose'} from "
        f"{number(alert.reference)}{unit} to {number(alert.mean)}{unit}"
    )


def duration_sentence(alert: Alert) -> str:
    # The first release did not note why an alert ended.
    ended = (
        _ENDINGS.get(alert.ending or "", ", and ended on {}").format(when(alert.ended)) if alert.ended else ""
    )
    if alert.signal == SILENCE:
        return f"It followed about {count(max(round(alert.reference), 1), 'trace')} a day{ended}."
    traces = f" ({count(alert.scored, 'trace')})" * alert.is_drift
    return f"It began about {when(alert.began)}{traces}{ended}."


def explanation(alert: Alert) -> str:
    """What to do about an outage no longer holds once it has ended."""
    return duration_sentence(alert) + f" {alert.why}" * (alert.is_drift or not alert.ended)


def status_word(alert: Alert) -> str:
    return "accepted" if alert.ending == "accepted" else alert.state


def describe(alert: Alert) -> str:
    status = f" {status_word(alert)}" * bool(alert.ended)
    return f"Alert {alert.id}{status}: {headline(alert)}. {explanation(alert)}"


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
        lines.append(
            f"Not judged: {count(report.unjudged, 'trace')}. --catch-up --judge JUDGE tries them again."
        )
    if report.dated_ahead:
        ahead = count(report.dated_ahead, "trace")
        lines.append(f"Left out, as dated over a day ahead: {ahead}. Check the clock of the sender.")
    if report.spent_today:
        lines.append(f"Spent on the judge today: {dollars(report.spent_today)}.")
    return lines


def drift_sentence(report: MonitorReport) -> str:
    """Says "No drift" only if every signal was tested up to now, by one judge."""
    open_alerts = sum(alert.ended is None for alert in report.alerts)
    found = count(open_alerts, "open alert")
    if not report.references:
        return f"{found}. " * bool(open_alerts) + (
            "No test for drift yet: it starts after a reference period of "
            f"{count(report.reference_days, 'day')} with 100 scored traces or more."
        )
    first = min(report.references.values(), key=lambda baseline: baseline.start)
    if not open_alerts:
        until = f" up to {when(report.last_trace)}" if report.last_trace else ""
        found = "No alert in what is tested" if unknowns(report) else f"No drift{until}"
    # A change before a later reference, such as a new judge's, is part of that reference.
    later = [name for name, baseline in report.references.items() if baseline.start >= first.end]
    since = min((report.references[name].start[:10] for name in later), default="")
    others = f" For {', '.join(later)}, it starts only on {since}." * bool(later)
    return f"{found}, against the reference from {first.start[:10]} to {when(first.end)}.{others}"


def unknowns(report: MonitorReport) -> list[str]:
    """Says what the test for drift cannot speak for."""
    lines = []
    if len(report.judges) > 1:
        earlier, judge = report.judges[-2:]
        lines.append(
            f"The judge changed on {when(judge.first)}, from {earlier.name} to {judge.name}. Their scores "
            "are not compared, and the means are the later judge's."
        )
    if new := [name for name in report.untested if report.references and name not in report.references]:
        lines.append(f"Not tested, for lack of a reference period: {', '.join(new)}.")
    if stopped := [name for name in report.untested if name in report.references]:
        lines.append(f"Not tested, as the latest traces have no value for them: {', '.join(stopped)}.")
    if gaps := [name for name, one in report.metrics.items() if name in JUDGED and _has_gaps(one)]:
        lines.append(f"Tested only in part, as many scores are missing: {', '.join(gaps)}.")
    if not report.tag_is_tested and report.references:
        lines.append("This tag is not tested on its own: only the busiest tags are.")
    if report.unscored_since:
        lines.append(f"Not tested: traces since {when(report.unscored_since)} wait to be scored.")
    is_silent = any(alert.signal == SILENCE and not alert.ended for alert in report.alerts)
    if report.last_trace and not is_silent and seconds_of(report.last_trace) < time.time() - 1.5 * DAY:
        lines.append(f"Nothing is known after the last trace, of {when(report.last_trace)}.")
    return lines


def _has_gaps(summary: MetricSummary) -> bool:
    """The traces that a judge fails on or skips may be the very ones that got worse."""
    return summary.scored > 0 and (summary.incomplete or summary.skipped > summary.scored)


def drawn_signals(report: MonitorReport) -> list[str]:
    """Names the signals that have a value in any period, by any judge."""
    parts = [part for one in report.periods for part in (one.metrics, *one.other_judges.values())]
    return [name for name in SIGNALS if any(name in part and part[name].scored for part in parts)]


def print_monitor(report: MonitorReport, *, read_files: bool) -> None:
    screen = Screen()
    if read_files:
        screen.line(intake_sentence(report.intake))
    if not report.periods:
        for note in ("No trace has been scored yet.", *notes(report)):
            screen.line(note)
        _print_alerts(screen, report.alerts)
        if report.waiting:
            screen.next_step("score the traces that wait:", "ragstage monitor --catch-up --judge JUDGE")
        elif read_files and report.intake.lines:
            screen.next_step("give a larger --sample, or see docs/production.md for what a trace needs.")
        else:
            screen.next_step(
                "name a log of traces, or send OTLP to 'ragstage serve':", "ragstage monitor traces.jsonl"
            )
        return
    print_sections(_signals_sections(report))
    screen.heading(drift_sentence(report))
    for line in unknowns(report):
        screen.line(line)
    _print_alerts(screen, report.alerts)
    if lines := notes(report):
        screen.line()
        for line in lines:
            screen.line(line)
    if outage := next((alert for alert in report.alerts if not (alert.is_drift or alert.ended)), None):
        screen.next_step(
            f"get traces and scores flowing again, as alert {outage.id} says, and then:", "ragstage monitor"
        )
    elif alert := next((alert for alert in report.alerts if alert.examples and not alert.ended), None):
        screen.next_step(
            "add the examples to your test set:", f"ragstage monitor --add {alert.id} --to cases.jsonl"
        )
    else:
        screen.next_step("see the charts, under Production:", "ragstage serve")


def _signals_sections(report: MonitorReport) -> list[Section]:
    names = drawn_signals(report)
    if len(names) == len(SIGNALS):  # they do not all fit in 80 columns, and this one follows faithfulness
        names.remove("hallucination_rate")
    headings = (">traces", *(f">{SIGNALS[name].heading}" for name in names))

    def means(label: str, of: Period | TagSummary) -> tuple[str, ...]:
        """At 80 columns there is no room for intervals."""
        return (label, f"{of.traces:,}", *(_short(of.metrics.get(name)) for name in names))

    def signal(name: str, one: MetricSummary) -> tuple[str, ...]:
        counts = (f"{n:,}" for n in (one.scored, one.skipped, one.failed))
        return (name, number(one.mean), interval(one.low, one.high), *counts)

    signals = [signal(name, one) for name, one in report.metrics.items()]
    label = "{:%m-%d}" if report.by == "day" else "{:%m-%d %Hh}"
    tags = [] if report.tag else [means(snippet(tag, 11), one) for tag, one in report.tags.items()]
    tagged = f" tagged '{snippet(report.tag, 30)}'" if report.tag else ""
    title = f"Production: {count(report.traces, 'trace')}{tagged} since {when(report.periods[0].start)}"
    columns = ("signal", ">mean", "95% interval", ">scored", ">skipped", ">failed")
    sections = [Section(title, [Table(columns, signals)])]
    judges = {one.identity: f", judged by {one.name}" for one in report.judges if len(report.judges) > 1}
    for judged, periods in groupby(report.periods, lambda one: judges.get(one.judge or "", "")):
        rows = [means(label.format(datetime.fromisoformat(one.start)), one) for one in periods]
        if len(report.periods) > 1:
            sections.append(Section(f"By {report.by}{judged}", [Table((report.by, *headings), rows)]))
    by_tag = Table(("tag", *headings), tags, shown=_MOST_TAGS, hint="--tag TAG, or --json")
    return [*sections, Section("By tag", [by_tag])]


def _short(summary: MetricSummary | None) -> str:
    if summary is None or summary.mean is None:
        return "-"
    return f"{summary.mean:.2f}" if abs(summary.mean) < 10 else f"{summary.mean:.3g}"


def _print_alerts(screen: Screen, alerts: Sequence[Alert]) -> None:
    ended = [alert for alert in alerts if alert.ended]
    shown: set[str] = set()
    for alert in [alert for alert in alerts if not alert.ended] + ended[:_MOST_ENDED]:
        screen.line()
        screen.line(f"Alert {alert.id}{f' ({status_word(alert)})' * bool(alert.ended)}: {headline(alert)}")
        screen.line(explanation(alert), indent=2)
        new = [example for example in alert.examples if example.id not in shown]
        for example in new[:_MOST_EXAMPLES]:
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
