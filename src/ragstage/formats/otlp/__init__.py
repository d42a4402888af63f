"""OTLP, as JSON or protobuf: from an export request to its spans, and from a file of them to a test set."""

import base64
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

import msgspec

from ragstage.errors import InputError
from ragstage.formats.loaded import TestSet
from ragstage.formats.otlp.attributes import with_attributes
from ragstage.formats.otlp.entries import entry_of_spans, rag_route
from ragstage.formats.rows import Row
from ragstage.formats.values import as_fields, errors_at
from ragstage.records.span import Span

REQUEST_KEYS = ("resourceSpans", "resource_spans")
DOCUMENTS_DROPPED = (
    "the OpenTelemetry SDK dropped some of the retrieved documents, so what needs them is skipped. Set "
    "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=1024 in the application."
)

_ERROR_STATUS = (2, "STATUS_CODE_ERROR")
_DEEPEST_VALUE = 16

Wanted = Callable[[str], bool]
"""Whether the trace of this id is in the sample."""


class SpanBatch(msgspec.Struct):
    """The spans of one export request that are wanted."""

    spans: list[Span] = []
    seen: int = 0
    """How many spans it had, wanted or not."""
    faults: list[str] = []
    """Why each span that could not be read was passed over."""


class _Status(msgspec.Struct):
    code: int | str = 0
    message: str = ""


class _Attribute(msgspec.Struct):
    key: str = ""
    value: dict[str, Any] | None = None


class _JsonSpan(msgspec.Struct, rename="camel"):
    trace_id: str
    span_id: str
    start_time_unix_nano: int
    end_time_unix_nano: int = 0
    name: str | None = None
    parent_span_id: str | None = None
    attributes: list[_Attribute] | None = None
    dropped_attributes_count: int = 0
    status: _Status | None = None


def is_otlp(values: Mapping[str, Any]) -> bool:
    return any(key in values for key in REQUEST_KEYS)


def spans_of_json(request: Any, wanted: Wanted = lambda trace_id: True) -> SpanBatch:
    """Reads the wanted spans of an export request, given as decoded JSON."""
    batch = SpanBatch()
    if isinstance(request, dict) and "resource_spans" in request:
        request = _in_camel_case(request, 0)
    for resource in _listed(request, "resourceSpans"):
        for scope in _listed(resource, "scopeSpans"):
            for span in _listed(scope, "spans"):
                batch.seen += 1
                try:
                    trace_id = _hex(span.get("traceId") if isinstance(span, dict) else None, 16, "traceId")
                    if wanted(trace_id):
                        batch.spans.append(_from_json(trace_id, span))
                except ValueError as error:
                    batch.faults.append(f"a span cannot be read: {error}")
    return batch


def spans_of_protobuf(body: bytes, wanted: Wanted) -> SpanBatch:
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    try:
        request = ExportTraceServiceRequest.FromString(body)
    except DecodeError:
        raise InputError("the body is not an OTLP trace request in protobuf.") from None
    batch = SpanBatch()
    for span in (
        s for resource in request.resource_spans for scope in resource.scope_spans for s in scope.spans
    ):
        batch.seen += 1
        try:
            if wanted(trace_id := _hex(span.trace_id.hex(), 16, "traceId")):
                batch.spans.append(_from_protobuf(trace_id, span))
        except ValueError as error:
            batch.faults.append(f"a span cannot be read: {error}")
    return batch


def read_otlp(rows: Iterator[Row], name: str) -> TestSet:
    """A case for each trace with a retrieval or an answer, in the order of their times."""
    traces: dict[str, dict[str, Span]] = defaultdict(dict)
    faults = []
    for row in rows:
        with errors_at(row.place):
            batch = spans_of_json(row.values)
        faults += [f"{row.place}: {fault}" for fault in batch.faults]
        for span in batch.spans:
            traces[span.trace_id][span.id] = span
    routes = {route for spans in traces.values() if (route := rag_route(spans.values()))}
    entries = [entry for spans in traces.values() if (entry := entry_of_spans(list(spans.values()), routes))]
    if not entries:
        raise InputError(
            faults[0]
            if faults
            else f"{name}: no trace has a retriever's or a model's span with OpenInference, OpenLLMetry or "
            "OpenTelemetry GenAI attributes. See docs/production.md."
        )
    notices = [f"{faults[0]}. Such spans are passed over: {len(faults):,} in all."] if faults else []
    if others := len(traces) - len(entries):
        notices.append(f"{name}: left out {others:,} of {len(traces):,} traces, which hold no RAG step.")
    if any(span.cut_short for spans in traces.values() for span in spans.values()):
        notices.append(f"{name}: {DOCUMENTS_DROPPED}")
    entries.sort(key=lambda entry: (entry.case.metadata["time"], entry.case.id))
    return TestSet(entries, notices, layout="OTLP")


