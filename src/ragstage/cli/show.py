"""`ragstage show`."""

import sys
from pathlib import Path

import click

from ragstage.cli.jobs import report_run
from ragstage.commands import options
from ragstage.commands.output import print_json, reading_store
from ragstage.errors import InputError
from ragstage.reports.progress import notice


@click.command()
@options.run
@click.argument("case", required=False, help="A case id, to see it in full.")
@click.option("--stage", metavar="STAGE", help="List the cases lost at this stage.")
@click.option("--outcome", metavar="OUTCOME", help="List the cases that pass, fail, error or are unjudged.")
@click.option("--tag", metavar="TAG", help="List the cases with this tag.")
@click.option("--worst", is_flag=True, help="List the worst 10%, each with its category of error.")
@click.option("--taxonomy", is_flag=True, help="Write the categories of error as Markdown.")
@click.option("--all", "everything", is_flag=True, help="Every metric, tag or case.")
@options.json
@options.out
@options.full
def show(
    name: str,
    case: str | None,
    stage: str | None,
    outcome: str | None,
    tag: str | None,
    worst: bool,
    taxonomy: bool,
    everything: bool,
    json: bool,
    out: Path | None,
    full: bool,
) -> None:
    """Show a run, a list of its cases, or one case in full."""
    from ragstage.calibration import load_run
    from ragstage.formats.outputs import RUN_FILE, check_output, files_of
    from ragstage.reports.terminal_case import print_case, print_case_list
    from ragstage.run.loading import filtered_cases, load_case
    from ragstage.sweep.output import named_sweep, show_sweep

    if not (case or stage or outcome or tag or worst or taxonomy) and (sweep := named_sweep(name)):
        show_sweep(sweep, json=json, out=out, everything=everything)
        return
    if (worst or taxonomy) and (case or stage or outcome or tag):
        raise InputError(
            "--worst and --taxonomy cover the whole run. Leave out CASE, --stage, --outcome and --tag."
        )
    if worst or taxonomy:
        _show_analysis(name, markdown=taxonomy, everything=everything, json=json, out=out)
        return
    if case is not None:
        with reading_store() as database:
            run, result = load_case(name, case, database)
        print_json(result) if json else print_case(run, result, everything=everything)
        return
    with reading_store() as database:
        run = load_run(name, database, details=full)
    if stage or outcome or tag:
        cases = filtered_cases(run, stage=stage, outcome=outcome, tag=tag)
        heading = ", ".join(
            filter(
                None,
                (
                    stage and f"lost at {stage}",
                    outcome and f"with the outcome {outcome}",
                    tag and f"tagged {tag}",
                ),
            )
        )
        print_json(cases) if json else print_case_list(run, cases, heading, everything=everything)
    else:
        check_output(out, RUN_FILE, [name, *files_of(run.settings)])
        report_run(run, json=json, out=out, full=full, everything=everything)


def _show_analysis(name: str, *, markdown: bool, everything: bool, json: bool, out: Path | None) -> None:
    import msgspec

    from ragstage.calibration import load_run
    from ragstage.formats.outputs import ANALYSIS, TAXONOMY, files_of, write_output
    from ragstage.run.worst_cases import rank_run
    from ragstage.triage.report import print_queue, render_taxonomy
    from ragstage.triage.review import analyse

    with reading_store() as database:
        run = load_run(name, database)
        analysis = analyse(run, rank_run(run).queue, database)
    if out:
        content = render_taxonomy(analysis).encode() if markdown else msgspec.json.encode(analysis)
        write_output(out, content, TAXONOMY if markdown else ANALYSIS, [name, *files_of(run.settings)])
        notice(f"Wrote {out}.")
    if json:
        print_json(analysis)
    elif not markdown:
        print_queue(analysis, everything=everything)
    elif not out:
        sys.stdout.buffer.write(render_taxonomy(analysis).encode())
