"""What every route uses: pages and JSON out, checked values in."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self, TypeVar
from urllib.parse import quote, unquote, urlencode

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from ragstage.errors import InputError, NotFoundError
from ragstage.pages.run_library import RunLibrary
from ragstage.records.run import Run
from ragstage.reports.html.pages import environment
from ragstage.store.database import Database
from ragstage.store.runs import RunStore

Shape = TypeVar("Shape")
RaterName = Annotated[str, msgspec.Meta(pattern=r"\S", max_length=80)]

MOST_BODY_BYTES = 1_000_000
_TEMPLATES = environment()


class Paging(NamedTuple):
    number: int
    last: int
    size: int

    @classmethod
    def of(cls, wanted: int, items: int, size: int) -> Self:
        last = max(math.ceil(items / size), 1)
        return cls(min(max(wanted, 1), last), last, size)

    @property
    def offset(self) -> int:
        return (self.number - 1) * self.size


def database_of(request: Request) -> Database:
    return library_of(request).database


def library_of(request: Request) -> RunLibrary:
    library: RunLibrary = request.app.state.library
    return library


def editable_cases(request: Request) -> Path:
    path: Path | None = request.app.state.cases
    if path is None:
        raise InputError("The app may change no test set. Name one: ragstage serve --cases FILE")
    return path


def rater_of(request: Request) -> str:
    """Reads the rater's name from a cookie. In an address, a shared link would pass it on to others."""
    return unquote(request.cookies.get("rater", "")).strip()


def page(request: Request, template: str, *, status: int = 200, **values: Any) -> Response:
    """Renders a page under the navigation that the app registered. A visitor who is refused sees none."""
    sections: dict[str, list[Route]] = request.app.state.sections if "app" in request.scope else {}
    links = [
        (name, routes[0].path, any(route.endpoint is request.scope.get("endpoint") for route in routes))
        for name, routes in sections.items()
    ]
    values |= {"signed_in": bool(sections) and request.app.state.has_token}
    html = _TEMPLATES.get_template(template).render(
        values, navigation_links=links, here=partial(here, request)
    )
    return HTMLResponse(html, status)


def address(path: str, /, **parameters: object) -> str:
    """Builds an address, without the parameters that are None or empty."""
    given = {name: value for name, value in parameters.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


def here(request: Request, /, **changes: object) -> str:
    """Returns the address of this page with some parameters changed. Templates call it as `here(page=2)`."""
    return address(quote(request.url.path), **{**request.query_params, **changes})


def settle_address(request: Request, /, **parameters: str) -> None:
    """Sends a browser on to the address that names these values, where it named "latest" or nothing.

    A link that is copied from there, a reload and Back then show the same runs, whatever has run since.
    """
    if any(request.query_params.get(name) != value for name, value in parameters.items()):
        raise HTTPException(307, headers={"Location": here(request, **parameters)})


class NoRunsError(NotFoundError):
    """A page needs a run, and the store has none. The app answers with the page that says how to make one."""


def require_runs(request: Request) -> None:
    """A sweep's trials are in no count, yet an address may name one."""
    store, named = RunStore(database_of(request)), {**request.query_params, **request.path_params}
    names = filter(None, map(named.get, ("run", "before", "after")))
    if not (store.count() or any(map(store.find, names))):
        raise NoRunsError("The store has no runs yet. Make some: ragstage demo")


def settled_run(request: Request) -> Run:
    """Returns the run that the address names, or else the latest, once the address holds its id."""
    require_runs(request)
    run = library_of(request).header(request.query_params.get("run") or "latest")
    settle_address(request, run=run.id)
    return run


def json(value: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def download(content: str, name: str, media_type: str) -> Response:
    return Response(
        content, headers={"Content-Disposition": f'attachment; filename="{name}"'}, media_type=media_type
    )


def problem(request: Request, status: int, message: str) -> Response:
    """Reports an error: as a page to a browser, and as JSON to a script."""
    if "text/html" not in request.headers.get("accept", ""):
        return json({"error": message}, status)
    heading = "Not found" if status == 404 else "That did not work"
    return page(request, "problem.html", status=status, heading=heading, message=message)


def query(request: Request, shape: type[Shape]) -> Shape:
    given = {name: value for name, value in request.query_params.items() if value}
    try:
        return msgspec.convert(given, shape, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"The address cannot be used: {error}.") from None


def media_type_of(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def read_body(request: Request, most_bytes: int, too_large: HTTPException) -> bytes:
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > most_bytes:
            raise too_large
    return bytes(body)


def action(path: str, shape: type[Shape], act: Callable[[Request, Shape], Response]) -> Route:
    """Routes a POST of JSON, which no form on another site can send. `act` runs in a thread."""

    async def endpoint(request: Request) -> Response:
        if media_type_of(request) != "application/json":
            raise HTTPException(415, "Send JSON, with Content-Type: application/json.")
        too_large = HTTPException(413, f"A request may hold {MOST_BODY_BYTES:,} bytes at most.")
        body = await read_body(request, MOST_BODY_BYTES, too_large)
        try:
            sent = msgspec.json.decode(body, type=shape, strict=False)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InputError(f"The request cannot be used: {error}.") from None
        return await run_in_threadpool(act, request, sent)

    return Route(path, endpoint, methods=["POST"])
