"""`ragstage compare`, `gate`, `baseline` and `history`."""

import sys
from pathlib import Path

import click

from ragstage.commands import options
from ragstage.commands.output import print_json, reading_store
from ragstage.compare.gate.settings import GATE_OPTIONS, gate_settings


@click.command()
@click.argument("before", default="previous", help="A run id or a run file: the last but one unless given.")
@click.argument("after", nargs=-1, help="The latest unless given. Several are each compared with BEFORE.")
@options.metrics
@click.option("--all", "everything", is_flag=True, help="Every metric, tag and case.")
@options.json
def compare(
    before: str, after: tuple[str, ...], metrics: tuple[str, ...], everything: bool, json: bool
) -> None:
    """Show what changed between runs, and whether it is noise."""
    from ragstage.calibration import load_run
    from ragstage.compare.comparison import compare_runs
    from ragstage.compare.terminal import print_comparison, print_side_by_side

    with reading_store("Comparing") as database:
        old, *others = (load_run(name, database) for name in (before, *(after or ["latest"])))
        comparisons = [compare_runs(old, new, metrics, among=len(others)) for new in others]
    if json:
        print_json(comparisons if len(others) > 1 else comparisons[0])
    elif len(others) > 1:
        print_side_by_side([old, *others], comparisons, everything=everything)
    else:
        print_comparison(comparisons[0], others[0], everything=everything)


@click.command()
@options.run
@options.declared(*GATE_OPTIONS.values())
@options.json
@click.option("--out", metavar="FILE", type=Path, help="Also write a report: .md, .xml or .html.")
@click.pass_context
def gate(
    context: click.Context, /, name: str, baseline: str | None, json: bool, out: Path | None, **_: object
) -> None:
    """Pass or fail a run, for CI. Exits with 1 on a failure, and 3 if scores are missing."""
    from ragstage.calibration import load_run
    from ragstage.compare.gate.decide import decide
    from ragstage.compare.sections import feature_sections, junit_checks
    from ragstage.compare.terminal import print_gate
    from ragstage.formats.outputs import REPORTS, check_output
    from ragstage.reports.output import format_of, write_report

    settings = gate_settings(context.params, context.obj)
    if kind := format_of(out) if out else None:
        check_output(out, REPORTS[kind], [name, baseline])
    with reading_store() as database:
        run = load_run(name, database)
        before = load_run(baseline, database) if baseline is not None else None
        result = decide(run, settings, before)
    if kind:
        sections = feature_sections(run, result.comparison, result)
        write_report(kind, out, run, sections, junit_checks(result), before=before)
    print_json(result) if json else print_gate(result, run)
    sys.exit(result.exit_status)


@click.command()
@options.run
@click.option("--out", metavar="FILE", type=Path, default=Path("baseline.json"), help="Write to this file.")
def baseline(name: str, out: Path) -> None:
    """Write a run as a small file to commit, for gate --baseline."""
    import shlex

    from ragstage.calibration import load_run
    from ragstage.compare.baseline import as_baseline
    from ragstage.formats.outputs import RUN_FILE, files_of, write_output
    from ragstage.formats.run_file import encode_run
    from ragstage.reports.screen import Screen

    with reading_store() as database:
        run = load_run(name, database)
        content = encode_run(as_baseline(run))
    write_output(out, content, RUN_FILE, [name, *files_of(run.settings)])
    screen = Screen()
    screen.line(f"Wrote run {run.id} to {out}. It holds scores, and no questions, answers or chunks.")
    screen.next_step(
        "Commit it, and check each later run against it:",
        shlex.join(["ragstage", "gate", "--baseline", str(out)]),
    )


@click.command()
@click.option(
    "--limit", "-n", metavar="N", type=click.IntRange(1), default=30, help="How many of the newest runs."
)
@click.option("--all", "everything", is_flag=True, help="Every run.")
@options.json
def history(limit: int, everything: bool, json: bool) -> None:
    """List the runs in the store, with their headline metrics."""
    from ragstage.compare.history import history as lines_of
    from ragstage.compare.terminal import print_history

    with reading_store("Reading the runs") as database:
        lines = lines_of(database, None if everything else limit)
    (print_json if json else print_history)(lines)
