"""The web app, and the server that runs it."""

import socket
from collections.abc import Callable, Sequence
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from ragstage.calibration import pages as labelling
from ragstage.compare import history_page
from ragstage.compare import pages as comparing
from ragstage.errors import InputError, NotFoundError, RagstageError
from ragstage.metrics.passage_search import PassageSearch, passages_of
from ragstage.monitor import pages as monitoring
from ragstage.monitor.service import MonitorService
from ragstage.monitor.settings import MonitorSettings
from ragstage.pages.responses import NoRunsError, page, problem
from ragstage.pages.run_library import RunLibrary
from ragstage.records.trace import Chunk
from ragstage.reports.html.pages import STATIC, package_folders
from ragstage.sharing.receiver import push_route
from ragstage.store.database import Database
from ragstage.sweep import pages as sweeping
from ragstage.testset import pages as evidence
from ragstage.testset.files import require_json_lines
from ragstage.triage import pages as triage
from ragstage.web import runs
from ragstage.web.guards import Access, Guard, session_routes

_SECONDS_TO_FINISH = 5
_SECTIONS = {
    "Runs": [*history_page.routes, *runs.routes],
    "Compare": comparing.routes,
    "Sweeps": sweeping.routes,
    "Label": labelling.routes,
    "Error analysis": triage.routes,
    "Evidence": evidence.routes,
    "Production": monitoring.routes,
}
"""The routes that features offer, by their entry in the navigation, which links to the first."""


def create_app(
    database: Database,
    access: Access,
    *,
    cases: Path | None = None,
    corpus: Sequence[Chunk] = (),
    production: MonitorService | None = None,
) -> ASGIApp:
    """Builds the app. `cases` is the one file that it may change."""
    if cases:
        require_json_lines(cases)
    production = production or MonitorService(MonitorSettings(), database, lambda message: None)
    app = Starlette(
        routes=[
            *session_routes(access),
            *(route for routes in _SECTIONS.values() for route in routes),
            production.route,
            push_route(),
            Mount(
                "/static",
                StaticFiles(packages=[("ragstage", str(path)) for path in package_folders("static")]),
            ),
            Mount("/shared", StaticFiles(directory=STATIC)),
        ],
        exception_handlers={RagstageError: _explain, HTTPException: _explain},
        lifespan=production.lifespan,
    )
    app.state.sections = _SECTIONS
    app.state.library = RunLibrary(database)
    app.state.has_token = access.token is not None
    app.state.cases = cases
    app.state.production = production
    app.state.corpus = PassageSearch(passages_of(corpus))
    return Guard(app, access)


def serve(app: ASGIApp, host: str, port: int, ready: Callable[[str], None]) -> None:
    """Serves until Ctrl-C. `ready` is told the app's address once it can be reached."""
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise InputError(
            f"Cannot listen on {host}, port {port}: {cause}. Give another --port or --host."
        ) from None
    with listener:
        # Connections inherit this. Without it, each small reply waits 40 ms for an acknowledgement.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        name = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        config = uvicorn.Config(
            app,
            log_level="warning",
            ws="none",
            lifespan="on",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )
        ready(f"http://{name}:{listener.getsockname()[1]}")
        uvicorn.Server(config).run([listener])


def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, NoRunsError):
        return page(request, "no_runs.html")
    if isinstance(error, HTTPException):
        if error.status_code < 400:
            return Response(status_code=error.status_code, headers=error.headers)
        message = "There is no such page." if error.detail == "Not Found" else error.detail
        return problem(request, error.status_code, message)
    status = 404 if isinstance(error, NotFoundError) else 400 if isinstance(error, InputError) else 503
    return problem(request, status, str(error))
