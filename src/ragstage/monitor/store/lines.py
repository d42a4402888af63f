"""Saves a log's lines: each trace once, and users' feedback with its trace."""

import hashlib
import sqlite3
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from ragstage.monitor.records import FEEDBACK, Feedback, LoggedTrace, Source, TraceSignals
from ragstage.monitor.store.sums import add_to_sums
from ragstage.records.trace import Entry, Trace
from ragstage.redaction import encode_redacted, redact

_encode_sorted = msgspec.json.Encoder(enc_hook=str, order="deterministic").encode


def key_of(identity: str | bytes) -> int:
    encoded = identity.encode() if isinstance(identity, str) else identity
    return int.from_bytes(hashlib.blake2b(encoded, digest_size=8, person=b"key").digest(), signed=True)


def add_lines(
    connection: sqlite3.Connection, source: Source, traces: Sequence[LoggedTrace], now: float
) -> int:
    """Saves the traces that the store has not had, and returns how many those are.

    Counters start again and clocks are coarse, so an id and a time may stand for several requests. A line
    is a repeat if it also has the same content, as in a copy of another format, or the same text, which
    another --map or release may read otherwise.
    """
    new = 0
    for logged in traces:
        entry, id_and_time = logged.entry, f"{logged.entry.case.id} {logged.time:.3f}"
        key = key_of(id_and_time.encode() + _encode_sorted(entry))
        line_key = key_of(f"{id_and_time} {logged.line_hash}")
        first_release_key = key_of(id_and_time)
        known = connection.execute(
            "SELECT key, entry FROM watched WHERE key IN (?1, ?3) "
            "UNION ALL SELECT key, NULL FROM expired WHERE key IN (?1, ?2, ?3)",
            (key, line_key, first_release_key),
        ).fetchall()
        same = [one for one, kept in known if one != first_release_key or not kept or _is_same(kept, entry)]
        if not same:
            new += 1
            connection.execute("INSERT INTO expired VALUES (?)", (line_key,))
            connection.execute(
                "INSERT INTO watched (key, id, source, time, received, due, entry, feedback) "
                "VALUES (?, ?, ?, ?, ?, 0, ?, ?)",
                (key, entry.case.id, source, logged.time, now, encode_redacted(entry), logged.feedback),
            )
        elif logged.feedback is not None:
            _set_feedback(connection, same[0], logged.feedback)
    return new


def _is_same(stored: bytes, entry: Entry) -> bool:
    """Compares a trace that the first release kept, in those of its fields that every release reads alike."""

    def essentials(one: Entry) -> list[object]:
        trace = one.trace or Trace()
        lists = (trace.retrieved, trace.reranked, trace.context)
        chunks = [chunks and [(chunk.text, chunk.score) for chunk in chunks] for chunks in lists]
        return [one.case.question, one.case.tags or None, trace.answer, trace.error, trace.latency, *chunks]

    earlier, later = essentials(redact(msgspec.json.decode(stored, type=Entry))), essentials(redact(entry))
    return all(old is None or old == new for old, new in zip(earlier, later, strict=True))


def add_feedback(connection: sqlite3.Connection, given: Sequence[tuple[str, Feedback]], now: float) -> None:
    """Gives each value to the latest trace with its id. One whose trace is not there yet waits for it."""
    connection.executemany(
        "INSERT OR REPLACE INTO early_feedback VALUES (?, ?, ?)", [(*one, now) for one in given]
    )
    arrived = connection.execute(
        "SELECT id, early.feedback, key, max(time) FROM early_feedback AS early CROSS JOIN watched "
        "USING (id) GROUP BY id"
    )
    for trace_id, feedback, key, _ in arrived.fetchall():
        _set_feedback(connection, key, feedback)
        connection.execute("DELETE FROM early_feedback WHERE id = ?", (trace_id,))


def with_feedback(counted: TraceSignals, feedback: Feedback | None) -> TraceSignals:
    return counted if feedback is None else replace(counted, values=counted.values | {FEEDBACK: feedback})


def _set_feedback(connection: sqlite3.Connection, key: int, feedback: Feedback) -> None:
    """Corrects the sums of a trace that is scored already. The judge is not asked again."""
    update = "UPDATE watched SET feedback = ? WHERE key = ? RETURNING counted"
    for (stored,) in connection.execute(update, (feedback, key)).fetchall():
        if stored:
            before = msgspec.json.decode(stored, type=TraceSignals)
            after = with_feedback(before, feedback)
            connection.execute(
                "UPDATE watched SET counted = ? WHERE key = ?", (msgspec.json.encode(after), key)
            )
            add_to_sums(connection, [(before, -1), (after, 1)])
