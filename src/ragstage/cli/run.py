"""`ragstage run` and `ragstage rescore`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ragstage.cli.jobs import carry_out
from ragstage.commands import options
from ragstage.commands.config import was_typed
from ragstage.errors import InputError
from ragstage.reports.progress import progress

if TYPE_CHECKING:
    from ragstage.records.settings import RunSettings
    from ragstage.store.database import Database


_SOURCES = ("pipeline", "url", "command", "traces")


note_option = click.option("--note", metavar="TEXT", help="What changed, for the history.")


@click.command()
@click.argument("cases", required=False, help="The test set.")
@click.option("--pipeline", metavar="NAME", help="app.py, app.py:name or module:name.")
@click.option("--url", metavar="URL", help="A service, called over HTTP.")
@click.option("--command", metavar="COMMAND", help="A program, called over stdio.")
@click.option("--traces", metavar="FILE", help="Recorded traces, by case id.")
@click.option("-k", metavar="N", type=click.IntRange(1), help="Chunks that enter the prompt: 5 unless given.")
@click.option(
    "--candidates", metavar="N", type=click.IntRange(1), default=50, help="Chunks to retrieve for a reranker."
)
@click.option("--timeout", metavar="SECONDS", type=options.Number(0.001), default=120, help="For one step.")
@click.option("--probes/--no-probes", default=True, help="Ask more about failed cases, to confirm verdicts.")
@click.option("--gold", is_flag=True, help="Also score the generator on the evidence alone.")
@click.option(
    "--repeat", metavar="N", type=click.IntRange(1), default=1, help="Answers to average for each case."
)
@options.corpus
@options.metrics
@options.columns
@click.option("--tag", "tags", metavar="TAG", multiple=True, help="Only these cases; repeatable.")
@click.option("--smoke", is_flag=True, help="Only cases tagged smoke, or else a fixed 20.")
@options.scheduler
@click.option("--resume", is_flag=True, help="Go on with a stopped run, or retry a run's errors.")
@note_option
@options.judge
@options.dry_run
@options.encoding
@options.json
@options.out
@options.full
@options.judging()
@click.pass_context
def run(
    context: click.Context,
    /,
    cases: str | None,
    k: int | None,
    candidates: int,
    timeout: float,
    probes: bool,
    gold: bool,
    repeat: int,
    corpus: str | None,
    metrics: tuple[str, ...],
    columns: tuple[str, ...],
    tags: tuple[str, ...],
    smoke: bool,
    concurrency: int,
    scheduler: str | None,
    resume: bool,
    note: str | None,
    dry_run: bool,
    json: bool,
    out: Path | None,
    full: bool,
    **_: object,
) -> None:
    """Run a test set, and name the stage that loses answers."""
    from ragstage.records.endpoint import Endpoint
    from ragstage.records.settings import RunSettings
    from ragstage.run.plan import Job
    from ragstage.store.database import Database

    # What is typed takes the place of the source in ragstage.toml, and so does a typed file of traces.
    typed = [name for name in _SOURCES if was_typed(context, name)]
    prefer_recorded = not typed and was_typed(context, "cases")
    settings = RunSettings(
        **{name: context.params[name] for name in typed or _SOURCES},
        cases=cases,
        corpus=corpus,
        columns=options.pairs(columns, "--map"),
        k=k,
        candidates=candidates,
        metrics=metrics,
        judge=options.judge_settings(context),
        gold=gold,
        probes=probes,
        concurrency=None
        if context.get_parameter_source("concurrency") is click.ParameterSource.DEFAULT
        else concurrency,
        timeout=timeout,
        tags=tags,
        smoke=smoke,
        repeat=repeat,
        scheduler=scheduler,
        encoding=context.params["encoding"],
    )
    if cases is None and not resume:
        raise InputError("Name the test set: ragstage run CASES. 'ragstage init' writes an example of one.")
    endpoint = context.obj.section("endpoint", Endpoint, {})
    with Database() as database:
        settings = _of_latest_run(context, settings, database) if cases is None else settings
        job = Job(
            settings,
            endpoint=endpoint,
            note=note,
            resume=resume,
            prefer_recorded=prefer_recorded,
            keep_details=full,
        )
        carry_out(job, database, dry_run=dry_run, json=json, out=out)


@click.command()
@options.run
@options.metrics
@note_option
@options.judge
@options.dry_run
@options.encoding
@options.json
@options.out
@options.full
@options.judging()
@click.pass_context
def rescore(
    context: click.Context,
    /,
    name: str,
    metrics: tuple[str, ...],
    note: str | None,
    dry_run: bool,
    json: bool,
    out: Path | None,
    full: bool,
    **_: object,
) -> None:
    """Score a saved run again, with another judge or other metrics. The pipeline is not called."""
    from dataclasses import replace

    from ragstage.formats.outputs import RUN_FILE, check_output
    from ragstage.run.rescore import rescoring
    from ragstage.store.database import Database

    check_output(out, RUN_FILE, [name])
    with Database() as database:
        with progress("Reading the run"):
            job = rescoring(name, database, options.judge_settings(context), metrics)
        carry_out(
            replace(job, note=note or job.note, keep_details=full),
            database,
            dry_run=dry_run,
            json=json,
            out=out,
        )


def _of_latest_run(context: click.Context, typed: "RunSettings", database: "Database") -> "RunSettings":
    """For a bare --resume: the last run's settings, with any limit or judge that is typed now."""
    from msgspec.structs import replace

    from ragstage.run.provenance import latest_settings
    from ragstage.store.runs import RunStore

    latest = latest_settings(RunStore(database))
    judge = {
        field: getattr(typed.judge, field)
        for field in typed.judge.__struct_fields__
        if was_typed(context, options.JUDGE_PARAMETERS.get(field, field))
    }
    limits = {
        name: getattr(typed, name)
        for name in ("concurrency", "timeout", "scheduler")
        if was_typed(context, name)
    }
    return replace(latest, judge=replace(latest.judge, **judge), **limits)
