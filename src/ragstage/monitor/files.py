"""`monitor TRACES...`: logs, read once or followed."""

import asyncio
import math
import signal
import sys
import time
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any, NamedTuple

from ragstage.commands.output import print_json
from ragstage.errors import INTERRUPTED, IncompleteError, InputError, JudgeUnavailableError, RagstageError
from ragstage.formats.encoding import named_encoding
from ragstage.formats.limits import MEGABYTE
from ragstage.formats.otlp import DOCUMENTS_DROPPED
from ragstage.monitor.alerts import with_examples
from ragstage.monitor.logs import LogBatch, Logs
from ragstage.monitor.records import Alert, Intake, LogPosition
from ragstage.monitor.report import describe, intake_sentence
from ragstage.monitor.settings import MonitorSettings
from ragstage.monitor.store.state import MonitorState
from ragstage.monitor.store.traces import WatchedTraces
from ragstage.monitor.trace_lines import TraceLines, sampler
from ragstage.monitor.watch import MonitorLoop
from ragstage.reports.progress import notice, progress
from ragstage.reports.screen import printable
from ragstage.store.database import Database

Progress = Callable[[int, int], None]

_SECONDS_BETWEEN_READINGS = 0.5
_SECONDS_TO_FINISH = 5
_FAULTS_SHOWN = 5


class MonitorOutcome(NamedTuple):
    intake: Intake
    new_alerts: list[Alert]
    incomplete: str | None
    """Why some traces were left without scores."""


def monitor_logs(
    sources: Sequence[str], settings: MonitorSettings, database: Database, *, follow: bool, json: bool
) -> MonitorOutcome:
    """Reads and scores what is new in the logs. With `follow`, it goes on until Ctrl-C and prints alerts.

    With no logs, it catches up on the traces that the store keeps, wherever they came from.
    """
    results = sys.stdout

    def print_alert(alert: Alert) -> None:
        with redirect_stdout(results):
            if json:
                print_json({"state": alert.state, "alert": with_examples(database, alert)})
            else:
                print(printable(describe(alert)))
            results.flush()

    async def work() -> MonitorOutcome:
        async with MonitorLoop(settings, database, "files", notice) as watch:
            if not sources:
                watch.scorer.take_over()
            with progress("Reading (MB)") as advance:
                await reader.read(advance)
            if follow:
                notice(f"{intake_sentence(reader.intake)} Following; Ctrl-C stops.")
                await _run_together(reader.follow(), watch.forever(print_alert))
            with progress("Scoring") as advance:
                return await _score_backlog(watch, database, reader.intake, advance)

    async def finish() -> None:
        """Takes in what was written since the last reading, and scores it if that is quick."""
        await reader.read_again()
        async with MonitorLoop(settings, database, "files", notice) as watch:
            with suppress(TimeoutError, RagstageError):  # the report says what still waits
                async with asyncio.timeout(_SECONDS_TO_FINISH):
                    while await watch.scorer.score_round(time.time()):
                        pass
            for alert in await watch.settle():
                print_alert(alert)

    if_taken = (
        f"Another 'ragstage monitor' is reading logs into {database.folder}. Give that one all the files, "
        "or set RAGSTAGE_STORE to another folder. With no files, 'ragstage monitor' shows the report."
    )
    signal.signal(signal.SIGTERM, _as_ctrl_c)
    with (
        database.exclusive("monitor", if_taken),
        redirect_stdout(sys.stderr),  # what a user's judge prints must not end up among the results
    ):
        reader = LogReader(sources, settings, database, follow)
        try:
            return asyncio.run(work())
        except KeyboardInterrupt:
            if follow:
                with suppress(KeyboardInterrupt):  # a second one does not wait
                    asyncio.run(finish())
                return MonitorOutcome(reader.intake, [], None)
            notice("Stopped. What was read is saved: the same command goes on from there.")
            sys.exit(INTERRUPTED)


def _as_ctrl_c(number: int, frame: Any) -> None:
    handler = signal.getsignal(signal.SIGINT)  # a shell's background job ignores it
    (handler if callable(handler) else signal.default_int_handler)(number, frame)


