"""Results go to stdout; progress and notices go to stderr."""

import io
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TextIO

from ragstage.errors import InputError

if TYPE_CHECKING:
    from ragstage.store.database import Database

_SECONDS_BETWEEN_LOG_LINES = 10
_SECONDS_BETWEEN_DRAWINGS = 0.1
_QUIET_SECONDS = 1


class _Outlet(io.FileIO):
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


def sturdy(stream: TextIO) -> TextIO:
    """The stream, able to outlast its reader and to take characters that its encoding lacks."""
    if not isinstance(stream, io.TextIOWrapper):
        return stream
    if stream.isatty():
        stream.reconfigure(errors="backslashreplace")
        return stream
    buffer = io.BufferedWriter(_Outlet(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(buffer, stream.encoding, "backslashreplace", line_buffering=True)


def print_json(value: Any) -> None:
    import msgspec

    sys.stdout.buffer.write(msgspec.json.encode(value, enc_hook=str) + b"\n")


def notice(message: str) -> None:
    from ragstage.reports.screen import printable

    print(printable(message), file=sys.stderr, flush=True)


@contextmanager
def progress(doing: str, *, first: str | None = None) -> Iterator[Callable[[int, int], None]]:
    """Yields a function to call with (done, total): a bar on a terminal, and a line now and then in a log.

    `first` says what goes on until that function is first called. Quick work shows nothing.
    """
    state: tuple[str, int, int | None] = (first or doing, 0, None)
    ended = threading.Event()

    def advance(done: int, total: int) -> None:
        nonlocal state
        state = doing, done, total

    def report() -> None:
        pause: float = _QUIET_SECONDS
        while not ended.wait(pause):
            what, done, total = state
            show(f"{what}: {done:,} of {total:,}" if done else f"{what}...", done, total)
            pause = _SECONDS_BETWEEN_DRAWINGS if on_terminal else _SECONDS_BETWEEN_LOG_LINES

    on_terminal = sys.stderr.isatty()
    with _display(on_terminal) as show:
        # On a thread, because reading and summarizing count nothing, and a slow case holds the count up.
        reporter = threading.Thread(target=report, daemon=True)
        reporter.start()
        try:
            yield advance
        finally:
            ended.set()
            reporter.join()


@contextmanager
def _display(on_terminal: bool) -> Iterator[Callable[[str, int, int | None], None]]:
    if not on_terminal:
        yield lambda line, done, total: notice(line)
        return

    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None, visible=False)
        yield lambda line, done, total: bar.update(
            task, description=line, completed=done, total=total, visible=True
        )


@contextmanager
def reading_store(doing: str = "Reading the run") -> Iterator["Database"]:
    """The store, for a command that saves nothing in it. Print the results afterwards."""
    from ragstage.store.database import Database

    with Database(only_reading=True) as database, progress(doing):
        yield database
