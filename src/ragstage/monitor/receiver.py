"""Taking in an OTLP export request. A span is in the store before its sender is told so."""

from collections.abc import Callable

from ragstage.formats.otlp import DOCUMENTS_DROPPED, spans_of_json, spans_of_protobuf
from ragstage.monitor.records import Intake, MonitorSettings
from ragstage.monitor.store.traces import MOST_SPANS, WatchedTraces
from ragstage.monitor.trace_lines import json_object, sampler
from ragstage.store.database import Database


class Receiver:
    def __init__(self, settings: MonitorSettings, database: Database, notify: Callable[[str], None]) -> None:
        self._traces, self._notify = WatchedTraces(database), notify
        self._wanted, self._most_waiting = sampler(settings.sample), settings.backlog
        self._told_of_dropped = False

    def is_full(self) -> bool:
        full = self._traces.backlog("receiver") >= self._most_waiting
        if full:
            self._traces.accept("receiver", Intake(refused=1))
        return full

    def receive(self, body: bytes, *, protobuf: bool) -> tuple[int, str]:
        """How many spans were rejected, and why."""
        if protobuf:
            batch = spans_of_protobuf(body, self._wanted)
        else:
            batch = spans_of_json(json_object(body, "the body"), self._wanted)
        seen = Intake(spans=batch.seen, bad_spans=len(batch.faults))
        rejected = self._traces.accept("receiver", seen, spans=batch.spans).bad_spans
        if not self._told_of_dropped and any(span.cut_short for span in batch.spans):
            self._told_of_dropped = True
            self._notify(f"In a trace that came in, {DOCUMENTS_DROPPED}")
        return rejected, batch.faults[0] if batch.faults else f"a trace may have {MOST_SPANS:,} spans at most"
