"""`ragstage run` and `ragstage rescore`."""

from dataclasses import replace

import click

from ragstage.cli.jobs import carry_out
from ragstage.commands import options
from ragstage.errors import InputError
from ragstage.records.options import option_values, settings_from
from ragstage.records.settings import JUDGE_OPTIONS, JobOptions, run_settings
from ragstage.reports.progress import progress

_MAY_CHANGE_ON_RESUME = (*JUDGE_OPTIONS, "timeout", "scheduler")


@click.command()
@options.of_run
@click.pass_context
def run(context: click.Context, /, cases: str | None, resume: bool, **_: object) -> None:
    """Run a test set, and name the stage that loses answers."""
    from ragstage.run.provenance import latest_settings
    from ragstage.store.database import Database
    from ragstage.store.runs import RunStore

    if cases is None and not resume:
        raise InputError("Name the test set: ragstage run CASES. 'ragstage init' writes an example of one.")
    job = options.job(context)
    with Database() as database:
        if cases is None:  # the last run's settings, with any judge or limit that is typed now
            last = latest_settings(RunStore(database))
            typed = {
                name: value for name, value in options.typed(context).items() if name in _MAY_CHANGE_ON_RESUME
            }
            stored = option_values(last) | option_values(last.judge) | {"concurrency": last.concurrency}
            job = replace(job, settings=run_settings(stored | typed))
        carry_out(job, database, settings_from(JobOptions, context.params))


@click.command()
@options.run
@options.named("metrics", "note", "dry_run", "encoding", "json", "out", "full", *JUDGE_OPTIONS)
@click.pass_context
def rescore(context: click.Context, /, name: str, metrics: tuple[str, ...], **_: object) -> None:
    """Score a saved run again, with another judge or other metrics. The pipeline is not called."""
    from ragstage.formats.outputs import RUN_FILE, check_output
    from ragstage.run.rescore import rescoring
    from ragstage.store.database import Database

    given = settings_from(JobOptions, context.params)
    check_output(given.out, RUN_FILE, [name])
    with Database() as database:
        with progress("Reading the run"):
            job = rescoring(name, database, options.judge_settings(context), metrics)
        carry_out(replace(job, note=given.note or job.note), database, given)
