"""The Production page, and /metrics."""

import math
from collections.abc import Iterator
from typing import Annotated, NamedTuple

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ragstage.monitor import report as words
from ragstage.monitor.alerts import add_examples, filed_examples
from ragstage.monitor.overview import overview, past_day
from ragstage.monitor.prometheus import CONTENT_TYPE, exposition
from ragstage.monitor.records import DAY, HOUR, MonitorReport, PeriodLength, seconds_of
from ragstage.monitor.signals import SIGNALS
from ragstage.monitor.store.state import MonitorState
from ragstage.monitor.store.traces import WatchedTraces
from ragstage.pages.responses import action, database_of, editable_cases, json, page, query
from ragstage.records.base import Record
from ragstage.records.run import MetricSummary
from ragstage.reports.charts import HatchedRange, LineChart, LineSeries, Point, line_chart, time_ticks
from ragstage.reports.wording import count, when

_PERIODS = {"day": 60, "hour": 72}
_SECONDS = {"day": DAY, "hour": HOUR}
_DIGITS = 6
"""Or the axis of a constant signal would zoom in on rounding errors."""


class _MonitorQuery(Record, frozen=True):
    by: PeriodLength | None = None
    tag: str | None = None
    last: Annotated[int, msgspec.Meta(ge=1, le=2000)] | None = None


class _SignalChart(NamedTuple):
    signal: str
    summary: MetricSummary
    chart: LineChart


def _page(request: Request) -> Response:
    view, state = query(request, _MonitorQuery), request.app.state
    by = view.by or "day"
    report = overview(database_of(request), by, view.tag, view.last or _PERIODS[by])
    if view.by is None and 0 < len(report.periods) < 3:  # too few days to draw a line through
        report = overview(database_of(request), "hour", view.tag, view.last or _PERIODS["hour"])
    return page(
        request,
        "monitoring.html",
        report=report,
        panels=[
            _SignalChart(name, one, _chart(report, name))
            for name, one in report.metrics.items()
            if one.scored
        ],
        words=words,
        cases=state.cases,
        filed=filed_examples(report.alerts, state.cases) if state.cases else set(),
        problem=state.production.watch.problem,
        address=str(request.base_url),
    )


def _chart(report: MonitorReport, signal: str) -> LineChart:
    points, baseline = list(_points(report, signal)), report.references.get(signal)
    first, last = points[0].x, points[-1].x
    spans = [
        HatchedRange(max(began, first), min(ended, last), f"Alert {alert.id}: {words.headline(alert)}")
        for alert in report.alerts
        if alert.signal == signal and alert.tag in (None, report.tag)
        for began, ended in [(seconds_of(alert.began), seconds_of(alert.ended) if alert.ended else last)]
        if ended >= first
    ]
    highest = max((point.high or 0 for point in points), default=1)
    bounds = (0, 1 if highest > 0.4 else math.inf) if SIGNALS[signal].bounded else (-math.inf, math.inf)
    return line_chart(
        f"{signal} by {report.by}",
        [LineSeries(signal, points)],
        time_ticks(first, last, _SECONDS[report.by]),
        bounds=bounds,
        limit=round(baseline.mean, _DIGITS) if baseline else None,
        spans=spans,
    )


def _points(report: MonitorReport, signal: str) -> Iterator[Point]:
    step, expected = _SECONDS[report.by], None
    for period in report.periods:
        start, summary = seconds_of(period.start), period.metrics.get(signal)
        if expected is not None and start > expected:
            yield Point(expected, None)
        expected = start + step
        if summary is None or summary.mean is None:
            yield Point(start, None)
        else:
            label = f"{when(period.start)[: 10 if step == DAY else None]}, {count(summary.scored, 'trace')}"
            mean, low, high = (round(y or 0, _DIGITS) for y in (summary.mean, summary.low, summary.high))
            yield Point(start, mean, low, high, label)


def _add(request: Request, _: Record) -> Response:
    return json(add_examples(database_of(request), request.path_params["alert"], editable_cases(request)))


def _metrics(request: Request) -> Response:
    database = database_of(request)
    state, waiting = MonitorState(database), WatchedTraces(database).backlog("files", "receiver")
    text = exposition(past_day(database), state.alerts(), state.intake(), waiting, state.spent_today())
    return Response(text, media_type=CONTENT_TYPE)


routes = [
    Route("/monitor", _page),
    action("/monitor/alerts/{alert:int}/add", Record, _add),
    Route("/metrics", _metrics),
]
