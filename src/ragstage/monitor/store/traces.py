"""Sampled production traces, from their arrival to the end of the retention period."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import msgspec

from ragstage.monitor.records import (
    DAY,
    HOUR,
    Feedback,
    Intake,
    LoggedTrace,
    LogPosition,
    Source,
    TraceSignals,
    TraceVerdict,
)
from ragstage.monitor.store.lines import add_feedback, add_lines, key_of, with_feedback
from ragstage.monitor.store.state import SET_VALUE, add_intake
from ragstage.monitor.store.sums import add_to_sums
from ragstage.records.span import Span
from ragstage.records.trace import Entry
from ragstage.redaction import encode_redacted, redact_json, redact_message
from ragstage.store.database import Database, Tables

MOST_SPANS = 2000
"""Of one trace."""
SECONDS_AFTER_ROOT, SECONDS_WITHOUT_ROOT = 2, 60
"""How long a trace waits for more spans. One that comes later still has it scored again."""

_EXPIRED_AT_ONCE = 2000
_MOST_ROUTES = 1000
_WATCH = "INSERT OR IGNORE INTO watched (key, id, source, time, received, due) VALUES (?, ?, ?, ?, ?, ?)"
_encode = msgspec.json.Encoder(enc_hook=str).encode
_decode_entry = msgspec.json.Decoder(Entry).decode
_decode_span = msgspec.json.Decoder(Span).decode
_decode_counted = msgspec.json.Decoder(TraceSignals).decode


class PendingTrace(NamedTuple):
    key: int
    revision: int
    entry: Entry | None
    spans: list[Span]
    """Where there are any, the entry is to be made from them."""
    counted: TraceSignals | None


class ScoredTrace(NamedTuple):
    waiting: PendingTrace
    entry: Entry | None = None
    counted: TraceSignals | None = None
    """None for spans that turned out to hold no RAG step."""
    unjudged: bool = False
    reasons: Mapping[str, str] = {}
    """By signal, why it has no value."""
    verdict: TraceVerdict | None = None


class OldestWaiting(NamedTuple):
    time: float
    received: float


class WatchedTraces(Tables):
    def __init__(self, database: Database) -> None:
        super().__init__(database)
        database.rows("PRAGMA secure_delete = ON")  # or expired text would stay in the file's free space

    def accept(
        self,
        source: Source,
        seen: Intake,
        traces: Sequence[LoggedTrace] = (),
        spans: Sequence[Span] = (),
        position: tuple[str, LogPosition] | None = None,
        feedback: Sequence[tuple[str, Feedback]] = (),
    ) -> Intake:
        """Saves traces and the log's position as one, so that a crash neither loses nor repeats any."""
        now = time.time()
        by_trace = defaultdict(list)
        for span in spans:
            by_trace[span.trace_id].append(span)
        with self._database.transaction() as connection:
            new = add_lines(connection, source, traces, now)
            intake = seen + Intake(sampled=new, repeats=len(traces) - new)
            routes = self._routes() if any(span.error for span in spans) else set()
            for of_one in by_trace.values():
                intake += _add_spans(connection, source, of_one, now, routes)
            add_feedback(connection, feedback, now)
            add_intake(connection, intake)
            if intake.sampled:
                connection.execute(SET_VALUE, ("arrived", now))
            if position:
                connection.execute(
                    "INSERT OR REPLACE INTO log_positions VALUES (?, ?)", (position[0], _encode(position[1]))
                )
        return intake

    def learn_routes(self, source: Source, seen: set[str | None]) -> set[str]:
        """Notes routes that lead to a RAG step, queues their earlier failures, and returns all routes."""
        known = self._routes()
        new = {route for route in seen if route} - known
        if not new or len(known) >= _MOST_ROUTES:
            return known
        with self._database.transaction() as connection:
            connection.executemany(SET_VALUE, [(f"route.{route}", 1) for route in new])
            failed = connection.execute(
                "SELECT trace, received, span FROM spans "
                "WHERE root AND json_type(CAST(span AS TEXT), '$.error') IS NOT NULL"
            )
            for key, received, stored in failed.fetchall():
                if (root := _decode_span(stored)).route in new:
                    row = (key, root.trace_id, source, root.start / 1e9, received, 0)
                    add_intake(connection, Intake(sampled=connection.execute(_WATCH, row).rowcount))
                    connection.execute("UPDATE watched SET due = coalesce(due, 0) WHERE key = ?", (key,))
        return known | new

    def _routes(self) -> set[str]:
        rows = self._database.rows("SELECT name FROM monitor_state WHERE name GLOB 'route.*'")
        return {name.removeprefix("route.") for (name,) in rows}

    def positions(self) -> dict[str, LogPosition]:
        rows = self._database.rows("SELECT path, position FROM log_positions")
        return {path: msgspec.json.decode(position, type=LogPosition) for path, position in rows}

    def backlog(self, *sources: Source) -> int:
        query = "SELECT count(*) FROM watched WHERE source = ? AND due IS NOT NULL"
        return sum(self._database.value(query, (source,)) for source in sources)

    def oldest_waiting(self, source: Source) -> OldestWaiting | None:
        query = (
            "SELECT time, received FROM watched WHERE source = ? AND due IS NOT NULL ORDER BY time LIMIT 1"
        )
        return next((OldestWaiting(*row) for row in self._database.rows(query, (source,))), None)

    def newest(self, not_after: float) -> float | None:
        newest: float | None = self._database.value(
            "SELECT max(time) FROM watched WHERE time <= ?", (not_after,)
        )
        return newest

    def last_arrival(self) -> float | None:
        last: float | None = self._database.value(
            "SELECT coalesce(max(received), (SELECT value FROM monitor_state WHERE name = 'arrived')) "
            "FROM watched"
        )
        return last

    def unjudged(self) -> int:
        query = "SELECT count(*) FROM watched WHERE unjudged IS NOT NULL AND due IS NULL"
        return int(self._database.value(query))

    def due(self, source: Source, by: float, most: int) -> list[PendingTrace]:
        """Returns the traces that are due for scoring, the oldest first."""
        rows = self._database.rows(
            "SELECT key, revision, entry, counted FROM watched "
            "WHERE source = ? AND due IS NOT NULL AND due <= ? ORDER BY time LIMIT ?",
            (source, by, most),
        )
        spans = defaultdict(list)
        for key, span in self._database.rows(
            "SELECT trace, span FROM spans WHERE trace IN (SELECT value FROM json_each(?))",
            (_encode([row[0] for row in rows]).decode(),),
        ):
            spans[key].append(_decode_span(span))
        return [
            PendingTrace(
                key,
                revision,
                entry and _decode_entry(entry),
                spans[key],
                counted and _decode_counted(counted),
            )
            for key, revision, entry, counted in rows
        ]

    def save(self, results: Sequence[ScoredTrace]) -> None:
        """Saves scores and adds them to the sums. Earlier scores of the same trace are removed first."""
        now = time.time()
        with self._database.transaction() as connection:
            changes: list[tuple[TraceSignals, int]] = []
            for waiting, entry, scores, unjudged, _, verdict in results:
                row = connection.execute(
                    "SELECT counted, feedback FROM watched WHERE key = ?", (waiting.key,)
                ).fetchone()
                if row is None:  # it expired meanwhile
                    continue
                counted = scores and with_feedback(scores, row[1])
                changes += [(_decode_counted(row[0]), -1)] if row[0] else []
                changes += [(counted, 1)] if counted else []
                connection.execute(
                    "UPDATE watched SET due = CASE revision WHEN ? THEN NULL ELSE due END, "
                    "unjudged = ?, judge = ?, counted = ?, entry = coalesce(?, entry), "
                    "verdict = coalesce(?, CASE judge WHEN ?3 THEN verdict END) WHERE key = ?",
                    (
                        waiting.revision,
                        now if unjudged else None,
                        counted and counted.judge,
                        counted and _encode(counted),
                        encode_redacted(entry) if entry and waiting.spans else None,
                        verdict and encode_redacted(verdict),
                        waiting.key,
                    ),
                )
            add_to_sums(connection, changes)
            for signal, reason in {k: v for result in results for k, v in result.reasons.items()}.items():
                connection.execute(SET_VALUE, (f"reason.{signal}", redact_message(reason)))

    def judge_again(self, source: Source, since: float, other_than: str | None = None) -> None:
        """Queues the traces left unjudged `since` then, and those not scored by the judge `other_than`."""
        update = "UPDATE watched SET due = 0 WHERE due IS NULL AND source = ? AND "
        with self._database.transaction() as connection:
            connection.execute(update + "unjudged IS NOT NULL AND unjudged >= ?", (source, since))
            if other_than:
                connection.execute(update + "judge != ?", (source, other_than))

    def take_over(self, judge: str) -> None:
        """Leaves the receiver's traces that this judge has not scored to `ragstage monitor`."""
        self._database.write(
            "UPDATE watched SET source = 'files' WHERE source = 'receiver' "
            "AND (due IS NOT NULL OR unjudged IS NOT NULL OR judge != ?)",
            (judge,),
        )

    def worst(
        self, signal: str, tag: str | None, hours: tuple[int, int], lowest: bool, most: int
    ) -> list[int]:
        rows = self._database.rows(
            "SELECT key FROM (SELECT key, time, CAST(counted AS TEXT) AS c FROM watched "
            "WHERE time >= ? AND time < ?) WHERE json_type(c, ?3) = 'real' "
            "AND (?4 IS NULL OR ?4 IN (SELECT value FROM json_each(c, '$.tags'))) "
            "ORDER BY json_extract(c, ?3) * ?5, time DESC LIMIT ?6",
            (hours[0] * HOUR, hours[1] * HOUR, f"$.values.{signal}", tag, 1 if lowest else -1, most),
        )
        return [key for (key,) in rows]

    def scored(self, keys: Sequence[int]) -> dict[int, tuple[Entry, TraceSignals]]:
        """Returns those of the traces that are still kept, in the order asked for."""
        query = "SELECT entry, counted FROM watched WHERE key = ? AND counted IS NOT NULL"
        found = ((key, row) for key in keys for row in self._database.rows(query, (key,)))
        return {key: (_decode_entry(entry), _decode_counted(counted)) for key, (entry, counted) in found}

    def expire(self, days: float, examples: Collection[int]) -> None:
        """Deletes the text that arrived too long ago, and what is that much older than the newest trace.

        So an old log can still be looked into. An alert's examples go by their arrival alone.
        """
        now = time.time()
        newest = self._database.value("SELECT max(time) FROM watched")
        arrived, happened = now - days * DAY, min(now, newest or now) - days * DAY
        while keys := self._database.rows(
            "SELECT key FROM watched WHERE received < ? UNION ALL SELECT key FROM watched WHERE time < ? "
            "AND due IS NULL AND key NOT IN (SELECT value FROM json_each(?)) LIMIT ?",
            (arrived, happened, _encode(list(examples)).decode(), _EXPIRED_AT_ONCE),
        ):
            with self._database.transaction() as connection:
                connection.executemany("INSERT OR IGNORE INTO expired VALUES (?)", keys)
                connection.executemany("DELETE FROM spans WHERE trace = ?", keys)
                connection.executemany("DELETE FROM watched WHERE key = ?", keys)
        with self._database.transaction() as connection:
            connection.execute("DELETE FROM watched_replies WHERE received < ?", (arrived,))
            connection.execute("DELETE FROM early_feedback WHERE received < ?", (arrived,))
            connection.execute(  # the spans of traces that never showed a RAG step
                "DELETE FROM spans WHERE received < ? AND trace NOT IN (SELECT key FROM watched) "
                "AND received >= coalesce((SELECT value FROM monitor_state WHERE name = 'swept'), 0)",
                (now - HOUR,),
            )
            connection.execute(SET_VALUE, ("swept", now - HOUR))
        # While the store is open anywhere, its log keeps the pages as they were.
        self._database.rows("PRAGMA wal_checkpoint(TRUNCATE)")


