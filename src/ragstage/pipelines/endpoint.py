"""An existing HTTP service as an opaque pipeline: its request and its reply are mapped from config."""

import json
import re
from collections.abc import AsyncIterator
from typing import Any

import httpx2
import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.parser import ParsedResult

from ragstage.errors import InputError, did_you_mean
from ragstage.formats.traces import TRACE_FIELDS
from ragstage.pipelines import wire
from ragstage.pipelines.http import Connection, HttpPipeline, check_size, decoded, whole_body
from ragstage.pipelines.protocol import OPAQUE, Abilities, StepError
from ragstage.records.endpoint import Endpoint

_FIELDS = tuple(name for name in TRACE_FIELDS if name not in ("latency", "error", "empty_fields"))
_PLACEHOLDER = re.compile(r"\{(question|history|messages|context|inputs(?:\.[\w-]+)*)\}")
_LAST_EVENT = (
    "data == '[DONE]' || done == `true` || choices[0].finish_reason"
    " || contains(['done', 'end', 'finish', 'message_stop'], type) || contains(['done', 'end'], event)"
)
_ENDS_BY_CLOSING = "close"


class MappedEndpoint(HttpPipeline):
    def __init__(self, connection: Connection, endpoint: Endpoint) -> None:
        for field in endpoint.response.keys() - set(_FIELDS):
            raise InputError(f"[endpoint.response] has no field '{field}'.{did_you_mean(field, _FIELDS)}")
        self._placeholders = set(_PLACEHOLDER.findall(wire.encoded(endpoint.request).decode()))
        if not endpoint.response or self._placeholders.isdisjoint(("question", "messages")):
            raise InputError(
                '[endpoint] needs a request that holds "{question}" or "{messages}", and a response that '
                'locates the answer or the chunks, as in response = { answer = "text", retrieved = "docs" }.'
            )
        super().__init__(connection)
        self._endpoint = endpoint
        self._fields = {name: _compiled(path, f"response.{name}") for name, path in endpoint.response.items()}
        self._done = _compiled(endpoint.done or _LAST_EVENT, "done")
        self._error = _compiled(endpoint.error, "error")

    async def start(self) -> Abilities:
        return Abilities((OPAQUE,), accepts_context="context" in self._placeholders)

    async def call(self, step: str, arguments: dict[str, Any], extras: dict[str, Any]) -> Any:
        messages = [*extras["history"], {"role": "user", "content": arguments["question"]}]
        request = _filled(self._endpoint.request, arguments | extras | {"messages": messages})
        method = self._endpoint.method
        body, query = (None, request) if method == "GET" else (wire.encoded(request), None)
        async with self._connection.send(method, body, query) as response:
            try:
                return await self._trace(response)
            except JMESPathError as error:
                raise StepError(f"[endpoint] does not fit the reply: {error}") from None

    async def _trace(self, response: httpx2.Response) -> dict[str, Any]:
        kind = response.headers.get("content-type", "").lower()
        if "event-stream" in kind:
            trace = await self._from_stream(_server_sent_events(response))
        else:
            body = await whole_body(response)
            try:
                reply = json.loads(body)
                promises_more = isinstance(reply, dict) and reply.get("done") is False
                streamed = "ndjson" in kind or "jsonl" in kind or self._endpoint.done or promises_more
            except (ValueError, RecursionError):
                streamed = True  # many servers send NDJSON as application/json
            trace = await self._from_stream(_lines(body)) if streamed else self._read(reply, {})
        needed = "answer" if "answer" in self._fields else next(iter(self._fields))
        if needed not in trace:
            raise StepError(f"the reply has no {needed} at '{self._endpoint.response[needed]}'")
        return dict.fromkeys(self._fields) | trace  # what is mapped is owed, even if no reply holds it

    async def _from_stream(self, events: AsyncIterator[Any]) -> dict[str, Any]:
        trace: dict[str, Any] = {}
        finished = self._endpoint.done == _ENDS_BY_CLOSING
        async for event in events:
            if not (isinstance(event, dict) and event.get("data") == "[DONE]"):
                self._read(event, trace)
            finished = finished or bool(self._done.search(event))
        if not finished:
            raise StepError(
                "the stream broke off before its last event. If this service ends its streams in another "
                'way, set [endpoint] done to an expression for the last event, or to "close"'
            )
        return trace

    def _read(self, event: Any, trace: dict[str, Any]) -> dict[str, Any]:
        if error := self._error.search(event):
            raise StepError(f"the service reported: {error}")
        if isinstance(event, dict) and "error" in (event.get("event"), event.get("type")):
            raise StepError(f"the service reported: {event}")
        for field, path in self._fields.items():
            value = path.search(event)
            if value is None or value is False:
                continue
            earlier = None if self._endpoint.cumulative else trace.get(field)
            if field == "answer" and isinstance(earlier, str):
                value = earlier + str(value)
            elif isinstance(earlier, list) and isinstance(value, list):
                value = earlier + [item for item in value if item not in earlier]
            trace[field] = value
        return trace


async def _server_sent_events(response: httpx2.Response) -> AsyncIterator[dict[str, Any]]:
    """Yields each event as a dict with `event`, `data`, and the fields of the data."""
    async for event in httpx2.EventSource(response, max_event_size=wire.LARGEST_REPLY):
        check_size(response, 0)
        try:
            data = decoded(event.data)
        except StepError:
            data = event.data
        # A bare token such as 10 or true is text.
        wrapped = {"event": event.event, "data": data if isinstance(data, dict | list | str) else event.data}
        yield wrapped | data if isinstance(data, dict) else wrapped


async def _lines(body: bytes) -> AsyncIterator[Any]:
    for line in filter(bytes.strip, body.split(b"\n")):
        yield decoded(line)


def _compiled(expression: str, key: str) -> ParsedResult:
    try:
        return jmespath.compile(expression)
    except JMESPathError as error:
        raise InputError(f"[endpoint] {key} is not a JMESPath expression: {error}") from None


def _filled(template: Any, values: dict[str, Any]) -> Any:
    """Fills in placeholders. One that stands alone keeps its value's type. Values are not expanded."""
    if isinstance(template, dict):
        filled = {key: _filled(value, values) for key, value in template.items()}
        return {key: value for key, value in filled.items() if value is not None}
    if isinstance(template, list):
        return [_filled(value, values) for value in template]
    if not isinstance(template, str):
        return template
    if whole := _PLACEHOLDER.fullmatch(template):
        return _value(whole[1], values)
    return _PLACEHOLDER.sub(lambda found: _as_text(_value(found[1], values)), template)


def _value(name: str, values: Any) -> Any:
    for key in name.split("."):
        values = values.get(key) if isinstance(values, dict) else None
    return values


def _as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return wire.encoded(value).decode()
