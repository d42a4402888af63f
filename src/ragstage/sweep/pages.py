"""The page of a sweep."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ragstage.pages.responses import database_of, page
from ragstage.reports.blocks import Cell, Section, Table
from ragstage.sweep.report import sweep_sections, verdict_sentence
from ragstage.sweep.store import LATEST, SweepStore

_MOST_LISTED = 30


def _sweep(request: Request) -> Response:
    store, name = SweepStore(database_of(request)), request.path_params.get("sweep")
    if (sweep := store.require(name) if name else store.find(LATEST)) is None:
        return page(request, "sweep.html", sweep=None)
    rows = [
        (Cell(other.id, link=f"/sweeps/{other.id}"), ", ".join(other.vary), verdict_sentence(other))
        for other in store.newest(_MOST_LISTED)
        if other.id != sweep.id
    ]
    others = Section("Other sweeps", [Table(("sweep", "varies", "finding"), rows, shown=5)])
    return page(request, "sweep.html", sweep=sweep, sections=[*sweep_sections(sweep, "/runs"), others])


routes = [Route("/sweeps", _sweep), Route("/sweeps/{sweep}", _sweep)]
