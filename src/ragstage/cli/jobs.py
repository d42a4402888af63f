"""Carrying out a job in a terminal: its progress, Ctrl-C, its report and its exit status."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ragstage.commands.output import print_json, reading_store
from ragstage.errors import INTERRUPTED, IncompleteError
from ragstage.records.settings import JobOptions
from ragstage.reports.progress import READING_INPUTS, Advance, notice, progress

if TYPE_CHECKING:
    from ragstage.records.run import Run
    from ragstage.run.plan import Job
    from ragstage.store.database import Database


def carry_out(job: "Job", database: "Database", given: JobOptions) -> None:
    """Runs the job, or only estimates it, and prints the result."""
    from ragstage.calibration import with_current_status
    from ragstage.diagnosis.gaps import shortfall
    from ragstage.formats.outputs import RUN_FILE, check_output, files_of
    from ragstage.run.evaluate import StoppedError, run_job
    from ragstage.run.parallel import run_to_end

    check_output(given.out, RUN_FILE, files_of(job.settings))
    job = replace(job, keep_details=given.full, notify=notice, on_stuck=exit_now)
    if given.dry_run:
        _estimate(job, database, given.json)
        return
    try:
        with resumable("Scoring") as advance:
            job = replace(job, progress=advance)
            result = with_current_status(run_to_end(run_job(job, database)), database)
    except StoppedError as error:
        report_run(error.run, json=given.json, out=given.out, full=given.full)
        raise
    report_run(result, json=given.json, out=given.out, full=given.full)
    if result.incomplete:
        name, worst = max(result.metrics.items(), key=lambda item: item[1].failed)
        raise IncompleteError(
            f"The run is incomplete: {worst.failed:,} of {result.total:,} {name} scores failed "
            f"({worst.reason})."
            if worst.incomplete
            else f"The run is incomplete: {shortfall(result)}."
        )


@contextmanager
def resumable(doing: str, first: str = READING_INPUTS) -> Iterator[Advance]:
    """Shows the progress of work that calls the user's code, and says how to go on if it is cut short."""
    from ragstage.store.database import StoreError

    try:
        with progress(doing, first=first) as advance, _printing_to_stderr():
            yield advance
    except KeyboardInterrupt:
        notice("Stopped. What was done is saved: give the same command again with --resume.")
        sys.exit(INTERRUPTED)
    except StoreError as error:
        raise StoreError(
            f"{error} With --resume, the same command repeats nothing that was saved."
        ) from error


def exit_now(message: str) -> None:
    """The main thread is held by a step, so the program cannot end in the usual way."""
    notice(f"Error: {message}")
    os._exit(IncompleteError.exit_status)


@contextmanager
def _printing_to_stderr() -> Iterator[None]:
    """What a pipeline prints, or a program or C library that it calls, must not end up among the results."""
    results = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(results, 1)
        os.close(results)


def _estimate(job: "Job", database: "Database", json: bool) -> None:
    from ragstage.reports.estimate import print_estimate
    from ragstage.run.estimate import estimate
    from ragstage.run.finding.in_runs import RunFinder
    from ragstage.run.parallel import run_to_end
    from ragstage.run.plan import planned
    from ragstage.store.cache import ReplyCache

    async def estimated() -> Any:
        async with planned(job, database) as plan:
            settings = job.settings if plan.driver else job.settings.without_pipeline()
            finding = RunFinder(plan, ReplyCache(database)).likely_samples()
            return estimate(
                plan.entries, [*plan.metrics], settings, plan.judge, plan.corpus, advance, finding
            )

    with progress("Estimating", first=READING_INPUTS) as advance, _printing_to_stderr():
        costs = run_to_end(job.carried_out(estimated))
    (print_json if json else print_estimate)(costs)


def report_run(
    result: "Run", *, json: bool, out: Path | None = None, full: bool = False, everything: bool = False
) -> None:
    from ragstage.formats.outputs import RUN_FILE, write_output
    from ragstage.formats.run_file import encode_run

    with progress("Writing the run"):
        encoded = encode_run(result, details=full) if json or out else b""
    if out:
        write_output(out, encoded, RUN_FILE)
    if json:
        sys.stdout.buffer.write(encoded)
    else:
        from ragstage.reports.terminal import print_run
        from ragstage.triage.report import follow_up_section
        from ragstage.triage.review import analyse

        with reading_store() as database:
            follow_up = follow_up_section(analyse(result, [], database))
        print_run(result, [follow_up], everything=everything)
