"""`monitor TRACES...`: logs, read once or followed."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from ragstage.errors import IncompleteError, InputError
from ragstage.formats.encoding import named_encoding
from ragstage.formats.limits import MEGABYTE
from ragstage.formats.otlp import DOCUMENTS_DROPPED
from ragstage.monitor.logs import Logs, Stretch
from ragstage.monitor.records import Alert, Intake, LogPosition, MonitorSettings
from ragstage.monitor.store.state import MonitorState
from ragstage.monitor.store.traces import WatchedTraces
from ragstage.monitor.trace_lines import TraceLines, sampler
from ragstage.monitor.watch import Voice, Watch
from ragstage.records.run import MOST_FAILED_SHARE
from ragstage.store.database import Database

Progress = Callable[[int, int], None]

_SECONDS_BETWEEN_READINGS = 0.5
_FAULTS_SHOWN = 5


@dataclass(frozen=True)
class Outcome:
    intake: Intake
    new_alerts: list[Alert]
    incomplete: str | None


class Reader:
    def __init__(
        self,
        sources: Sequence[str],
        settings: MonitorSettings,
        database: Database,
        voice: Voice,
        follow: bool,
    ) -> None:
        self.intake = Intake()
        self._traces, self._notify, self._follow = WatchedTraces(database), voice.notify, follow
        self._lines = TraceLines(sampler(settings.sample), settings.columns)
        fresh = LogPosition(sample=settings.sample, columns=settings.columns, encoding=named_encoding())
        positions = self._traces.positions()
        self._logs = Logs(sources, positions, fresh, follow)
        self._any_good = follow or self._logs.was_begun()
        self._told: set[str] = set()
        self._first_fault: str | None = None
        for source in self._logs.absent():
            if not follow and Path(source).is_dir():
                raise InputError(f"{source}: holds no .jsonl, .json, .ndjson or .log file. Name the files.")
            if not follow:
                raise InputError(f"{source}: no such file.")
            self._notify(f"Waiting for {source} to appear.")

    async def read(self, progress: Progress = lambda done, total: None) -> None:
        """All that is new. A stretch at a time, so that Ctrl-C and the scorer get their turns."""
        stretches = self._logs.new_stretches()
        while stretch := await asyncio.to_thread(self._take_next, stretches):
            if stretch.position and stretch.size:
                progress(
                    stretch.position.offset // MEGABYTE,
                    max(stretch.size, stretch.position.offset) // MEGABYTE,
                )
        if self._first_fault and not self._any_good:
            raise InputError(f"No line is a trace. {self._first_fault} See docs/production.md.")

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_READINGS)
            try:
                await self.read()
            except InputError as error:  # such as a rotated log that is still being packed
                self._tell_once(str(error))

    def close(self) -> None:
        self._logs.close()

    def _take_next(self, stretches: Iterator[Stretch]) -> Stretch | None:
        if (stretch := next(stretches, None)) is None:
            return None
        harvest = self._lines.harvest(stretch)
        seen = Intake(harvest.lines, len(harvest.faults), harvest.spans_seen, len(harvest.span_faults))
        if harvest.lines > len(harvest.faults):
            self._any_good = True
        self._first_fault = self._first_fault or next(iter(harvest.faults), None)
        # Until a trace is found, no position is saved: the same mistake then gives the same error.
        position = (stretch.path, stretch.position) if stretch.position and self._any_good else None
        if harvest.lines or not stretch.unfinished:
            self.intake += self._traces.accept("files", seen, harvest.traces, harvest.spans, position)
        shown = self.intake.bad_lines + self.intake.bad_spans - seen.bad_lines - seen.bad_spans
        for fault in (harvest.faults + harvest.span_faults)[: max(_FAULTS_SHOWN - shown, 0)]:
            self._notify(f"Passed over {fault}")
        if stretch.unfinished and not self._follow:
            self.intake += Intake(lines=1, bad_lines=1)
            self._notify(f"{stretch.name}: the last line is cut short. It will be read once it is whole.")
        if any(span.cut_short for span in harvest.spans):
            self._tell_once(f"{stretch.name}: {DOCUMENTS_DROPPED}")
        return stretch

    def _tell_once(self, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            self._notify(message)


@contextmanager
def reading(
    sources: Sequence[str], settings: MonitorSettings, database: Database, voice: Voice, *, follow: bool
) -> Iterator[Reader]:
    lock = FileLock(database.folder / "monitor.lock", timeout=0)
    with database.explained():
        try:
            lock.acquire()
        except Timeout:
            raise InputError(
                f"Another 'ragstage monitor' is reading logs into {database.folder}. Give that one all the "
                "files, or set RAGSTAGE_STORE to another folder. With no files, 'ragstage monitor' shows the "
                "report."
            ) from None
    try:
        with closing(Reader(sources, settings, database, voice, follow)) as reader:
            yield reader
    finally:
        lock.release()


async def score_backlog(watch: Watch, database: Database, intake: Intake, progress: Progress) -> Outcome:
    scorer, total, done = watch.scorer, WatchedTraces(database).backlog("files"), 0

    known = {alert.id for alert in MonitorState(database).alerts()}

    def advance(traces: int) -> None:
        nonlocal done
        progress(done := done + traces, total)

    scorer.on_saved = advance
    try:
        changed = await watch.score_all()
    except IncompleteError as error:
        return Outcome(intake, _new(await watch.settle(), known), str(error))
    failed, scored = scorer.statuses["failed"], scorer.statuses["scored"]
    incomplete = None
    if scorer.over_budget:
        incomplete = (
            f"The day's budget ran out before {scorer.over_budget:,} of the traces were judged. "
            "Give a larger --daily-budget today, or --catch-up on another day."
        )
    elif failed > MOST_FAILED_SHARE * (failed + scored):
        incomplete = (
            f"{failed:,} of {failed + scored:,} judged scores failed ({scorer.last_failure}). The same "
            "command tries them again."
        )
    return Outcome(intake, _new(changed, known), incomplete)


def _new(changed: list[Alert], known: set[int]) -> list[Alert]:
    return [alert for alert in changed if alert.id not in known]


async def follow_logs(reader: Reader, watch: Watch) -> None:
    """Until it is cancelled."""
    tasks = [asyncio.create_task(work) for work in (reader.follow(), watch.forever())]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
