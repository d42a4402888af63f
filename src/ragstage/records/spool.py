"""Keeps the bulk of a large run out of memory: its traces, and the details of its results.

They go to a temporary file that has no name and ends with its last reader. So a run that was loaded or
returned stays whole, whatever then happens to the store or the working folder.
"""

import os
import pickle
import tempfile
import threading
import weakref
from typing import IO, Generic, TypeVar

from ragstage.records.base import Record

T = TypeVar("T")

BYTES_IN_MEMORY = 32_000_000
"""A spool takes nothing until it has been offered this much, so most runs never use one."""


class Spooled(Record, Generic[T], frozen=True):
    """A value in a spool. Calling it reads a copy."""

    file: "_TemporaryFile"
    start: int
    size: int

    def __call__(self) -> T:
        value: T = pickle.loads(self.file.read(self.start, self.size))  # only this process wrote the file
        return value


class Spool:
    def __init__(self) -> None:
        self._offered = 0
        self._file: _TemporaryFile | None = None

    def offer(self, value: T) -> Spooled[T] | None:
        """Returns None where the caller is to keep the value: there is room, or it cannot be written."""
        try:
            pickled = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
            self._offered += len(pickled)
            if self._offered <= BYTES_IN_MEMORY:
                return None
            self._file = self._file or _TemporaryFile()
            return Spooled(self._file, self._file.append(pickled), len(pickled))
        except Exception:  # a full disk, or any error from an object in a user's metadata
            return None


class _TemporaryFile:
    def __init__(self) -> None:
        self._file: IO[bytes] = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close).atexit = False

    def append(self, content: bytes) -> int:
        with self._lock:
            start = self._file.seek(0, os.SEEK_END)
            if self._file.write(content) != len(content):
                raise OSError("the disk is full")
            return start

    def read(self, start: int, size: int) -> bytes:
        if hasattr(os, "pread"):  # forked processes share the file's position
            return os.pread(self._file.fileno(), size, start)
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)
