"""`ragstage import` and `ragstage push`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ragstage.commands import options
from ragstage.commands.output import print_json, reading_store
from ragstage.errors import InputError
from ragstage.reports.progress import progress

if TYPE_CHECKING:
    from ragstage.sharing.records import ImportedRun


@click.command("import")
@click.argument("file", metavar="RUN_FILE", type=Path, help="A file from 'ragstage run --out FILE --full'.")
@options.json
def import_(file: Path, json: bool) -> None:
    """Add a run from CI or a colleague to the history."""
    from ragstage.formats.run_file import read_run
    from ragstage.sharing.importing import import_run
    from ragstage.store.database import Database

    with progress("Importing the run"):
        run = read_run(file)
        with Database() as database:
            imported = import_run(run, database)
    print_json(imported) if json else _print(imported, "the store", "ragstage history")


@click.command()
@options.run
@click.option("--to", metavar="URL", help="The address of the team's 'ragstage serve'.")
@click.option(
    "--token", envvar="RAGSTAGE_TOKEN", metavar="TOKEN", show_envvar=True, help="That server's token."
)
@click.option("--no-details", is_flag=True, help="Leave out each case's labels, chunks and claims.")
@click.option("--allow-http", is_flag=True, help="Send to another machine without encryption.")
@options.json
def push(
    name: str, to: str | None, token: str | None, no_details: bool, allow_http: bool, json: bool
) -> None:
    """Send a run to the history of a shared 'ragstage serve'."""
    from ragstage.run.loading import load_saved_run
    from ragstage.sharing.sending import push_run

    if not to:
        raise InputError(f"Name the server: ragstage push {name} --to URL")
    with reading_store("Sending the run") as database:
        run = load_saved_run(name, database, details=not no_details)
        imported = push_run(run, to, token, details=not no_details, allow_http=allow_http)
    print_json(imported) if json else _print(imported, "the server", f"{to.rstrip('/')}/runs/{imported.id}")


def _print(imported: "ImportedRun", store: str, where: str) -> None:
    from ragstage.reports.screen import Screen
    from ragstage.reports.wording import count

    screen, run = Screen(), f"run {imported.id} ({count(imported.cases, 'case')})"
    sentences = {
        "added": f"Added {run} to {store}.",
        "updated": f"Added the details of {run} to {store}.",
        "unchanged": f"Nothing changed: {store} already has {run}.",
    }
    screen.line(sentences[imported.change])
    if not imported.details:
        screen.line("It has no labels, chunks or claims. A file from 'run --out FILE --full' adds them.")
    screen.next_step("see it in the history:", where)
