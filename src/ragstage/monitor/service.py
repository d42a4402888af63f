"""OTLP over HTTP, and the task that scores what it takes in."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ragstage.errors import InputError
from ragstage.formats.limits import MEGABYTE
from ragstage.formats.otlp import DOCUMENTS_DROPPED, spans_of_json, spans_of_protobuf
from ragstage.formats.python import describe_exception
from ragstage.monitor.records import Intake, Notify
from ragstage.monitor.report import describe
from ragstage.monitor.settings import MonitorSettings
from ragstage.monitor.store.traces import MOST_SPANS, WatchedTraces
from ragstage.monitor.trace_lines import json_object, sampler
from ragstage.monitor.watch import MonitorLoop
from ragstage.pages.bodies import unpacked_body
from ragstage.pages.responses import media_type_of
from ragstage.store.database import Database, StoreError

MOST_REQUEST_BYTES = 16 * MEGABYTE
"""Packed or unpacked."""
MOST_REQUESTS = 16
"""At once."""

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_SECONDS_FOR_BODY = 30
_RETRY_AFTER = {"Retry-After": "2"}
_TOO_LARGE = (
    f"A request may hold {MOST_REQUEST_BYTES // MEGABYTE} MB at most. Lower OTEL_BSP_MAX_EXPORT_BATCH_SIZE."
)


class MonitorService:
    """Receives OTLP requests, and scores their traces while the web app runs."""

    def __init__(self, settings: MonitorSettings, database: Database, notify: Notify) -> None:
        self.watch = MonitorLoop(settings, database, "receiver", notify)
        self.route = Route("/v1/traces", self._export, methods=["POST"])
        self._settings, self._traces, self._notify = settings, WatchedTraces(database), notify
        self._warned_of_dropped = False
        self._in_flight = 0
        self._turn = asyncio.Lock()

    @asynccontextmanager
    async def lifespan(self, app: Starlette) -> AsyncIterator[None]:
        async with self.watch:
            loop = self.watch.forever(lambda alert: self._notify(describe(alert)), retry_all=True)
            scoring = asyncio.create_task(loop)
            scoring.add_done_callback(self._report_crash)
            try:
                yield
            finally:
                scoring.cancel()
                await asyncio.wait([scoring])

    def _report_crash(self, scoring: asyncio.Task[None]) -> None:
        """Says that scoring has crashed. The pages go on working, so nobody would notice otherwise."""
        if not scoring.cancelled() and (error := scoring.exception()):
            self.watch.problem = f"it has stopped on {describe_exception(error)}. Start the server again."
            self._notify(f"Nothing is scored: {self.watch.problem}")

    async def _export(self, request: Request) -> Response:
        """Answers an export request. Exporters retry after 429 and 503, and drop spans on other errors."""
        kind = media_type_of(request)
        if kind not in (_PROTOBUF, _JSON):
            return _refusal(_JSON, 415, f"Send OTLP as {_PROTOBUF} or {_JSON}.")
        if self._in_flight >= MOST_REQUESTS:
            return _refusal(kind, 503, "Too many requests are under way.")
        self._in_flight += 1
        try:
            body = await unpacked_body(request, MOST_REQUEST_BYTES, _TOO_LARGE, _SECONDS_FOR_BODY)
            # One at a time: a decoded request is many times its size, and the store has one writer anyway.
            async with self._turn:
                return await run_in_threadpool(self._receive, body, kind)
        except HTTPException as error:
            return _refusal(kind, error.status_code, error.detail)
        except InputError as error:
            return _refusal(kind, 400, f"The request cannot be used: {error}")
        except StoreError as error:
            return _refusal(kind, 503, str(error))
        finally:
            self._in_flight -= 1

    def _receive(self, body: bytes, kind: str) -> Response:
        """Saves the spans of a request, and only then tells its sender that they were accepted."""
        if self._traces.backlog("receiver") >= self._settings.backlog:
            self._traces.accept("receiver", Intake(refused=1))
            return _refusal(kind, 429, "Too many traces wait for their scores. Lower --sample.")
        wanted = sampler(self._settings.sample)
        if kind == _PROTOBUF:
            batch = spans_of_protobuf(body, wanted)
        else:
            batch = spans_of_json(json_object(body, "the body"), wanted)
        seen = Intake(spans=batch.seen, bad_spans=len(batch.faults))
        rejected = self._traces.accept("receiver", seen, spans=batch.spans).bad_spans
        if not self._warned_of_dropped and any(span.cut_short for span in batch.spans):
            self._warned_of_dropped = True
            self._notify(f"In a trace that came in, {DOCUMENTS_DROPPED}")
        cause = batch.faults[0] if batch.faults else f"a trace may have {MOST_SPANS:,} spans at most"
        return _acceptance(kind, rejected, cause)


def _acceptance(kind: str, rejected: int, cause: str) -> Response:
    if kind == _JSON:
        partly = {"partialSuccess": {"rejectedSpans": str(rejected), "errorMessage": cause}}
        return Response(msgspec.json.encode(partly if rejected else {}), media_type=kind)
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    reply = ExportTraceServiceResponse()
    if rejected:
        reply.partial_success.rejected_spans, reply.partial_success.error_message = rejected, cause
    return Response(reply.SerializeToString(), media_type=kind)


def _refusal(kind: str, status: int, message: str) -> Response:
    """Returns a google.rpc.Status. In protobuf that is field 2, with its length in two groups of 7 bits."""
    text = message[:1000].encode(errors="replace")
    packed = bytes([0x12, len(text) & 0x7F | 0x80, len(text) >> 7]) + text
    body = packed if kind == _PROTOBUF else msgspec.json.encode({"message": text.decode()})
    return Response(body, status, _RETRY_AFTER if status in (429, 503) else None, kind)
