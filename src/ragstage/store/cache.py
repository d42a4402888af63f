"""Judges' replies, kept so that nothing is paid for twice."""

from collections.abc import Iterable, Iterator

from ragstage.redaction import redact_json
from ragstage.store.database import Tables

_PAGE = 1000


class ReplyCache(Tables):
    def get(self, key: str) -> bytes | None:
        rows = self._database.rows("SELECT value FROM cache WHERE key = ?", (key,))
        return rows[0][0] if rows else None

    def put(self, key: str, value: bytes) -> None:
        self._database.write("INSERT OR REPLACE INTO cache VALUES (?, ?)", (key, redact_json(value)))

    def items(self) -> Iterator[tuple[str, bytes]]:
        """Yields the replies in the order of their keys."""
        after = ""
        query = "SELECT key, value FROM cache WHERE key > ? ORDER BY key LIMIT ?"
        while rows := self._database.rows(query, (after, _PAGE)):
            yield from ((key, redact_json(value)) for key, value in rows)
            after = rows[-1][0]

    def add_missing(self, items: Iterable[tuple[str, bytes]]) -> int:
        """Adds all of those that are new or, if reading them fails, none. Returns how many."""
        with self._database.transaction() as connection:
            return max(connection.executemany("INSERT OR IGNORE INTO cache VALUES (?, ?)", items).rowcount, 0)
