"""The connection: where the store lives, its migrations, and transactions."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from filelock import FileLock

from ragstage.errors import RagstageError

_MIGRATIONS = Path(__file__).parent / "migrations"
_FILE_NAME = "ragstage.db"


class StoreError(RagstageError):
    """The store cannot be read or written."""


def store_folder(folder: str | os.PathLike[str] | None = None) -> Path:
    return Path(folder or os.environ.get("RAGSTAGE_STORE") or ".ragstage")


class Database:
    """One connection that threads may share. Other processes may use the same store at the same time."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self.folder = store_folder(folder)
        self._lock = threading.RLock()
        with self._explained():
            if not self.folder.exists():
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                (self.folder / ".gitignore").write_text("*\n")
            self._connection = sqlite3.connect(
                self.folder / _FILE_NAME, timeout=60, isolation_level=None, check_same_thread=False
            )
            self._migrate()
            # In WAL mode this survives kill -9; only a power cut can lose the last transactions.
            self._connection.execute("PRAGMA synchronous = NORMAL")
            self._connection.execute("PRAGMA foreign_keys = ON")

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self._lock, self._explained():
            return self._connection.execute(sql, parameters).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """All of the writes inside happen, or none."""
        with self._lock, self._explained(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield self._connection

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _version(self) -> int:
        return int(self._connection.execute("PRAGMA user_version").fetchone()[0])

    def _migrate(self) -> None:
        scripts = sorted(_MIGRATIONS.glob("*.sql"))
        if self._version() > len(scripts):
            self.close()
            raise StoreError(
                f"The store in {self.folder} was written by a newer ragstage, and is left as it is. "
                "Upgrade ragstage, or set RAGSTAGE_STORE to another folder."
            )
        if self._version() == len(scripts):
            return
        # SQLite does not wait for another process while it switches to WAL mode.
        with FileLock(self.folder / "migration.lock"):
            self._connection.execute("PRAGMA journal_mode = WAL")
            done = self._version()
            for number, script in enumerate(scripts[done:], done + 1):
                self._connection.executescript(
                    f"BEGIN IMMEDIATE; {script.read_text()}; PRAGMA user_version = {number}; COMMIT"
                )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise
        except (sqlite3.DatabaseError, OSError) as error:
            raise StoreError(
                f"The store in {self.folder} cannot be used: {error}. What it holds is kept. Check the "
                "disk's free space and permissions, or set RAGSTAGE_STORE to another folder."
            ) from error
