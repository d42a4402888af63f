"""A command's streams, and what it prints to them."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TextIO

from ragstage.errors import InputError
from ragstage.reports.progress import progress

if TYPE_CHECKING:
    from ragstage.store.database import Database


class _PipeSafeFile(io.FileIO):
    """Drops what nobody reads, so that `| head` neither stops a run nor changes a gate's exit status."""

    _is_lost = False

    def write(self, data: Any) -> int:
        if not self._is_lost:
            try:
                return super().write(data)
            except OSError as error:
                self._is_lost = True
                if self.fileno() == 1 and not isinstance(error, BrokenPipeError):
                    raise InputError(f"The output cannot be written: {error.strerror}.") from error
        return len(data)


def pipe_safe_stream(stream: TextIO) -> TextIO:
    """The stream, changed to ignore a closed pipe and to escape characters that its encoding lacks."""
    if not isinstance(stream, io.TextIOWrapper):
        return stream
    if stream.isatty():
        stream.reconfigure(errors="backslashreplace")
        return stream
    buffer = io.BufferedWriter(_PipeSafeFile(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(buffer, stream.encoding, "backslashreplace", line_buffering=True)


def print_json(value: Any) -> None:
    import msgspec

    sys.stdout.buffer.write(msgspec.json.encode(value, enc_hook=str) + b"\n")


@contextmanager
def reading_store(doing: str = "Reading the run") -> Iterator["Database"]:
    """The store, for a command that saves nothing in it. Print the results afterwards."""
    from ragstage.store.database import Database

    with Database(only_reading=True) as database, progress(doing):
        yield database
