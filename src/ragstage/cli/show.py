"""`ragstage show`."""

from typing import Annotated

import typer

from ragstage.cli import options
from ragstage.cli.output import print_json
from ragstage.cli.run import Full, report_run

app = typer.Typer()


@app.command()
def show(
    name: options.RunName = "latest",
    case: Annotated[str | None, typer.Argument(metavar="CASE", help="A case id, to see it in full.")] = None,
    stage: Annotated[str | None, typer.Option(help="List the cases lost at this stage.")] = None,
    outcome: Annotated[
        str | None, typer.Option(help="List the cases that pass, fail, error or are unjudged.")
    ] = None,
    tag: Annotated[str | None, typer.Option(help="List the cases with this tag.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every metric, tag or case.")] = False,
    json: options.Json = False,
    out: options.Out = None,
    full: Full = False,
) -> None:
    """Show a run, a list of its cases, or one case from question to verdict."""
    from ragstage.reports.terminal_case import print_case, print_case_list
    from ragstage.store.database import Database
    from ragstage.workflows.runs import filtered_cases, load_case, load_run

    with Database() as database:
        if case is not None:
            run, result = load_case(name, case, database)
            print_json(result) if json else print_case(run, result)
            return
        run = load_run(name, database, details=full)
    if stage or outcome or tag:
        cases = filtered_cases(run, stage=stage, outcome=outcome, tag=tag)
        heading = ", ".join(filter(None, (stage and f"lost at {stage}", outcome, tag and f"tagged {tag}")))
        print_json(cases) if json else print_case_list(run, cases, heading, everything=everything)
    else:
        report_run(run, json=json, out=out, full=full, everything=everything)
