"""The signals by period and by tag, with the alerts: what the terminal, the page and /metrics all show."""

import time
from collections.abc import Container, Mapping, Sequence

from ragstage.errors import InputError, did_you_mean
from ragstage.monitor.alerts import MOST_TESTED_TAGS, baselines, is_tested, with_examples
from ragstage.monitor.feedback import UNREADABLE
from ragstage.monitor.outages import last_trace
from ragstage.monitor.records import (
    FEEDBACK,
    HOUR,
    JudgePeriod,
    MonitorReport,
    Period,
    PeriodLength,
    TagSummary,
    iso_time,
)
from ragstage.monitor.signals import SIGNALS
from ragstage.monitor.store.state import MonitorState
from ragstage.monitor.store.sums import ALL, EVERY_TRACE, LAST_HOUR, ByJudge, HourlySums, Totals
from ragstage.monitor.store.traces import WatchedTraces
from ragstage.monitor.sums import interval_of_sums
from ragstage.records.run import MetricSummary
from ragstage.store.database import Database

PERIODS_SHOWN = {"day": 14, "hour": 24}
"""By default, in the terminal and on the page."""

_RECENT_HOURS = 24
"""Of those that have traces."""
_HOURS = {"hour": 1, "day": 24}
_MOST_ENDED_ALERTS = 50
_MOST_HOURS_AHEAD = 24
"""Local time that names no zone is up to 14 hours ahead of UTC. Anything later is from a wrong clock."""


def shown_hours(database: Database, by: PeriodLength, tag: str | None, last: int | None) -> tuple[int, int]:
    """Returns the range of the `last` periods that have traces, or of all of them."""
    hourly, horizon = HourlySums(database), int(time.time() // HOUR) + _MOST_HOURS_AHEAD
    end = horizon + 1 if hourly.newest_hour(horizon) else LAST_HOUR
    return (hourly.start_of_last(tag or ALL, last, _HOURS[by], end) if last else 0), end


def overview(
    database: Database, by: PeriodLength, tag: str | None = None, last: int | None = None
) -> MonitorReport:
    """Sums up the `last` periods that have traces, or all of them."""
    hourly, state, traces = HourlySums(database), MonitorState(database), WatchedTraces(database)
    known, reasons = hourly.tags(), state.reasons() | {FEEDBACK: UNREADABLE}
    if tag is not None and tag not in known:
        raise InputError(f"No trace has the tag '{tag}'.{did_you_mean(tag, known)}")
    hours = shown_hours(database, by, tag, last)
    judges = hourly.judges(hours, tag or ALL)
    order = [judge.identity for judge in judges]

    def over_all(of_tag: str, within: tuple[int, int] = hours) -> TagSummary:
        return _summary(_with_judge(hourly.totals(of_tag, within).get(within[0], {}), order[-1:]), reasons)

    periods = hourly.totals(tag or ALL, hours, _HOURS[by])
    whole, references = over_all(tag or ALL), baselines(database, tag, order[-1] if order else None)
    alerts = [alert for alert in state.alerts() if tag is None or alert.tag in (tag, None)]
    alerts.sort(
        key=lambda alert: (alert.ended is None, not alert.is_drift and not alert.ended, alert.began),
        reverse=True,
    )
    shown = alerts[: sum(alert.ended is None for alert in alerts) + _MOST_ENDED_ALERTS]
    newest = (hourly.start_of_last(tag, 1, 1, hours[1]) * HOUR or None) if tag else last_trace(database)
    return MonitorReport(
        by=by,
        tag=tag,
        traces=whole.traces,
        metrics=whole.metrics,
        periods=[_period(start, totals, order) for start, totals in periods.items()],
        tags={name: over_all(name) for name in hourly.tags(hours)},
        references=references,
        reference_days=state.reference().days,
        alerts=[with_examples(database, alert) for alert in shown],
        intake=state.intake(),
        waiting=traces.backlog("files", "receiver"),
        unjudged=traces.unjudged(),
        dated_ahead=over_all(tag or ALL, (hours[1], LAST_HOUR)).traces,
        spent_today=state.spent_today(),
        judges=[
            JudgePeriod(
                one.identity,
                state.judge_name(one.identity),
                iso_time(one.first * HOUR),
                iso_time(one.last * HOUR),
            )
            for one in judges
        ],
        untested=_untested(hourly, tag or ALL, hours[1], references),
        last_trace=None if newest is None else iso_time(newest),
        tag_is_tested=is_tested(database, tag),
        unscored_since=_unscored_since(traces),
    )


def _unscored_since(traces: WatchedTraces) -> str | None:
    waiting = (traces.oldest_waiting(source) for source in ("files", "receiver"))
    oldest = min((one.time for one in waiting if one), default=time.time())
    return iso_time(oldest) if oldest < time.time() - HOUR else None


def _untested(hourly: HourlySums, tag: str, end: int, references: Container[str]) -> list[str]:
    """Names the signals of the past month that lack a reference, or whose values have stopped."""
    last_day = hourly.start_of_last(tag, _RECENT_HOURS, 1, end)
    recent = hourly.totals(tag, (last_day, end)).get(last_day, {})
    month = hourly.totals(tag, (last_day - 30 * 24, end)).get(last_day - 30 * 24, {})
    had = {name for totals in month.values() for name, one in totals.items() if one.scored or one.failed}
    has = {name for totals in recent.values() for name, one in totals.items() if one.scored}
    return [name for name in SIGNALS if name in had and not (name in has and name in references)]


def past_day(database: Database) -> dict[str, TagSummary]:
    """Sums up this hour and the 24 before it, by tag. The tag "" stands for all traces."""
    hourly, now = HourlySums(database), int(time.time() // HOUR)
    hours = now - 24, now + 1
    tags, judge = (ALL, *list(hourly.tags(hours))[:MOST_TESTED_TAGS]), hourly.judges(hours)[-1:]
    totals = {tag: hourly.totals(tag, hours).get(hours[0], {}) for tag in tags}
    return {tag: _summary(_with_judge(totals[tag], [one.identity for one in judge]), {}) for tag in tags}


def _period(start: int, totals: ByJudge, order: Sequence[str]) -> Period:
    judges = [judge for judge in order if judge in totals]
    summary = _summary(_with_judge(totals, judges[-1:]), {})
    others = {judge: _summary(totals[judge], {}).metrics for judge in judges[:-1]}
    return Period(
        iso_time(start * HOUR), summary.traces, summary.metrics, judges[-1] if judges else None, others
    )


def _with_judge(totals: ByJudge, judge: Sequence[str]) -> dict[str, Totals]:
    """Returns the signals that need no judge, and those of the one judge, if there is one."""
    return {name: one for identity in ("", *judge) for name, one in totals.get(identity, {}).items()}


def _summary(totals: Mapping[str, Totals], reasons: Mapping[str, str]) -> TagSummary:
    metrics = {name: _metric(name, totals[name], reasons) for name in SIGNALS if name in totals}
    return TagSummary(totals.get(EVERY_TRACE, Totals()).scored, metrics)


def _metric(name: str, totals: Totals, reasons: Mapping[str, str]) -> MetricSummary:
    counts = totals.scored, totals.skipped, totals.failed
    reason = reasons.get(name) if totals.skipped or totals.failed else None
    reason = reasons.get(f"failed.{name}", reason) if totals.failed else reason
    if not totals.scored:
        return MetricSummary(None, None, None, *counts, reason)
    sums = totals.scored, totals.total, totals.squares
    found = interval_of_sums(*sums, SIGNALS[name].bounds_given(*sums))
    return MetricSummary(found.mean, found.low, found.high, *counts, reason)
