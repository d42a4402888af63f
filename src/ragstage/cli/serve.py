"""`ragstage serve`."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from ragstage.cli import monitor, options
from ragstage.cli.output import print_json
from ragstage.reports.progress import notice, progress

app = typer.Typer()


@app.command()
@options.judging(without=("rubrics",))
def serve(
    context: typer.Context,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen. Any but loopback needs a token.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = 8765,
    token: Annotated[
        str | None, typer.Option(envvar="RAGSTAGE_TOKEN", help="What visitors and exporters must give.")
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Another host name under which it is reached; repeatable."),
    ] = None,
    cases: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The test set that the app may change: evidence and pinned cases."),
    ] = None,
    corpus: options.Corpus = None,
    sample: monitor.Sample = 1,
    retention: monitor.Retention = None,
    k: monitor.TopK = None,
    backlog: monitor.Backlog = 10_000,
    webhook: monitor.Webhook = None,
    catch_up: monitor.CatchUp = False,
    scheduler: options.Scheduler = None,
    judge: options.JudgeName = "local",
    budget: monitor.DailyBudget = None,
    json: options.Json = False,
) -> None:
    """Browse runs, label cases and watch production in a browser."""
    from ragstage.formats.corpus import read_corpus
    from ragstage.reports.screen import Screen
    from ragstage.store.database import Database
    from ragstage.web import app as web
    from ragstage.web.guards import Access
    from ragstage.web.monitoring_receiver import Production

    access = Access(host, token, tuple(allow_host or ()))
    with progress("Reading the corpus"):
        chunks = read_corpus(corpus, notice) if corpus else []

    def announce(address: str) -> None:
        if json:
            print_json({"url": address})
        else:
            screen = Screen()
            screen.line(f"Serving the store in {database.folder}. Ctrl-C stops it.")
            screen.next_step("open this, and sign in with the token:" if token else "open this:", address)
        sys.stdout.flush()

    with Database() as database, suppress(KeyboardInterrupt):
        production = Production(monitor.monitor_settings(context), database, notice)
        site = web.create_app(database, access, cases=cases, corpus=chunks, production=production)
        web.serve(site, host, port, announce)
