"""`ragstage run` and `ragstage rescore`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ragstage.cli import options
from ragstage.cli.config import was_typed
from ragstage.cli.output import notice, print_json, progress
from ragstage.errors import IncompleteError, InputError

if TYPE_CHECKING:
    from ragstage.records.run import Run
    from ragstage.records.settings import RunSettings
    from ragstage.store.database import Database
    from ragstage.workflows.plan import Job

app = typer.Typer()

_SOURCES = ("pipeline", "url", "command", "traces")
_INTERRUPTED = 130


def _of_pipeline(*names: str, **details: Any) -> Any:
    return typer.Option(*names, rich_help_panel="Pipeline", **details)


Note = Annotated[str | None, typer.Option(metavar="TEXT", help="What changed, for the history.")]
Full = Annotated[
    bool, typer.Option("--full", help="With --json or --out: include labels, chunks and claims.")
]


@app.command()
def run(
    context: typer.Context,
    cases: Annotated[str | None, typer.Argument(metavar="CASES", help="The test set.")] = None,
    pipeline: Annotated[
        str | None, _of_pipeline(metavar="P", help="app.py, app.py:name or module:name.")
    ] = None,
    url: Annotated[str | None, _of_pipeline(metavar="U", help="A service, called over HTTP.")] = None,
    command: Annotated[str | None, _of_pipeline(metavar="C", help="A program, called over stdio.")] = None,
    traces: Annotated[str | None, _of_pipeline(metavar="FILE", help="Recorded traces, by case id.")] = None,
    k: Annotated[
        int | None, _of_pipeline("-k", min=1, help="Chunks that enter the prompt: 5 unless given.")
    ] = None,
    candidates: Annotated[int, _of_pipeline(min=1, help="Chunks to retrieve for a reranker.")] = 50,
    timeout: Annotated[float, _of_pipeline(min=0.001, metavar="SECONDS", help="For one step.")] = 120,
    probes: Annotated[bool, _of_pipeline(help="Ask more about failed cases, to confirm verdicts.")] = True,
    gold: Annotated[
        bool, _of_pipeline("--gold", help="Also score the generator on the evidence alone.")
    ] = False,
    repeat: Annotated[int, _of_pipeline(min=1, help="Answers to average for each case.")] = 1,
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
    base_url: options.BaseUrl = None,
    model_dir: options.ModelDir = None,
    rubrics: options.Rubrics = None,
    rpm: options.Rpm = None,
    judge_timeout: options.JudgeTimeout = 60,
    budget: options.Budget = None,
    price: options.Price = None,
    dry_run: options.DryRun = False,
    json: options.Json = False,
    out: options.Out = None,
    full: Full = False,
) -> None:
    """Take a test set through a pipeline, and name the stage that loses answers."""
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
        _carry_out(job, database, dry_run=dry_run, json=json, out=out)


@app.command()
def rescore(
    context: typer.Context,
    name: options.RunName = "latest",
    metrics: options.Metrics = None,
    concurrency: options.Concurrency = 8,
    note: Note = None,
    judge: options.JudgeName = "local",
    base_url: options.BaseUrl = None,
    model_dir: options.ModelDir = None,
    rubrics: options.Rubrics = None,
    rpm: options.Rpm = None,
    judge_timeout: options.JudgeTimeout = 60,
    budget: options.Budget = None,
    price: options.Price = None,
    dry_run: options.DryRun = False,
    json: options.Json = False,
    out: options.Out = None,
    full: Full = False,
) -> None:
    """Score a saved run again, with another judge or other metrics. The pipeline is not called."""
    from dataclasses import replace

    from ragstage.store.database import Database
    from ragstage.workflows.rescore import rescoring

    with Database() as database:
        job = rescoring(name, database, options.judge_settings(context), tuple(metrics or ()))
        _carry_out(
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

    latest = RunStore(database).find("latest")
    if latest is None or latest.settings.cases is None or latest.rescores:
        raise InputError(
            "The last run did not come from 'ragstage run'. Name the test set: ragstage run CASES --resume."
        )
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
    return replace(latest.settings, judge=replace(latest.settings.judge, **judge), **limits)


def _carry_out(job: "Job", database: "Database", *, dry_run: bool, json: bool, out: Path | None) -> None:
    from dataclasses import replace

    from ragstage.workflows.evaluate import StoppedError, run_job
    from ragstage.workflows.parallel import run_to_end

    if dry_run:
        _estimate(replace(job, notify=notice), database, json)
        return
    try:
        # What a pipeline prints must not end up among the results.
        with progress("Scoring") as advance, redirect_stdout(sys.stderr):
            result = run_to_end(run_job(replace(job, progress=advance, notify=notice), database))
    except KeyboardInterrupt:
        notice("Stopped. What was done is saved: give the same command again with --resume.")
        raise typer.Exit(_INTERRUPTED) from None
    except StoppedError as error:
        report_run(error.run, json=json, out=out, full=job.keep_details)
        raise
    report_run(result, json=json, out=out, full=job.keep_details)
    if result.incomplete:
        name, worst = max(result.metrics.items(), key=lambda item: item[1].failed)
        raise IncompleteError(
            f"The run is incomplete: {worst.failed:,} of {result.total:,} {name} scores failed "
            f"({worst.reason})."
            if worst.failed
            else f"The run is incomplete: it holds {result.total:,} of {result.planned:,} cases."
        )


def _estimate(job: "Job", database: "Database", json: bool) -> None:

    from ragstage.reports.estimate import print_estimate
    from ragstage.store.cache import ReplyCache
    from ragstage.workflows.estimate import estimate
    from ragstage.workflows.parallel import run_to_end
    from ragstage.workflows.plan import planned

    async def estimated() -> Any:
        async with planned(job, database) as plan:
            settings = job.settings if plan.driver else job.settings.without_pipeline()
            return estimate(plan.entries, plan.metrics, settings, ReplyCache(database), plan.corpus, advance)

    with progress("Estimating") as advance, redirect_stdout(sys.stderr):
        costs = run_to_end(estimated())
    (print_json if json else print_estimate)(costs)


def report_run(
    result: "Run", *, json: bool, out: Path | None = None, full: bool = False, everything: bool = False
) -> None:
    from ragstage.formats.run_file import encode_run
    from ragstage.formats.writing import write_atomically

    encoded = encode_run(result, details=full) if json or out else b""
    if out:
        write_atomically(out, encoded)
    if json:
        sys.stdout.buffer.write(encoded)
    else:
        from ragstage.reports.terminal import print_run
        from ragstage.store.database import Database
        from ragstage.workflows.triage_review import analyse

        with Database() as database:
            print_run(result, analyse(result, [], database).taxonomy, everything=everything)
