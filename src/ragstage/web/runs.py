"""The pages of a run and its cases, with what each feature adds to them."""

from typing import Annotated
from urllib.parse import quote

from msgspec import Meta
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from ragstage.calibration import labelling_state, load_run, with_current_status
from ragstage.pages.responses import address, database_of, download, json, library_of, page, query
from ragstage.pages.run_library import RunLibrary, case_data
from ragstage.records.base import Record
from ragstage.records.run import CaseResult, Run
from ragstage.reports.figures import waterfall
from ragstage.reports.html import render_report, with_shown_details
from ragstage.reports.html.case_view import case_row
from ragstage.reports.run_sections import run_sections
from ragstage.store.browsing import run_before
from ragstage.store.runs import RunStore
from ragstage.triage.report import follow_up_section
from ragstage.triage.review import analyse


class _CaseFilter(Record, frozen=True):
    id: str = ""
    stage: str = ""
    tag: str = ""
    text: str = ""
    offset: Annotated[int, Meta(ge=0)] = 0
    limit: Annotated[int, Meta(ge=1, le=200)] = 25


def _run(request: Request) -> Response:
    database, library = database_of(request), library_of(request)
    header = library.header(request.path_params["run"])
    if header.id != request.path_params["run"]:
        return RedirectResponse(f"/runs/{quote(header.id)}")
    run = library.cached(_with_status, header, state=labelling_state(database))
    digest = library.digest(run)
    follow_up = follow_up_section(analyse(run, [], database))
    return page(
        request,
        "run.html",
        run=run,
        sections=run_sections(replace(run, cases=digest.ranking.worst_first), [follow_up], digest.scores),
        waterfall=waterfall(run),
        previous=run_before(database, run.id),
    )


def _with_status(library: RunLibrary, run: Run) -> Run:
    return with_current_status(library.header(run.id), library.database)


def _cases(request: Request) -> Response:
    library, wanted = library_of(request), query(request, _CaseFilter)
    run = library.header(request.path_params["run"])
    if wanted.id:
        found = RunStore(database_of(request)).results(run.id, only=[wanted.id])
    else:
        found = _fitting(library.digest(run).ranking.worst_first, wanted)
    rows = found[wanted.offset : wanted.offset + wanted.limit]
    return json({"total": len(found), "rows": list(map(case_row, rows))})


def _fitting(results: list[CaseResult], wanted: _CaseFilter) -> list[CaseResult]:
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
    result = library.case(run, query(request, _CaseFilter).id)
    filing = address("/triage/case", run=run.id, id=result.id)
    return json(case_data(run, result, [("File this case under a category of error", filing)]))


def _report(request: Request) -> Response:
    database = database_of(request)
    run = with_shown_details(
        load_run(library_of(request).header(request.path_params["run"]), database), database
    )
    return download(render_report(run), f"ragstage-{run.id}.html", "text/html")


routes = [
    Route("/runs/{run}", _run),
    Route("/runs/{run}/cases", _cases),
    Route("/runs/{run}/case", _case),
    Route("/runs/{run}/report", _report),
]
