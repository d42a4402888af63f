"""Results go to stdout; progress and notices go to stderr."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_SECONDS_BETWEEN_LOG_LINES = 10
_QUIET_SECONDS = 1


def print_json(value: Any) -> None:
    import msgspec

    sys.stdout.buffer.write(msgspec.json.encode(value, enc_hook=str) + b"\n")


def notice(message: str) -> None:
    from ragstage.reports.screen import printable

    print(printable(message), file=sys.stderr, flush=True)


@contextmanager
def progress(doing: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function to call with (done, total): a bar on a terminal, and a line now and then in a log."""
    if not sys.stderr.isatty():
        due = time.monotonic() + _QUIET_SECONDS

        def log(done: int, total: int) -> None:
            nonlocal due
            if time.monotonic() >= due:
                due = time.monotonic() + _SECONDS_BETWEEN_LOG_LINES
                notice(f"{doing}: {done:,} of {total:,}")

        yield log
        return

    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(doing, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
