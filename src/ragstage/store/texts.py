"""Chunk texts, each stored once however many cases and runs retrieve it."""

import sqlite3
import zlib
from collections.abc import Callable, Collection

import msgspec
from msgspec.structs import replace

from ragstage.records.trace import Trace
from ragstage.store.database import Database


def texts_of(trace: Trace) -> list[str]:
    return [chunk.text for chunk in trace.all_chunks if chunk.text]


def with_texts(trace: Trace, swap: Callable[[str], str]) -> Trace:
    """Swaps each chunk's text: for its number when it is saved, and back when it is loaded."""
    return trace.with_chunks(lambda chunk: replace(chunk, text=swap(chunk.text)) if chunk.text else chunk)


def save_texts(connection: sqlite3.Connection, texts: Collection[str]) -> dict[str, str]:
    """Saves new texts, and returns the number of each. The checksum only narrows the search."""
    checksums = {text: zlib.crc32(text.encode()) for text in texts}
    known = connection.execute(
        "SELECT text, number FROM texts WHERE checksum IN (SELECT value FROM json_each(?))",
        (msgspec.json.encode(list(checksums.values())).decode(),),
    )
    numbers = {text: str(number) for text, number in known}
    (last,) = connection.execute("SELECT coalesce(max(number), 0) FROM texts").fetchone()
    new = [
        (n, checksums[text], text)
        for n, text in enumerate((t for t in checksums if t not in numbers), last + 1)
    ]
    connection.executemany("INSERT INTO texts VALUES (?, ?, ?)", new)
    return numbers | {text: str(number) for number, _, text in new}


def load_texts(database: Database, numbers: Collection[str]) -> dict[str, str]:
    rows = database.rows(
        "SELECT number, text FROM texts WHERE number IN (SELECT value FROM json_each(?))",
        (f"[{','.join(numbers)}]",),
    )
    texts = {str(number): text for number, text in rows if isinstance(text, str)}
    if not all(map(texts.__contains__, numbers)):
        with database.explained():
            raise sqlite3.DatabaseError("a chunk's text is missing")
    return texts
