"""`ragstage sweep`."""

from dataclasses import replace
from pathlib import Path

import click

from ragstage.cli.jobs import exit_now, resumable
from ragstage.commands import options
from ragstage.commands.output import print_json
from ragstage.errors import InputError
from ragstage.records.options import settings_from
from ragstage.records.settings import RUN_OPTIONS
from ragstage.reports.progress import notice
from ragstage.sweep.settings import SWEEP_OPTIONS, Grid, SweepSettings, read_vary


@click.command()
@options.declared(*SWEEP_OPTIONS.values())
@options.named(*(name for name in RUN_OPTIONS if name not in ("traces", "full")))
@click.option("--all", "everything", is_flag=True, help="List every setting.")
@click.pass_context
def sweep(
    context: click.Context,
    /,
    cases: str | None,
    dry_run: bool,
    json: bool,
    out: Path | None,
    everything: bool,
    **_: object,
) -> None:
    """Find the best k, chunk size or prompt, and prove the gain."""
    from ragstage.formats.outputs import check_output, files_of
    from ragstage.reports.terminal import print_sections
    from ragstage.run.parallel import run_to_end
    from ragstage.store.database import Database
    from ragstage.sweep.output import KINDS, format_for, show_sweep
    from ragstage.sweep.report import estimate_section
    from ragstage.sweep.search import SweepStoppedError, estimate_sweep, run_sweep

    if cases is None:
        raise InputError("Name the test set: ragstage sweep CASES --vary k=2,4,8.")
    asked = settings_from(SweepSettings, context.params)
    grid, job = Grid(read_vary(asked.vary)), replace(options.job(context), notify=notice, on_stuck=exit_now)
    if out:
        check_output(out, KINDS[format_for(out)], files_of(job.settings))
    with Database() as database:
        if dry_run:
            with resumable("Estimating"):
                costs = run_to_end(estimate_sweep(job, asked, grid, database))
            print_json(costs) if json else print_sections([estimate_section(costs)])
            return
        try:
            with resumable("Trying settings", first="Building and searching") as advance:
                found = run_to_end(run_sweep(replace(job, progress=advance), asked, grid, database))
        except SweepStoppedError as error:
            show_sweep(error.sweep, json=json, out=out, everything=everything)
            raise
    show_sweep(found, json=json, out=out, everything=everything)
