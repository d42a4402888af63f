"""The pages of the history and of a comparison."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ragstage.compare.comparison import compare_runs
from ragstage.compare.history import HistoryLine, history
from ragstage.compare.records import Comparison
from ragstage.compare.report import comparison_next_step
from ragstage.compare.sections import changes_section
from ragstage.errors import InputError
from ragstage.metrics.names import criterion_of
from ragstage.pages.responses import Paging, database_of, library_of, page, query
from ragstage.pages.run_library import RunLibrary
from ragstage.records.base import Record
from ragstage.records.run import MetricSummary, Run
from ragstage.reports.charts import LineChart, LineSeries, Point, Tick, line_chart, thinned
from ragstage.store.browsing import run_before, run_names
from ragstage.store.runs import RunStore

_RUNS_A_PAGE = 50
_NO_MEAN = MetricSummary(None, None, None, 0, 0, 0)


class _HistoryQuery(Record, frozen=True):
    page: int = 1


class _CompareQuery(Record, frozen=True):
    before: str = ""
    after: str = "latest"


def _history(request: Request) -> Response:
    database = database_of(request)
    paging = Paging.of(query(request, _HistoryQuery).page, RunStore(database).count(), _RUNS_A_PAGE)
    lines = history(database, paging.size, paging.offset)
    # Runs with different k share the column of recall.
    columns = list(dict.fromkeys(name.partition("@")[0] for line in lines for name in line.metrics))
    columns.sort(key=lambda name: (name != "recall", name != "mrr", name))
    trends = {name: _trend(name, lines) for name in columns if len(lines) > 1}
    return page(
        request, "history.html", lines=lines, columns=columns, trends=trends, paging=paging, cell=_cell
    )


def _cell(line: HistoryLine, column: str) -> tuple[str, MetricSummary]:
    found = (pair for pair in line.metrics.items() if pair[0].partition("@")[0] == column)
    return next(found, (column, _NO_MEAN))


def _trend(column: str, lines: Sequence[HistoryLine]) -> LineChart:
    """Whole runs only. The line breaks where the two sides were not measured alike."""
    points: list[Point] = []
    last_name, changed = None, False
    for at, line in enumerate(lines):
        name, value = _cell(line, column)
        changed |= line.test_set_changed or column in line.redefined
        changed |= line.judge_changed and criterion_of(column) is not None
        if value.mean is not None and not (line.subset or line.incomplete):
            if changed or name != last_name:
                points.append(Point(at, None))
            label = " ".join(filter(None, (name, line.id, line.remark)))
            points.append(Point(at, value.mean, value.low, value.high, label, f"/runs/{line.id}"))
            last_name, changed = name, False
    one_day = lines[0].started[:10] == lines[-1].started[:10]
    ticks = [
        Tick(at, line.started[11:16] if one_day else line.started[5:10]) for at, line in enumerate(lines)
    ]
    return line_chart(f"{column} by run", [LineSeries("", points)], thinned(ticks, 3))


def _compare(request: Request) -> Response:
    database, library, pair = database_of(request), library_of(request), query(request, _CompareQuery)
    runs = run_names(database)
    if len(runs) < 2:
        return page(request, "compare.html", runs=runs)
    after = library.header(pair.after)
    before = library.header(pair.before or run_before(database, after.id) or runs[-2].id)
    picked: dict[str, Any] = {"runs": runs, "before": before, "after": after}
    try:
        comparison = library.cached(comparison_of, before, after)
    except InputError as error:
        return page(request, "compare.html", obstacle=str(error), **picked)
    advice = comparison_next_step(comparison)
    changes = changes_section(comparison, after, run_link=f"/runs/{after.id}")
    return page(request, "compare.html", obstacle=None, advice=advice, changes=changes, **picked)


def comparison_of(library: RunLibrary, before: Run, after: Run) -> Comparison:
    """Compares the digests of two runs, which take far less memory than their results."""
    old, new = library.digest(before), library.digest(after)
    return compare_runs(
        replace(library.header(before.id), cases=old.cases),
        replace(library.header(after.id), cases=new.cases),
        scores=(old.scores, new.scores),
    )


history_routes = [Route("/", _history)]
compare_routes = [Route("/compare", _compare)]
