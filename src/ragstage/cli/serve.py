"""`ragstage serve`."""

import sys
from contextlib import suppress
from pathlib import Path

import click

from ragstage.commands import options
from ragstage.commands.output import print_json
from ragstage.monitor import commands as monitor
from ragstage.reports.progress import notice, progress


@click.command()
@click.option(
    "--host", metavar="ADDRESS", default="127.0.0.1", help="Where to listen. Any but loopback needs a token."
)
@click.option(
    "--port", metavar="N", type=click.IntRange(0, 65535), default=8765, help="0 takes any free port."
)
@click.option(
    "--token",
    envvar="RAGSTAGE_TOKEN",
    metavar="TOKEN",
    show_envvar=True,
    help="What visitors and exporters must give.",
)
@click.option(
    "--allow-host",
    metavar="NAME",
    multiple=True,
    help="Another host name under which it is reached; repeatable.",
)
@click.option(
    "--cases",
    metavar="FILE",
    type=Path,
    help="The test set that the app may change: evidence and pinned cases.",
)
@options.corpus
@monitor.monitor_options(without="columns")
@options.encoding
@options.json
@options.judging(without=("rubrics", "budget"))
@click.pass_context
def serve(
    context: click.Context,
    /,
    host: str,
    port: int,
    token: str | None,
    allow_host: tuple[str, ...],
    cases: Path | None,
    corpus: str | None,
    json: bool,
    **_: object,
) -> None:
    """Browse runs, label cases and watch production in a browser."""
    from ragstage.formats.corpus import read_corpus
    from ragstage.monitor.service import MonitorService
    from ragstage.reports.screen import Screen
    from ragstage.store.database import Database
    from ragstage.web import app as web
    from ragstage.web.guards import Access

    access = Access(host, token, allow_host)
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
        production = MonitorService(monitor.monitor_settings(context), database, notice)
        site = web.create_app(database, access, cases=cases, corpus=chunks, production=production)
        web.serve(site, host, port, announce)
