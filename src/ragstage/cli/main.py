"""The `ragstage` command."""

import gc
import sys
from pathlib import Path
from typing import Annotated

import typer

from ragstage import __version__
from ragstage.cli import cache, compare, judge, monitor, report, retrieval, run, serve, setup, show, testset
from ragstage.cli.config import apply_config
from ragstage.cli.output import sturdy
from ragstage.errors import InputError, RagstageError
from ragstage.reports.progress import notice

_OBJECTS_BETWEEN_COLLECTIONS = 50_000
"""Cases stay in memory and form no cycles. Python's default looks through them for a tenth of a run."""

app = typer.Typer(
    help="Find the stage of a RAG pipeline that loses answers. Start with: ragstage demo",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (setup, run, show, retrieval, compare, report, serve, monitor, testset, judge, cache):
    app.add_typer(module.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"ragstage {__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    context: typer.Context,
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", envvar="RAGSTAGE_CONFIG", help="Options from this file, not ragstage.toml."
        ),
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    apply_config(context, config)


def main() -> None:
    sys.stdout, sys.stderr = sturdy(sys.stdout), sturdy(sys.stderr)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        _check_arguments()
        try:
            app(prog_name="ragstage")
        finally:
            print(end="", flush=True)  # a full disk may show only now
    except RagstageError as error:
        notice(f"Error: {error}")
        sys.exit(error.exit_status)


def _check_arguments() -> None:
    for argument in sys.argv[1:]:
        try:
            argument.encode()
        except UnicodeEncodeError:
            raise InputError(f"{argument} is not UTF-8 text. Type it again, or rename the file.") from None
