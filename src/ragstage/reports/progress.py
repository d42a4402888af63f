"""Progress and notices, which go to stderr."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[int, int], None]
"""Takes how much is done, and the total."""

READING_INPUTS = "Reading the inputs"
_SECONDS_BETWEEN_LOG_LINES = 10
_SECONDS_BETWEEN_DRAWINGS = 0.1
_QUIET_SECONDS = 1


def notice(message: str) -> None:
    from ragstage.reports.screen import printable

    print(printable(message), file=sys.stderr, flush=True)


@contextmanager
def progress(doing: str, *, first: str | None = None, owns_stderr: bool = True) -> Iterator[Advance]:
    """Yields a function to call with (done, total): a bar on a terminal, and a line now and then in a log.

    `first` says what goes on until that function is first called. Quick work shows nothing.
    `owns_stderr` lets the bar replace `sys.stderr`, to keep other output above itself. A library may not.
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
    with _display(on_terminal, owns_stderr) as show:
        # On a thread, because reading and summarizing count nothing, and a slow case holds the count up.
        reporter = threading.Thread(target=report, daemon=True)
        reporter.start()
        try:
            yield advance
        finally:
            ended.set()
            reporter.join()


@contextmanager
def _display(on_terminal: bool, owns_stderr: bool) -> Iterator[Callable[[str, int, int | None], None]]:
    if not on_terminal:
        yield lambda line, done, total: notice(line)
        return

    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True, force_jupyter=False)
    with Progress(console=console, transient=True, redirect_stdout=False, redirect_stderr=owns_stderr) as bar:
        task = bar.add_task("", total=None, visible=False)
        yield lambda line, done, total: bar.update(
            task, description=line, completed=done, total=total, visible=True
        )
