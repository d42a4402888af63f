"""`ragstage run` and `ragstage rescore`."""

from typing import TYPE_CHECKING, Annotated

import typer

from ragstage.cli import options
from ragstage.cli.config import was_typed
from ragstage.cli.jobs import carry_out
from ragstage.errors import InputError
from ragstage.reports.progress import progress

if TYPE_CHECKING:
    from ragstage.records.settings import RunSettings
    from ragstage.store.database import Database

app = typer.Typer()

_SOURCES = ("pipeline", "url", "command", "traces")


Note = Annotated[str | None, typer.Option(metavar="TEXT", help="What changed, for the history.")]


@app.command()
@options.judging()
def run(
    context: typer.Context,
    cases: Annotated[str | None, typer.Argument(metavar="CASES", help="The test set.")] = None,
    pipeline: Annotated[
        str | None, typer.Option(metavar="NAME", help="app.py, app.py:name or module:name.")
    ] = None,
    url: Annotated[str | None, typer.Option(metavar="URL", help="A service, called over HTTP.")] = None,
    command: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="A program, called over stdio.")
    ] = None,
    traces: Annotated[str | None, typer.Option(metavar="FILE", help="Recorded traces, by case id.")] = None,
    k: Annotated[
        int | None,
        typer.Option("-k", metavar="N", min=1, help="Chunks that enter the prompt: 5 unless given."),
    ] = None,
    candidates: Annotated[
        int, typer.Option(metavar="N", min=1, help="Chunks to retrieve for a reranker.")
    ] = 50,
    timeout: Annotated[float, typer.Option(min=0.001, metavar="SECONDS", help="For one step.")] = 120,
    probes: Annotated[bool, typer.Option(help="Ask more about failed cases, to confirm verdicts.")] = True,
    gold: Annotated[
        bool, typer.Option("--gold", help="Also score the generator on the evidence alone.")
    ] = False,
    repeat: Annotated[int, typer.Option(metavar="N", min=1, help="Answers to average for each case.")] = 1,
    corpus: options.Corpus = None,
    metrics: options.Metrics = None,
    columns: options.Columns = None,
    tags: Annotated[
        list[str] | None, typer.Option("--tag", metavar="TAG", help="Only these cases; repeatable.")
    ] = None,
    smoke: Annotated[
        bool, typer.Option("--smoke", help="Only cases tagged smoke, or else a fixed 20.")
    ] = False,
    concurrency: options.Concurrency = 8,
    scheduler: options.Scheduler = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with a stopped run, and retry failures.")
    ] = False,
    note: Note = None,
    judge: options.JudgeName = "local",
    dry_run: options.DryRun = False,
    json: options.Json = False,
    out: options.Out = None,
    full: options.Full = False,
) -> None:
    """Run a test set, and name the stage that loses answers."""
    from ragstage.records.endpoint import Endpoint
    from ragstage.records.settings import RunSettings
    from ragstage.store.database import Database
    from ragstage.workflows.plan import Job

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
        metrics=tuple(metrics or ()),
        judge=options.judge_settings(context),
        gold=gold,
        probes=probes,
        concurrency=concurrency,
        timeout=timeout,
        tags=tuple(tags or ()),
        smoke=smoke,
        repeat=repeat,
        scheduler=scheduler,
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


@app.command()
@options.judging()
def rescore(
    context: typer.Context,
    name: options.RunName = "latest",
    metrics: options.Metrics = None,
    note: Note = None,
    judge: options.JudgeName = "local",
    dry_run: options.DryRun = False,
    json: options.Json = False,
    out: options.Out = None,
    full: options.Full = False,
) -> None:
    """Score a saved run again, with another judge or other metrics. The pipeline is not called."""
    from dataclasses import replace

    from ragstage.store.database import Database
    from ragstage.workflows.rescore import rescoring

    with Database() as database:
        with progress("Reading the run"):
            job = rescoring(name, database, options.judge_settings(context), tuple(metrics or ()))
        carry_out(
            replace(job, note=note or job.note, keep_details=full),
            database,
            dry_run=dry_run,
            json=json,
            out=out,
        )


def _of_latest_run(context: typer.Context, typed: "RunSettings", database: "Database") -> "RunSettings":
    """For a bare --resume: the last run's settings, with any limit or judge that is typed now."""
    from msgspec.structs import replace

    from ragstage.store.runs import RunStore
    from ragstage.workflows.provenance import latest_settings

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
