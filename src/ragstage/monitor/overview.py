"""The signals by period and by tag, with the alerts: what the terminal, the page and /metrics all show."""

import time
from collections.abc import Mapping

from ragstage.errors import InputError, did_you_mean
from ragstage.monitor.alerts import MOST_TESTED_TAGS, baselines, with_examples
from ragstage.monitor.records import HOUR, MonitorReport, Period, PeriodLength, TagSummary, iso_time
from ragstage.monitor.signals import SIGNALS
from ragstage.monitor.store.state import MonitorState
from ragstage.monitor.store.sums import ALL, EVERY_TRACE, LAST_HOUR, HourlySums, Totals
from ragstage.monitor.store.traces import WatchedTraces
from ragstage.monitor.sums import interval_of_sums
from ragstage.records.run import MetricSummary
from ragstage.store.database import Database

_HOURS = {"hour": 1, "day": 24}
_MOST_ENDED_ALERTS = 50
_MOST_HOURS_AHEAD = 24
"""Local time that names no zone is up to 14 hours ahead of UTC. Anything later is from a wrong clock."""


def overview(
    database: Database, by: PeriodLength, tag: str | None = None, last: int | None = None
) -> MonitorReport:
    """Sums up the `last` periods that have traces, or all of them."""
    hourly, state, traces = HourlySums(database), MonitorState(database), WatchedTraces(database)
    known, reasons = hourly.tags(), state.reasons()
    if tag is not None and tag not in known:
        raise InputError(f"No trace has the tag '{tag}'.{did_you_mean(tag, known)}")
    horizon = int(time.time() // HOUR) + _MOST_HOURS_AHEAD
    end = horizon + 1 if hourly.newest_hour(horizon) else LAST_HOUR
    hours = (hourly.start_of_last(tag or ALL, last, _HOURS[by], end) if last else 0), end

    def over_all(of_tag: str) -> TagSummary:
        return _summary(hourly.totals(of_tag, hours).get(hours[0], {}), reasons)

    periods = hourly.totals(tag or ALL, hours, _HOURS[by])
    summaries = {start: _summary(totals, {}) for start, totals in periods.items()}
    whole = over_all(tag or ALL)
    alerts = [alert for alert in state.alerts() if tag is None or alert.tag in (tag, None)]
    alerts.sort(key=lambda alert: (alert.ended is None, alert.began), reverse=True)
    shown = alerts[: sum(alert.ended is None for alert in alerts) + _MOST_ENDED_ALERTS]
    return MonitorReport(
        by=by,
        tag=tag,
        traces=whole.traces,
        metrics=whole.metrics,
        periods=[Period(iso_time(start * HOUR), one.traces, one.metrics) for start, one in summaries.items()],
        tags={name: over_all(name) for name in hourly.tags(hours)},
        references=baselines(database, tag),
        reference_days=state.reference().days,
        alerts=[with_examples(database, alert) for alert in shown],
        intake=state.intake(),
        waiting=traces.backlog("files", "receiver"),
        unjudged=traces.unjudged(),
        dated_ahead=_summary(hourly.totals(tag or ALL, (end, LAST_HOUR)).get(end, {}), {}).traces,
        spent_today=state.spent_today(),
    )


def past_day(database: Database) -> dict[str, TagSummary]:
    """Sums up this hour and the 24 before it, by tag. The tag "" stands for all traces."""
    hourly, now = HourlySums(database), int(time.time() // HOUR)
    hours = now - 24, now + 1
    tags = (ALL, *list(hourly.tags(hours))[:MOST_TESTED_TAGS])
    return {tag: _summary(hourly.totals(tag, hours).get(hours[0], {}), {}) for tag in tags}


def _summary(totals: Mapping[str, Totals], reasons: Mapping[str, str]) -> TagSummary:
    metrics = {name: _metric(name, totals[name], reasons.get(name)) for name in SIGNALS if name in totals}
    return TagSummary(totals.get(EVERY_TRACE, Totals()).scored, metrics)


def _metric(name: str, totals: Totals, reason: str | None) -> MetricSummary:
    counts = totals.scored, totals.skipped, totals.failed
    reason = reason if totals.skipped or totals.failed else None
    if not totals.scored:
        return MetricSummary(None, None, None, *counts, reason)
    found = interval_of_sums(totals.scored, totals.total, totals.squares, SIGNALS[name].metric.bounds)
    return MetricSummary(found.mean, found.low, found.high, *counts, reason)
