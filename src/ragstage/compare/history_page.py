"""The page that lists the runs, with their trends."""

from collections.abc import Sequence

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ragstage.compare.history import history
from ragstage.compare.pages import comparison_of
from ragstage.compare.report import with_verdict
from ragstage.compare.timeline import LOOK_BACK, Timeline, measured_alike
from ragstage.errors import InputError
from ragstage.metrics import metric_of
from ragstage.pages.responses import Paging, database_of, json, library_of, page, query, require_runs
from ragstage.pages.run_library import RunLibrary
from ragstage.records.base import Record
from ragstage.records.run import Run
from ragstage.reports.charts import ChartPoint, LineChart, LineSeries, Tick, line_chart, thinned
from ragstage.store.browsing import count_results
from ragstage.store.runs import RunStore

_RUNS_A_PAGE = 50
_RECALL = "recall@k"
"""The column that runs with different k share."""


class _HistoryQuery(Record, frozen=True):
    page: int = 1
    metric: str = ""
    """One more metric to show."""


def _history(request: Request) -> Response:
    database, wanted = database_of(request), query(request, _HistoryQuery)
    require_runs(request)
    store = RunStore(database)
    paging = Paging.of(wanted.page, store.count(), _RUNS_A_PAGE)
    lines = history(database, paging.size, paging.offset)
    headers = store.headers(paging.size + LOOK_BACK, paging.offset)
    timeline, runs = Timeline(headers), {run.id: run for run in headers}
    lines = [line for line in lines if line.id in runs]  # another process may have added a run just now
    names: dict[str, dict[str, str]] = {}
    for line in lines:
        shown = {_RECALL if name.startswith("recall@") else name: name for name in line.metrics}
        for column, name in (shown | {wanted.metric: wanted.metric}).items():
            if name in runs[line.id].metrics and runs[line.id].metrics[name].mean is not None:
                names.setdefault(column, {})[line.id] = name
    order = sorted(names, key=lambda name: (name != wanted.metric, name != _RECALL, name != "mrr", name))
    remarks = {line.id: line.remark for line in lines}
    trends = {column: _trend(column, names[column], timeline, remarks) for column in order if len(lines) > 1}
    baselines = {line.id: timeline.baseline(runs[line.id]) for line in lines}
    return page(
        request,
        "history.html",
        lines=lines,
        runs=runs,
        columns={column: names[column] for column in order},
        trends={column: chart for column, chart in trends.items() if chart},
        paging=paging,
        metric=wanted.metric,
        metrics=sorted({name for line in lines for name, one in runs[line.id].metrics.items() if one.scored}),
        baselines=baselines,
        suspects={
            name for name, before in baselines.items() if before and _may_have_fallen(before, runs[name])
        },
        going={
            line.id: count_results(database, line.id)
            for line in lines
            if store.with_live_status(runs[line.id]).in_progress
        },
    )


def _trend(
    column: str, names: dict[str, str], timeline: Timeline, remarks: dict[str, str]
) -> LineChart | None:
    """The line breaks where the two sides were not measured alike."""
    runs = timeline.trend(names)
    if not runs:
        return None
    started = {run.id: step[0].started for step in timeline.steps for run in step}
    points: list[ChartPoint] = []
    for at, (last, run) in enumerate(zip([runs[0], *runs], runs, strict=False)):
        if not measured_alike(last, run, names):
            points.append(ChartPoint(at, None))
        value = run.metrics[names[run.id]]
        label = " ".join(filter(None, (names[run.id], run.id, remarks[run.id])))
        points.append(ChartPoint(at, value.mean, value.low, value.high, label, f"/runs/{run.id}"))
    ticks = _ticks([started[run.id] for run in runs])
    bounds = metric_of(runs[-1], names[runs[-1].id]).bounds
    return line_chart(f"{column} by run", [LineSeries("", points)], ticks, bounds=bounds)


def _ticks(times: Sequence[str]) -> list[Tick]:
    one_day = times[0][:10] == times[-1][:10]
    return thinned([Tick(at, time[11:16] if one_day else time[5:10]) for at, time in enumerate(times)], 3)


def _may_have_fallen(before: Run, after: Run) -> bool:
    """Reads the means alone, so that the cases of most runs need not be compared."""
    if after.status != "finished":
        return False
    if (before.test_set, before.total) != (after.test_set, after.total):
        return True
    return any(
        ((now.mean or 0) - (then.mean or 0)) * metric.direction < 0 or now.scored != then.scored
        for name, now in after.metrics.items()
        if (then := before.metrics.get(name)) and (metric := metric_of(after, name)).repeatable
    )


def _falls(request: Request) -> Response:
    library = library_of(request)
    before, after = (library.header(request.query_params.get(name, "")) for name in ("before", "after"))
    return json(library.cached(_fallen_metrics, before, after, kept=4 * _RUNS_A_PAGE))


def _fallen_metrics(library: RunLibrary, before: Run, after: Run) -> list[str]:
    try:
        return with_verdict(comparison_of(library, before, after).metrics, "worse")
    except InputError:
        return []


routes = [Route("/", _history), Route("/falls", _falls)]
