"""The route at which `ragstage serve` takes a pushed run."""

import asyncio

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ragstage.formats.run_file import parse_run
from ragstage.pages.bodies import unpacked_body
from ragstage.pages.responses import database_of, json, media_type_of
from ragstage.sharing.importing import RunConflictError, import_run
from ragstage.sharing.records import MOST_RUN_BYTES, PATH, TOO_LARGE

_SECONDS_FOR_BODY = 300


def push_route() -> Route:
    turn = asyncio.Lock()

    async def receive(request: Request) -> Response:
        if media_type_of(request) != "application/json":
            raise HTTPException(415, "Send a run file, with Content-Type: application/json.")
        async with turn:  # one at a time, since a decoded run is several times its size
            body = await unpacked_body(request, MOST_RUN_BYTES, TOO_LARGE, _SECONDS_FOR_BODY)
            run = await run_in_threadpool(parse_run, body, "The request")
            try:
                return json(await run_in_threadpool(import_run, run, database_of(request)))
            except RunConflictError as error:
                raise HTTPException(409, str(error)) from None

    return Route(PATH, receive, methods=["POST"])
