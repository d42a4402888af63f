"""Parses a log's lines: trace lines with a question and a time, or OTLP. Only the sample is kept."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from ragstage.errors import InputError
from ragstage.formats.encoding import decode
from ragstage.formats.entries import Fields, entry_from
from ragstage.formats.layouts import ColumnMap, plan_for
from ragstage.formats.limits import MAX_RECORD_BYTES, TOO_DEEP, too_large_record
from ragstage.formats.otlp import Wanted, is_otlp, spans_of_json
from ragstage.formats.otlp.values import REDACTED
from ragstage.formats.rows import Row, column_key
from ragstage.formats.tables.json_files import json_values
from ragstage.formats.values import kind_of
from ragstage.monitor.feedback import feedback_of
from ragstage.monitor.logs import LogBatch
from ragstage.monitor.records import FEEDBACK, Feedback, LoggedTrace, iso_time, seconds_of
from ragstage.records.case import Case
from ragstage.records.span import Span
from ragstage.records.trace import Chunks, Entry, Search, Trace

_TIME_COLUMNS = ("time", "timestamp", "ts", "createdat", "datetime", "date")
_ID_COLUMNS = ("traceid", "requestid")
_FEEDBACK_COLUMNS = ("feedback", "userfeedback")
_EARLIEST, _LATEST = seconds_of("2000-01-01"), seconds_of("2100-01-01")
_read_object = msgspec.json.Decoder(dict[str, Any]).decode


def sampler(rate: float) -> Wanted:
    """Returns a test that picks the same traces on any machine. A higher rate keeps those of a lower one."""
    limit = rate * 2**64
    return lambda trace_id: int.from_bytes(hashlib.blake2b(trace_id.encode(), digest_size=8).digest()) < limit


@dataclass
class ParsedBatch:
    lines: int = 0
    faults: list[str] = field(default_factory=list)
    """For each bad line, where it is and what is wrong."""
    traces: list[LoggedTrace] = field(default_factory=list)
    feedback: list[tuple[str, Feedback]] = field(default_factory=list)
    """By the id of a trace, from lines that hold nothing else of it."""
    spans: list[Span] = field(default_factory=list)
    spans_seen: int = 0
    span_faults: list[str] = field(default_factory=list)


class _LineFields(NamedTuple):
    plan: ColumnMap
    time: str | None
    other_id: str | None
    feedback: str | None


class TraceLines:
    def __init__(self, wanted: Wanted, columns: Mapping[str, str]) -> None:
        self._wanted = wanted
        mapped = {ours: theirs for ours, theirs in columns.items() if ours not in ("time", FEEDBACK)}
        plan_for((), mapped, "--map")  # a wrong field is the option's fault, and not each line's
        self._shape_of: Callable[[tuple[str, ...]], _LineFields] = lru_cache(256)(
            partial(_shape, mapped, columns.get("time"), columns.get(FEEDBACK))
        )

    def parse(self, batch: LogBatch) -> ParsedBatch:
        parsed = ParsedBatch(len(batch.lines) + len(batch.rows))
        items: list[tuple[int, bytes] | Row] = [*batch.lines, *batch.rows]
        for item in items:
            place = item.place if isinstance(item, Row) else f"{batch.name}, line {item[0]}"
            try:
                self._take(item if isinstance(item, Row) else Row(_values(batch.name, *item), place), parsed)
            except InputError as error:
                parsed.faults.append(str(error) if str(error).startswith(place) else f"{place}: {error}")
            except RecursionError:
                parsed.faults.append(f"{place}: the record {TOO_DEEP}.")
        return parsed

    def _take(self, row: Row, parsed: ParsedBatch) -> None:
        if is_otlp(row.values):
            export = spans_of_json(row.values, self._wanted)
            parsed.spans += export.spans
            parsed.spans_seen += export.seen
            parsed.span_faults += [f"{row.place}: {fault}." for fault in export.faults]
            return
        shape = self._shape_of(tuple(row.values))
        fields = Fields(row, shape.plan)
        feedback = feedback_of(row.values[shape.feedback]) if shape.feedback else None
        other_id = str(row.values.get(shape.other_id or "") or "")
        if fields.text("question") is None:
            if feedback is None or "answer" in fields.values or not (about := other_id or fields.text("id")):
                raise InputError(
                    "'question' is missing or empty. If it has another name: --map question=NAME."
                )
            parsed.feedback += [(about, feedback)] * self._wanted(about)
            return
        time = _seconds(row.values.get(shape.time or ""))
        trace_id = fields.text("id") or other_id or _hash_of(row)
        if self._wanted(trace_id):
            entry = _without_extras(entry_from(row, shape.plan), trace_id, time)
            parsed.traces.append(LoggedTrace(time, entry, _hash_of(row), feedback))


def _values(name: str, number: int, line: bytes) -> dict[str, Any]:
    if len(line) > MAX_RECORD_BYTES:
        raise too_large_record(f"{name}, line {number}")
    return json_object(line, name, number)


def json_object(line: bytes, name: str, number: int = 1) -> dict[str, Any]:
    """Parses an object, even with what loggers write and JSON forbids: NaN, or half of an emoji."""
    try:
        return _read_object(line)
    except (ValueError, RecursionError):
        pass
    text = decode(line, name, number)
    values = [value for value, _ in json_values(text, name, number)] if "{" in text[:4] else []
    if len(values) != 1 or not isinstance(values[0], dict):
        raise InputError(f"{name}, line {number}: is not one JSON object.")
    return values[0]


def _shape(
    mapped: Mapping[str, str], time: str | None, feedback: str | None, columns: tuple[str, ...]
) -> _LineFields:
    by_key = {column_key(column): column for column in columns}

    def first(keys: tuple[str, ...]) -> str | None:
        return next((by_key[key] for key in keys if key in by_key), None)

    times = _TIME_COLUMNS if time is None else (column_key(time),)
    rating = first(_FEEDBACK_COLUMNS if feedback is None else (column_key(feedback),))
    return _LineFields(plan_for(columns, mapped, "its fields"), first(times), first(_ID_COLUMNS), rating)


def _seconds(value: Any) -> float:
    if value is None:
        raise InputError("'time' is missing. If it has another name: --map time=NAME.")
    # Numbers first: some of them, such as 1701011402337, also read as a date with no dashes.
    if (seconds := _since_1970(value)) < _EARLIEST:
        with suppress(ValueError, OverflowError):
            seconds = seconds_of(str(value).strip().upper().removesuffix("UTC").rstrip())
    if not _EARLIEST <= seconds < _LATEST:
        raise InputError(
            "'time' must be ISO 8601 and in this century, such as 2027-03-01T09:30:00Z, not "
            f"{kind_of(value)}."
        )
    return seconds


def _since_1970(value: Any) -> float:
    """Converts a Unix time in s, ms, µs or ns to seconds. Only one unit gives a date in this century."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return 0
    return next((number / unit for unit in (1, 1e3, 1e6, 1e9) if number / unit < _LATEST), 0)


def _hash_of(row: Row) -> str:
    return hashlib.blake2b(msgspec.json.encode(row.values, enc_hook=str), digest_size=8).hexdigest()


def _without_extras(entry: Entry, trace_id: str, time: float) -> Entry:
    """Keeps only what scoring and a test case need, since logs also hold user names and the like."""
    case, trace = entry.case, entry.trace or Trace()
    question = "" if case.question == REDACTED else case.question
    shown = replace(
        trace,
        answer=None if trace.answer == REDACTED else trace.answer,
        retrieved=_without_redacted(trace.retrieved),
        reranked=_without_redacted(trace.reranked),
        context=_without_redacted(trace.context),
        searches=tuple(
            Search(s.query, _without_redacted(s.retrieved), _without_redacted(s.reranked))
            for s in trace.searches
        ),
    )
    kept = Case(
        trace_id,
        question,
        tags=case.tags,
        history=case.history,
        inputs=case.inputs,
        origin="real",
        metadata={"time": iso_time(time)},
    )
    return Entry(kept, shown)


def _without_redacted(chunks: Chunks | None) -> Chunks | None:
    return chunks and tuple(replace(c, text=None) if c.text == REDACTED else c for c in chunks)
