"""The pages of a run and its cases, with what each feature adds to them."""

from urllib.parse import quote

from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from ragstage.calibration import labelling_state, load_run, with_current_status
from ragstage.compare.timeline import usual_baseline
from ragstage.pages.case_lists import CaseFilter, case_page, filing_link
from ragstage.pages.responses import (
    database_of,
    download,
    json,
    library_of,
    page,
    query,
    require_runs,
)
from ragstage.pages.run_library import RunLibrary, case_data
from ragstage.records.run import Run
from ragstage.reports.figures import waterfall
from ragstage.reports.html import report_from_store
from ragstage.reports.run_sections import run_sections
from ragstage.store.runs import RunStore
from ragstage.triage.report import follow_up_section
from ragstage.triage.review import analyse


class _RunFilter(CaseFilter, frozen=True):
    stage: str = ""
    tag: str = ""


def _run(request: Request) -> Response:
    require_runs(request)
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
        previous=usual_baseline(run, database),
    )


def _with_status(library: RunLibrary, run: Run) -> Run:
    return with_current_status(library.header(run.id), library.database)


def _cases(request: Request) -> Response:
    library, wanted = library_of(request), query(request, _RunFilter)
    run = library.header(request.path_params["run"])
    if wanted.id:
        return case_page(RunStore(database_of(request)).results(run.id, only=[wanted.id]), wanted)
    results = library.digest(run).ranking.worst_first
    if wanted.stage:
        results = [result for result in results if wanted.stage in (result.stage, result.outcome)]
    if wanted.tag:
        results = [result for result in results if wanted.tag in result.tags]
    return case_page(results, wanted)


def _case(request: Request) -> Response:
    library = library_of(request)
    run = library.header(request.path_params["run"])
    result = library.case(run, query(request, CaseFilter).id)
    return json(case_data(run, result, [filing_link(run, result.id)]))


def _report(request: Request) -> Response:
    database = database_of(request)
    run = load_run(library_of(request).header(request.path_params["run"]), database)
    return download(report_from_store(run, database), f"ragstage-{run.id}.html", "text/html")


routes = [
    Route("/runs/{run}", _run),
    Route("/runs/{run}/cases", _cases),
    Route("/runs/{run}/case", _case),
    Route("/runs/{run}/report", _report),
]
