"""The connection: where the store lives, its migrations, and transactions."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Self

import msgspec
from filelock import FileLock, Timeout

from ragstage.errors import InputError, RagstageError

_SCRIPTS = sorted(Path(__file__).parents[1].glob("*/migrations/*.sql"), key=lambda script: script.name)
"""Each package keeps the scripts for its own tables. They are numbered in one sequence."""
_FILE_NAME = "ragstage.db"
_ROWS_PER_PAGE = 500
_SETTINGS = """
PRAGMA foreign_keys = ON;
PRAGMA synchronous = NORMAL;  -- in WAL mode this survives kill -9; only a power cut loses the last writes
PRAGMA cache_size = -32768;  -- 32 MB: a batch of texts touches pages all over their index
"""


class StoreError(RagstageError):
    """The store cannot be read or written."""


def store_folder(folder: str | os.PathLike[str] | None = None) -> Path:
    return Path(folder or os.environ.get("RAGSTAGE_STORE") or ".ragstage")


class Database:
    """One connection that threads may share. Other processes may use the same store at the same time."""

    def __init__(self, folder: str | os.PathLike[str] | None = None, *, only_reading: bool = False) -> None:
        """Opens the store. With `only_reading`, a read-only store opens and a missing one is empty."""
        self.folder = store_folder(folder).absolute()  # a pipeline may change the working folder
        self._file = self.folder / _FILE_NAME
        self._lock = threading.RLock()
        with self.explained():
            if only_reading and not self._file.exists():
                self._connection = _connect(":memory:")
                self._migrate()
                return
            try:
                self._open()
            except (sqlite3.OperationalError, OSError):
                if not only_reading:
                    raise
                # Even a reader makes an index of the log, which "immutable" does without.
                self._connection = self._connect_as("mode=ro" if self._has_log() else "immutable=1")
                if self._version(self._connection) < len(_SCRIPTS):
                    raise

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self._lock, self.explained():
            return self._connection.execute(sql, parameters).fetchall()

    @contextmanager
    def pages(self, sql: str, parameters: Sequence[Any] = ()) -> Iterator[Iterator[list[Any]]]:
        """Gives the rows a page at a time, all as of one moment. Other threads wait until the block ends."""
        with self._lock, self.explained(), closing(self._connection.execute(sql, parameters)) as cursor:
            yield iter(lambda: cursor.fetchmany(_ROWS_PER_PAGE), [])

    def value(self, sql: str, parameters: Sequence[Any] = ()) -> Any:
        """Returns the first column of the first row, or None if there is no row."""
        return next((row[0] for row in self.rows(sql, parameters)), None)

    def write(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        with self.transaction() as connection:
            connection.execute(sql, parameters)

    @contextmanager
    def exclusive(self, name: str, if_taken: str) -> Iterator[None]:
        """Holds the lock `name` until the block or the process ends. If another has it, raises `if_taken`."""
        with self.explained():
            try:
                lock = FileLock(self.folder / f"{name}.lock", timeout=0).acquire()
            except Timeout:
                raise InputError(if_taken) from None
        with lock:
            yield

    def is_locked(self, name: str) -> bool:
        """Whether some process is inside `exclusive(name)` now."""
        path = self.folder / f"{name}.lock"
        try:
            with FileLock(path, timeout=0) if path.exists() else nullcontext():
                return False
        except OSError as error:
            return isinstance(error, Timeout)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Opens a transaction: all of the writes inside happen, or none."""
        with self._lock, self.explained(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield self._connection

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turns trouble with the store, or with a value read from it, into a `StoreError`."""
        try:
            yield
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise
        except (sqlite3.OperationalError, OSError) as error:
            raise StoreError(
                f"The store in {self.folder} cannot be used: {error}. What it holds is kept. Check the "
                "disk's free space and permissions, or set RAGSTAGE_STORE to another folder."
            ) from error
        except (sqlite3.DatabaseError, msgspec.DecodeError, UnicodeDecodeError) as error:
            raise StoreError(
                f"The store in {self.folder} is damaged: {error}. Restore it from a copy, or move it aside "
                f"to start an empty one; 'sqlite3 {_FILE_NAME} .recover' may save much of it."
            ) from error

    def _open(self) -> None:
        if not self._file.exists():
            self._prepare_folder()
        elif self._has_log():  # closing a connection that can write would fold the log into a newer store
            with closing(self._connect_as("mode=ro")) as reader:
                self._version(reader)
        self._connection = _connect(str(self._file))
        try:
            if self._version(self._connection) < len(_SCRIPTS):
                # SQLite does not wait for another process while it switches to WAL mode.
                with FileLock(self.folder / "migration.lock"):
                    self._connection.execute("PRAGMA journal_mode = WAL")
                    self._migrate()
            self._connection.executescript(_SETTINGS)
        except BaseException:
            self.close()
            raise

    def _prepare_folder(self) -> None:
        """Makes the folder and hides it from git, unless it holds other files. Safe after a failed try."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        ignore = self.folder / ".gitignore"
        if all(path == ignore and not path.stat().st_size for path in self.folder.iterdir()):
            ignore.write_text("*\n")

    def _has_log(self) -> bool:
        try:
            return self._file.with_name(f"{_FILE_NAME}-wal").stat().st_size > 0
        except FileNotFoundError:
            return False

    def _connect_as(self, mode: str) -> sqlite3.Connection:
        return _connect(f"{self._file.absolute().as_uri()}?{mode}", uri=True)

    def _version(self, connection: sqlite3.Connection) -> int:
        version = int(connection.execute("PRAGMA user_version").fetchone()[0])
        if version > len(_SCRIPTS):
            raise StoreError(
                f"The store in {self.folder} was written by a newer ragstage, and is left as it is. "
                "Upgrade ragstage, or set RAGSTAGE_STORE to another folder."
            )
        return version

    def _migrate(self) -> None:
        done = self._version(self._connection)
        for number, script in enumerate(_SCRIPTS[done:], done + 1):
            self._connection.executescript(
                f"BEGIN IMMEDIATE; {script.read_text()}; PRAGMA user_version = {number}; COMMIT"
            )


class Tables:
    """The base of each class that reads and writes a group of tables."""

    def __init__(self, database: Database) -> None:
        self._database = database


def _connect(name: str, *, uri: bool = False) -> sqlite3.Connection:
    return sqlite3.connect(name, timeout=60, isolation_level=None, check_same_thread=False, uri=uri)