class LogReader:
    def __init__(
        self, sources: Sequence[str], settings: MonitorSettings, database: Database, follow: bool
    ) -> None:
        self.intake = Intake()
        self._traces, self._follow = WatchedTraces(database), follow
        self._lines = TraceLines(sampler(settings.sample), settings.columns)
        fresh = LogPosition(sample=settings.sample, columns=settings.columns, encoding=named_encoding())
        positions = self._traces.positions()
        self._logs = Logs(sources, positions, fresh)
        self._any_good = follow or self._logs.were_read_before()
        self._warned: set[str] = set()
        self._first_fault: str | None = None
        for source in self._logs.absent():
            if not follow and Path(source).is_dir():
                raise InputError(f"{source}: holds no .jsonl, .json, .ndjson or .log file. Name the files.")
            if not follow:
                raise InputError(f"{source}: no such file.")
            notice(f"Waiting for {source} to appear.")

    async def read(self, advance: Progress = lambda done, total: None) -> None:
        """Reads all that is new, a batch at a time, so that Ctrl-C and scoring are not held up."""
        batches = self._logs.new_batches()
        while batch := await asyncio.to_thread(self._take_next, batches):
            if batch.position and batch.size:
                done = batch.position.offset
                advance(done // MEGABYTE, max(batch.size, done) // MEGABYTE)
        if self._first_fault and not self._any_good:
            raise InputError(f"No line is a trace. {self._first_fault} See docs/production.md.")

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_READINGS)
            await self.read_again()

    async def read_again(self) -> None:
        try:
            await self.read()
        except InputError as error:  # such as a rotated log that is still being packed
            self._warn_once(str(error))

    def _take_next(self, batches: Iterator[LogBatch]) -> LogBatch | None:
        if (batch := next(batches, None)) is None:
            return None
        parsed = self._lines.parse(batch)
        seen = Intake(parsed.lines, len(parsed.faults), parsed.spans_seen, len(parsed.span_faults))
        if parsed.lines > len(parsed.faults):
            self._any_good = True
        self._first_fault = self._first_fault or next(iter(parsed.faults), None)
        # Until a trace is found, no position is saved: the same mistake then gives the same error.
        position = (batch.path, batch.position) if batch.position and self._any_good else None
        if parsed.lines or not batch.unfinished:
            self.intake += self._traces.accept(
                "files", seen, parsed.traces, parsed.spans, position, parsed.feedback
            )
        shown = self.intake.bad_lines + self.intake.bad_spans - seen.bad_lines - seen.bad_spans
        for fault in (parsed.faults + parsed.span_faults)[: max(_FAULTS_SHOWN - shown, 0)]:
            notice(f"Passed over {fault}")
        if batch.unfinished and not self._follow:
            self.intake += Intake(lines=1, bad_lines=1)
            notice(f"{batch.name}: the last line is cut short. It will be read once it is whole.")
        if any(span.cut_short for span in parsed.spans):
            self._warn_once(f"{batch.name}: {DOCUMENTS_DROPPED}")
        return batch

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            notice(message)


async def _score_backlog(
    watch: MonitorLoop, database: Database, intake: Intake, advance: Progress
) -> MonitorOutcome:
    total = WatchedTraces(database).backlog("files")
    known = {alert.id for alert in MonitorState(database).alerts()}
    watch.scorer.on_saved = lambda done: advance(done, total)
    try:
        while await watch.scorer.score_round(math.inf):  # no more spans will come, so no trace waits for them
            pass
        incomplete = watch.scorer.shortfall()
    except IncompleteError as error:
        incomplete = str(error)
    except JudgeUnavailableError:
        await watch.settle()  # the webhook is told, though this command ends in an error
        raise
    return MonitorOutcome(
        intake, [alert for alert in await watch.settle() if alert.id not in known], incomplete
    )


async def _run_together(*work: Coroutine[Any, Any, None]) -> None:
    """Runs until one part fails or all are cancelled, and raises that error with no group around it."""
    tasks = [asyncio.create_task(part) for part in work]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
