"""The history, a run and its cases, and comparisons."""

from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import Meta, to_builtins
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ragstage.compare.history import HistoryLine, history
from ragstage.compare.html import changes
from ragstage.compare.report import comparison_next_step
from ragstage.errors import InputError
from ragstage.pages.responses import Paging, database_of, download, json, library_of, page, query
from ragstage.records.base import Record
from ragstage.records.run import CaseResult, MetricSummary, Run
from ragstage.reports.html import render_report, with_shown_details
from ragstage.reports.html.case_view import case_details, case_row
from ragstage.reports.html.charts import LineChart, Point, Series, Tick, line_chart, thinned
from ragstage.reports.html.chunk_lists import Texts
from ragstage.reports.html.overview import histograms, overview
from ragstage.run.loading import load_run
from ragstage.store.browsing import run_before, run_names
from ragstage.store.runs import RunStore
from ragstage.triage.report import fates_sentence
from ragstage.triage.review import analyse

_RUNS_A_PAGE = 50
_MOST_CHUNKS = 200
_NO_MEAN = MetricSummary(None, None, None, 0, 0, 0)


class _Page(Record, frozen=True):
    page: int = 1


class _Filter(Record, frozen=True):
    id: str = ""
    stage: str = ""
    tag: str = ""
    text: str = ""
    offset: Annotated[int, Meta(ge=0)] = 0
    limit: Annotated[int, Meta(ge=1, le=200)] = 25


class _Pair(Record, frozen=True):
    before: str = ""
    after: str = "latest"


def case_data(run: Run, result: CaseResult) -> dict[str, object]:
    """The arguments of `caseView` in case.js."""
    texts = Texts()
    view = to_builtins(case_row(result)) | to_builtins(case_details(run, result, texts, _MOST_CHUNKS))
    return {"view": view, "texts": list(texts)}


def _history(request: Request) -> Response:
    database = database_of(request)
    paging = Paging.of(query(request, _Page).page, RunStore(database).count(), _RUNS_A_PAGE)
    lines = history(database, paging.size, paging.offset)
    # Runs with different k share the column of recall.
    columns = list(dict.fromkeys(name.partition("@")[0] for line in lines for name in line.metrics))
    columns.sort(key=lambda name: (name != "recall", name != "mrr", name))
    trends = {name: _trend(name, lines) for name in columns if len(lines) > 1}
    return page(
        "history.html", "Runs", lines=lines, columns=columns, trends=trends, paging=paging, cell=_cell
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
        changed |= line.test_set_changed or (line.judge_changed and column not in ("recall", "mrr"))
        if value.mean is not None and not (line.subset or line.incomplete):
            if changed or name != last_name:
                points.append(Point(at, None))
            label = " ".join(filter(None, (name, line.id, line.note)))
            points.append(Point(at, value.mean, value.low, value.high, label, f"/runs/{line.id}"))
            last_name, changed = name, False
    one_day = lines[0].started[:10] == lines[-1].started[:10]
    ticks = [
        Tick(at, line.started[11:16] if one_day else line.started[5:10]) for at, line in enumerate(lines)
    ]
    return line_chart(f"{column} by run", [Series("", points)], thinned(ticks, 3))


def _run(request: Request) -> Response:
    database, library = database_of(request), library_of(request)
    run = library.with_status(library.header(request.path_params["run"]))
    digest = library.digest(run)
    followed = [tally for tally in analyse(run, [], database).taxonomy if tally.earlier]
    return page(
        "run.html",
        "Runs",
        **overview(replace(run, cases=digest.ranking.worst_first), histograms(run, digest.scores)),
        previous=run_before(database, run.id),
        followed=followed,
        fates_sentence=fates_sentence,
        left_out=(),
    )


def _cases(request: Request) -> Response:
    library, wanted = library_of(request), query(request, _Filter)
    run = library.header(request.path_params["run"])
    if wanted.id:
        found = RunStore(database_of(request)).results(run.id, only=[wanted.id])
    else:
        found = _fitting(library.digest(run).ranking.worst_first, wanted)
    rows = found[wanted.offset : wanted.offset + wanted.limit]
    return json({"total": len(found), "rows": list(map(case_row, rows))})


def _fitting(results: list[CaseResult], wanted: _Filter) -> list[CaseResult]:
    """As `fits` in report.js."""
    if wanted.stage:
        results = [result for result in results if wanted.stage in (result.stage, result.outcome)]
    if wanted.tag:
        results = [result for result in results if wanted.tag in result.tags]
    if words := wanted.text.lower().split():
        texts = (
            f"{row.id} {row.question} {row.answer or ''} {row.verdict} {row.reason or ''}".lower()
            for row in map(case_row, results)
        )
        results = [r for r, text in zip(results, texts, strict=True) if all(word in text for word in words)]
    return results


def _case(request: Request) -> Response:
    library = library_of(request)
    run = library.header(request.path_params["run"])
    return json(case_data(run, library.case(run, query(request, _Filter).id)))


def _report(request: Request) -> Response:
    database = database_of(request)
    run = with_shown_details(
        load_run(library_of(request).header(request.path_params["run"]), database), database
    )
    return download(render_report(run), f"ragstage-{run.id}.html", "text/html")


def _compare(request: Request) -> Response:
    database, library, pair = database_of(request), library_of(request), query(request, _Pair)
    runs = run_names(database)
    if len(runs) < 2:
        return page("compare.html", "Compare", runs=runs)
    after = library.header(pair.after)
    before = library.header(pair.before or run_before(database, after.id) or runs[-2].id)
    picked: dict[str, Any] = {"runs": runs, "before": before, "after": after}
    try:
        comparison = library.comparison(before, after)
    except InputError as error:
        return page("compare.html", "Compare", obstacle=str(error), **picked)
    advice = comparison_next_step(comparison)
    return page(
        "compare.html", "Compare", obstacle=None, advice=advice, **picked, **changes(comparison, after)
    )


routes = [
    Route("/", _history),
    Route("/runs/{run}", _run),
    Route("/runs/{run}/cases", _cases),
    Route("/runs/{run}/case", _case),
    Route("/runs/{run}/report", _report),
    Route("/compare", _compare),
]
