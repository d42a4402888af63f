"""`ragstage checklist`."""

import sys

import click

from ragstage.commands import options
from ragstage.commands.output import print_json, reading_store


@click.command()
@click.option("--strict", is_flag=True, help="Exit with status 1 if a check is missed.")
@options.json
@click.pass_context
def checklist(context: click.Context, /, strict: bool, json: bool) -> None:
    """Tell whether the set-up can be trusted, and what to fix."""
    from ragstage.checklist.checks import checklist as checked
    from ragstage.checklist.report import print_checklist

    with reading_store("Checking") as database:
        result = checked(context.obj, database)
    print_json(result) if json else print_checklist(result)
    sys.exit(1 if strict and not result.trusted else 0)