def as_trace_rows(rows: Iterator[Row], name: str) -> Iterator[Row]:
    """For --traces: each question's latest trace, since spans know no case id. Other rows pass unchanged."""
    head = list(islice(rows, 1))
    if not (head and is_otlp(head[0].values)):
        return chain(head, rows)
    latest = {entry.case.question: entry for entry in read_otlp(chain(head, rows), name).entries}
    return (
        Row({"question": question, **as_fields(entry.trace)}, f"{name}, trace {entry.case.id}")
        for question, entry in latest.items()
        if question
    )


def _listed(holder: Any, key: str) -> list[Any]:
    items = holder.get(key) or [] if isinstance(holder, dict) else None
    if not isinstance(items, list):
        raise InputError(f"not an OTLP trace request: expected an object with a list of '{key}'.")
    return items


def _in_camel_case(value: Any, depth: int) -> Any:
    """Renames the keys, since protobuf's own JSON printer can keep the schema's snake_case names."""
    if depth > 4 * _DEEPEST_VALUE:
        return None
    if isinstance(value, list):
        return [_in_camel_case(item, depth + 1) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key[:1] + key.title().replace("_", "")[1:] if "_" in key else key: _in_camel_case(item, depth + 1)
        for key, item in value.items()
    }


def _hex(given: Any, size: int, field: str) -> str:
    """Returns an id in hex. OTLP asks for that, but protobuf's own JSON printer writes base64."""
    try:
        raw = bytes.fromhex(given) if len(given) == 2 * size else base64.b64decode(given, validate=True)
    except (TypeError, ValueError):
        raw = b""
    if len(raw) != size or not any(raw):
        raise ValueError(f"its '{field}' is not {2 * size} hex digits")
    return raw.hex()


def _from_json(trace_id: str, given: Any) -> Span:
    span = msgspec.convert(given, _JsonSpan, strict=False)
    parent = span.parent_span_id if (span.parent_span_id or "").strip("0") else None
    bare = _plain_span(
        trace_id,
        _hex(span.span_id, 8, "spanId"),
        parent and _hex(parent, 8, "parentSpanId"),
        (span.start_time_unix_nano, span.end_time_unix_nano),
        span.status.message if span.status and span.status.code in _ERROR_STATUS else None,
    )
    try:
        attributes = {item.key: _json_value(item.value, 0) for item in span.attributes or ()}
    except (AttributeError, TypeError, OverflowError):
        raise ValueError("an attribute has no OTLP value") from None
    return with_attributes(bare, span.name or "", attributes, span.dropped_attributes_count > 0)


def _from_protobuf(trace_id: str, span: Any) -> Span:
    bare = _plain_span(
        trace_id,
        _hex(span.span_id.hex(), 8, "spanId"),
        span.parent_span_id.hex() if any(span.parent_span_id) else None,
        (span.start_time_unix_nano, span.end_time_unix_nano),
        span.status.message if span.status.code in _ERROR_STATUS else None,
    )
    attributes = {item.key: _protobuf_value(item.value) for item in span.attributes}
    return with_attributes(bare, span.name or "", attributes, span.dropped_attributes_count > 0)


def _plain_span(
    trace_id: str, span_id: str, parent: str | None, times: tuple[int, int], error: str | None
) -> Span:
    start, end = times
    if not 0 < start < 2**63 or end >= 2**63:
        raise ValueError("its times are not nanoseconds since 1970")
    # The first line: instrumentations put a whole traceback there.
    cause = None if error is None else error.strip().partition("\n")[0][:300] or "the span reports an error"
    return Span(trace_id, span_id, parent, start, max(start, end), error=cause)


def _json_value(value: dict[str, Any] | None, depth: int) -> Any:
    kind, held = next(iter(value.items())) if value and depth < _DEEPEST_VALUE else (None, None)
    match kind:
        case "stringValue" | "boolValue":
            return held
        case "intValue" | "doubleValue":
            return int(held) if kind == "intValue" else float(held)  # type: ignore[arg-type]
        case "arrayValue":
            return [_json_value(item, depth + 1) for item in _listed(held, "values")]
        case "kvlistValue":
            pairs = _listed(held, "values")
            return {pair.get("key"): _json_value(pair.get("value"), depth + 1) for pair in pairs}
    return None


def _protobuf_value(value: Any) -> Any:
    match kind := value.WhichOneof("value"):
        case "array_value":
            return [_protobuf_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return {pair.key: _protobuf_value(pair.value) for pair in value.kvlist_value.values}
        case "string_value" | "bool_value" | "int_value" | "double_value":
            return getattr(value, kind)
    return None
