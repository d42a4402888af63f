"""The Production page, and /metrics."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ragstage.monitor import report as words
from ragstage.monitor import trace_pages
from ragstage.monitor.alerts import add_examples, filed_examples
from ragstage.monitor.outages import last_trace, update_outages
from ragstage.monitor.overview import PERIODS_SHOWN, overview, past_day
from ragstage.monitor.prometheus import CONTENT_TYPE, exposition
from ragstage.monitor.records import DAY, FEEDBACK, HOUR, MonitorReport, seconds_of
from ragstage.monitor.signals import JUDGED, SIGNALS
from ragstage.monitor.store.browsing import MOST_SEARCHED
from ragstage.monitor.store.state import MonitorState
from ragstage.monitor.store.sums import HourlySums
from ragstage.monitor.store.traces import WatchedTraces
from ragstage.monitor.trace_pages import RangeQuery
from ragstage.pages.responses import action, database_of, editable_cases, json, page, query
from ragstage.records.base import Record
from ragstage.records.run import MetricSummary
from ragstage.reports.charts import ChartPoint, HatchedRange, LineChart, LineSeries, line_chart, time_ticks
from ragstage.reports.wording import count, when

_SECONDS = {"day": DAY, "hour": HOUR}
_RANGES = {"day": (2, 7, 14, 30, 90, 365), "hour": (6, 24, 48, 72, 168)}
_FEWEST_DAYS = 3
"""With fewer there is no line to draw, so the same traces are shown by the hour."""
_MOST_JUDGES = 4
"""A chart tells so many lines apart."""
_DIGITS = 6
"""Or the axis of a constant signal would zoom in on rounding errors."""


class _SignalChart(NamedTuple):
    signal: str
    summary: MetricSummary | None
    """None if the judge in use does not score it."""
    chart: LineChart


def _page(request: Request) -> Response:
    view, state, database = query(request, RangeQuery), request.app.state, database_of(request)
    update_outages(database)
    by = view.by or "day"
    last = view.last or PERIODS_SHOWN[by]
    report = overview(database, by, view.tag, last)
    if not (view.by or view.last) and 0 < len(report.periods) < _FEWEST_DAYS:
        last = 24 * len(report.periods)
        report = overview(database, "hour", view.tag, last)
    return page(
        request,
        "monitoring.html",
        report=report,
        last=last,
        ranges=sorted({last, *_RANGES[report.by]}),
        usual_range=PERIODS_SHOWN[report.by],
        tags=list(HourlySums(database).tags()),
        panels=[
            _SignalChart(name, report.metrics.get(name), _chart(report, name))
            for name in words.drawn_signals(report)
        ],
        words=words,
        cases=state.cases,
        filed=filed_examples(database, report.alerts, state.cases) if state.cases else set(),
        problem=state.production.watch.problem,
        address=str(request.base_url),
        retention=MonitorState(database).retention(),
        most_searched=MOST_SEARCHED,
    )


def _chart(report: MonitorReport, signal: str) -> LineChart:
    judges = report.judges[-_MOST_JUDGES:] if signal in JUDGED and len(report.judges) > 1 else []
    # The judge in use comes first, and so has the plain line.
    lines = [LineSeries(one.name, list(_points(report, signal, one.identity))) for one in judges[::-1]]
    lines = [line for line in lines if any(point.y is not None for point in line.points)]
    lines = lines or [LineSeries(signal, list(_points(report, signal, None)))]
    points, baseline = [point for line in lines for point in line.points], report.references.get(signal)
    first, last = points[0].x, points[-1].x
    spans = [
        HatchedRange(max(began, first), min(ended, last), f"Alert {alert.id}: {words.headline(alert)}")
        for alert in report.alerts
        if alert.signal == signal and alert.tag in (None, report.tag)
        for began, ended in [(seconds_of(alert.began), seconds_of(alert.ended) if alert.ended else last)]
        if ended >= first
    ]
    highest = max((point.high or 0 for point in points), default=1)
    is_share = SIGNALS[signal].bounded or (signal == FEEDBACK and highest <= 1)
    return line_chart(
        f"{signal} by {report.by}",
        lines,
        time_ticks(first, last, _SECONDS[report.by]),
        bounds=(0, 1 if highest > 0.4 else math.inf) if is_share else (-math.inf, math.inf),
        limit=round(baseline.mean, _DIGITS) if baseline else None,
        spans=spans,
    )


def _points(report: MonitorReport, signal: str, judge: str | None) -> Iterator[ChartPoint]:
    step, expected = _SECONDS[report.by], None
    for period in report.periods:
        metrics = (
            period.metrics if judge in (None, period.judge) else period.other_judges.get(judge or "", {})
        )
        start, summary = seconds_of(period.start), metrics.get(signal)
        if expected is not None and start > expected:
            yield ChartPoint(expected, None)
        expected = start + step
        if summary is None or summary.mean is None:
            yield ChartPoint(start, None)
        else:
            label = f"{when(period.start)[: 10 if step == DAY else None]}, {count(summary.scored, 'trace')}"
            mean, low, high = (round(y or 0, _DIGITS) for y in (summary.mean, summary.low, summary.high))
            yield ChartPoint(start, mean, low, high, label)


def _add(request: Request, _: Record) -> Response:
    return json(add_examples(database_of(request), request.path_params["alert"], editable_cases(request)))


def _metrics(request: Request) -> Response:
    database = database_of(request)
    update_outages(database)
    state, waiting = MonitorState(database), WatchedTraces(database).backlog("files", "receiver")
    text = exposition(
        past_day(database), state.alerts(), state.intake(), waiting, state.spent_today(), last_trace(database)
    )
    return Response(text, media_type=CONTENT_TYPE)


routes = [
    Route("/monitor", _page),
    *trace_pages.routes,
    action("/monitor/alerts/{alert:int}/add", Record, _add),
    Route("/metrics", _metrics),
]
