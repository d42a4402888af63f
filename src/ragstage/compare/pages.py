"""The page of a comparison, with each changed case before and after."""

from typing import Any, Literal

from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ragstage.calibration import load_run
from ragstage.compare.comparison import compare_runs
from ragstage.compare.records import Comparison
from ragstage.compare.report import comparison_next_step
from ragstage.compare.sections import changes_section
from ragstage.compare.timeline import usual_baseline
from ragstage.errors import InputError
from ragstage.pages.case_lists import CaseFilter, case_page, filing_link
from ragstage.pages.responses import (
    database_of,
    download,
    json,
    library_of,
    page,
    query,
    require_runs,
    settle_address,
)
from ragstage.pages.run_library import RunLibrary, case_data
from ragstage.records.run import Run
from ragstage.reports.html import report_from_store
from ragstage.store.browsing import run_names


class _CompareQuery(CaseFilter, frozen=True):
    before: str = ""
    after: str = "latest"
    change: Literal["", "crashed", "broke", "fixed", "moved"] = ""


def _pair(request: Request) -> tuple[Run, Run]:
    database, library, wanted = database_of(request), library_of(request), query(request, _CompareQuery)
    after = library.header(wanted.after)
    if wanted.before:
        return library.header(wanted.before), after
    others = (name.id for name in reversed(run_names(database)) if name.id != after.id)
    return usual_baseline(after, database) or library.header(next(others, after.id)), after


def _compare(request: Request) -> Response:
    require_runs(request)
    library, runs = library_of(request), run_names(database_of(request))
    if len(runs) < 2 and "before" not in request.query_params:
        return page(request, "compare.html", runs=runs, after=None)
    before, after = _pair(request)
    settle_address(request, before=before.id, after=after.id)
    picked: dict[str, Any] = {"runs": runs, "before": before, "after": after}
    try:
        comparison = library.cached(comparison_of, before, after)
    except InputError as error:
        return page(request, "compare.html", obstacle=str(error), **picked)
    return page(
        request,
        "compare.html",
        obstacle=None,
        advice=comparison_next_step(comparison),
        changes=changes_section(comparison, replace(after, cases=library.digest(after).cases)),
        changed=_changed(comparison),
        **picked,
    )


def _changed(comparison: Comparison) -> dict[str, list[str]]:
    moves = {"broke": comparison.broke, "fixed": comparison.fixed, "moved": comparison.moved}
    return {"crashed": comparison.crashed} | {
        kind: [move.id for move in some] for kind, some in moves.items()
    }


def _cases(request: Request) -> Response:
    library, wanted, (before, after) = library_of(request), query(request, _CompareQuery), _pair(request)
    changed = _changed(library.cached(comparison_of, before, after))
    ids = [one for kind, some in changed.items() if wanted.change in ("", kind) for one in some]
    results = {result.id: result for result in library.digest(after).cases}
    listed = [results[one] for one in dict.fromkeys([wanted.id] if wanted.id else ids) if one in results]
    return case_page(listed, wanted)


def _case(request: Request) -> Response:
    library, case_id, (before, after) = library_of(request), query(request, CaseFilter).id, _pair(request)
    earlier = before, library.case(before, case_id)
    return json(case_data(after, library.case(after, case_id), [filing_link(after, case_id)], earlier))


def _report(request: Request) -> Response:
    database = database_of(request)
    before, after = (load_run(run, database) for run in _pair(request))
    report = report_from_store(after, database, [changes_section(compare_runs(before, after), after)], before)
    return download(report, f"ragstage-{after.id}.html", "text/html")


def comparison_of(library: RunLibrary, before: Run, after: Run) -> Comparison:
    """Compares the digests of two runs, which take far less memory than their results."""
    old, new = library.digest(before), library.digest(after)
    return compare_runs(
        replace(library.header(before.id), cases=old.cases),
        replace(library.header(after.id), cases=new.cases),
        scores=(old.scores, new.scores),
    )


routes = [
    Route("/compare", _compare),
    Route("/compare/cases", _cases),
    Route("/compare/case", _case),
    Route("/compare/report", _report),
]
