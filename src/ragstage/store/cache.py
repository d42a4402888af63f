"""Judges' replies, kept so that nothing is paid for twice."""

from ragstage.store.database import Database


class ReplyCache:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, key: str) -> bytes | None:
        rows = self._database.rows("SELECT value FROM cache WHERE key = ?", (key,))
        return rows[0][0] if rows else None

    def put(self, key: str, value: bytes) -> None:
        with self._database.transaction() as connection:
            connection.execute("INSERT OR REPLACE INTO cache VALUES (?, ?)", (key, value))
