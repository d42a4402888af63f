"""`ragstage compare`, `gate`, `baseline` and `history`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ragstage.cli import options
from ragstage.cli.output import print_json, reading_store

app = typer.Typer()


def _limit(name: str, meaning: str) -> Any:
    return typer.Option(name, metavar="[TAG:]METRIC=VALUE", help=f"{meaning}; repeatable.")


@app.command()
def compare(
    before: Annotated[str, typer.Argument(metavar="BEFORE", help="A run id or a run file.")] = "previous",
    after: Annotated[str, typer.Argument(metavar="AFTER")] = "latest",
    metrics: options.Metrics = None,
    everything: Annotated[bool, typer.Option("--all", help="Every metric, tag and case.")] = False,
    json: options.Json = False,
) -> None:
    """Show what changed between two runs, and whether it is noise."""
    from ragstage.reports.terminal_comparison import print_comparison
    from ragstage.workflows.compare import compare_runs
    from ragstage.workflows.runs import load_run

    with reading_store("Comparing") as database:
        old, new = load_run(before, database), load_run(after, database)
        comparison = compare_runs(old, new, metrics or ())
    print_json(comparison) if json else print_comparison(comparison, new, everything=everything)


@app.command()
def gate(
    context: typer.Context,
    name: options.RunName = "latest",
    minimum: Annotated[list[str] | None, _limit("--min", "Fail under this")] = None,
    maximum: Annotated[list[str] | None, _limit("--max", "Fail over this")] = None,
    target: Annotated[list[str] | None, _limit("--target", "Warn short of this")] = None,
    baseline: options.Baseline = None,
    metrics: Annotated[
        list[str] | None,
        typer.Option("--metric", "-m", metavar="METRIC", help="Hold only these to the baseline."),
    ] = None,
    max_drop: Annotated[
        float | None, typer.Option(metavar="DROP", min=0, help="Fail on a larger drop, significant or not.")
    ] = None,
    min_cases: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Fewest scored cases for a check: 5 to 20 unless given."),
    ] = None,
    corrected: Annotated[
        bool, typer.Option("--corrected", help="Use means corrected for the judge's errors.")
    ] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Fail when the data cannot tell.")] = False,
    accept_changes: Annotated[
        bool, typer.Option("--accept-changes", help="Cases were removed or edited on purpose.")
    ] = False,
    json: options.Json = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a report: .md, .xml or .html.")
    ] = None,
) -> None:
    """Pass or fail a run, for CI. Exits with 1 on a failure, and 3 if scores are missing."""
    from ragstage.cli.report import format_of, write_report
    from ragstage.reports.terminal_comparison import print_gate
    from ragstage.workflows.gate.decide import decide
    from ragstage.workflows.gate.settings import GateSettings, merged_rules
    from ragstage.workflows.runs import load_run

    flags = {"min": minimum, "max": maximum, "target": target}
    limits = {kind: options.pairs(values, f"--{kind}") for kind, values in flags.items()}
    rules = merged_rules(context.obj, limits, corrected=corrected)
    settings = GateSettings(rules, tuple(metrics or ()), max_drop, min_cases, strict, accept_changes)
    kind = format_of(out) if out else None
    with reading_store() as database:
        run = load_run(name, database)
        result = decide(run, settings, load_run(baseline, database) if baseline is not None else None)
    if kind:
        write_report(kind, out, run, result.comparison, result)
    print_json(result) if json else print_gate(result, run)
    raise typer.Exit(result.exit_status)


@app.command()
def baseline(
    name: options.RunName = "latest",
    out: Annotated[Path, typer.Option(metavar="FILE", help="Write to this file.")] = Path("baseline.json"),
) -> None:
    """Write a run as a small file to commit, for gate --baseline."""
    import shlex

    from ragstage.formats.run_file import encode_run
    from ragstage.formats.writing import write_atomically
    from ragstage.reports.screen import Screen
    from ragstage.workflows.baseline import as_baseline
    from ragstage.workflows.runs import load_run

    with reading_store() as database:
        run = load_run(name, database)
        content = encode_run(as_baseline(run))
    write_atomically(out, content)
    screen = Screen()
    screen.line(f"Wrote run {run.id} to {out}: scores and verdicts, with no questions, answers or chunks.")
    screen.next_step(
        "Commit it, and hold each later run to it:", shlex.join(["ragstage", "gate", "--baseline", str(out)])
    )


@app.command()
def history(
    limit: Annotated[
        int, typer.Option("--limit", "-n", metavar="N", min=1, help="How many of the newest runs.")
    ] = 30,
    everything: Annotated[bool, typer.Option("--all", help="Every run.")] = False,
    json: options.Json = False,
) -> None:
    """List the runs in the store, with their headline metrics."""
    from ragstage.reports.terminal_comparison import print_history
    from ragstage.workflows.history import history as lines_of

    with reading_store("Reading the runs") as database:
        lines = lines_of(database, None if everything else limit)
    (print_json if json else print_history)(lines)