class ExpiringReplies(Tables):
    """The judge's cache for production traces."""

    def get(self, key: str) -> bytes | None:
        rows = self._database.rows("SELECT value FROM watched_replies WHERE key = ?", (key,))
        return rows[0][0] if rows else None

    def put(self, key: str, value: bytes) -> None:
        self._database.write(
            "INSERT OR REPLACE INTO watched_replies VALUES (?, ?, ?)", (key, time.time(), redact_json(value))
        )


def _add_spans(
    connection: sqlite3.Connection, source: Source, spans: list[Span], now: float, routes: set[str]
) -> Intake:
    key = key_of(spans[0].trace_id)
    if connection.execute("SELECT 1 FROM expired WHERE key = ?", (key,)).fetchone():
        return Intake()
    held = dict(connection.execute("SELECT id, root FROM spans WHERE trace = ?", (key,)).fetchall())
    fresh = list({span.id: span for span in spans if span.id not in held}.values())
    new = fresh[: MOST_SPANS - len(held)]
    connection.executemany(
        "INSERT INTO spans VALUES (?, ?, ?, ?, ?)",
        [(key, span.id, now, span.parent is None, encode_redacted(span)) for span in new],
    )
    first = False
    if new:
        rooted = any(held.values()) or any(span.parent is None for span in new)
        due = now + (SECONDS_AFTER_ROOT if rooted else SECONDS_WITHOUT_ROOT)
        began = min(span.start for span in new) / 1e9
        known = connection.execute(
            "UPDATE watched SET due = ?, revision = revision + 1, time = min(time, ?), source = ? "
            "WHERE key = ?",
            (due, began, source, key),
        ).rowcount
        if first := not known and any(s.role != "other" or (s.error and s.route in routes) for s in new):
            connection.execute(_WATCH, (key, spans[0].trace_id, source, began, now, due))
    return Intake(sampled=int(first), bad_spans=len(fresh) - len(new))
