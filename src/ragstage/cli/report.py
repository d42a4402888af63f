"""`ragstage report`."""

import sys
from pathlib import Path

import click

from ragstage.commands import options
from ragstage.commands.output import reading_store
from ragstage.reports.progress import notice


@click.command()
@options.run
@click.option(
    "--format",
    "kind",
    type=click.Choice(["html", "markdown", "junit", "csv"], case_sensitive=False),
    help="Unless given: by the ending of --out, or html.",
)
@options.baseline
@options.out
def report(name: str, kind: str | None, baseline: str | None, out: Path | None) -> None:
    """Write a run as one HTML page, Markdown, JUnit XML or CSV."""
    from ragstage.formats.outputs import REPORTS, check_output
    from ragstage.reports.output import format_of
    from ragstage.sweep.output import named_sweep, write_sweep

    kind = kind or (format_of(out) if out else "html")
    if kind == "html" and out is None and sys.stdout.isatty():
        out = Path("ragstage-report.html")
    check_output(out, REPORTS[kind], [name, baseline])
    if baseline is None and (sweep := named_sweep(name)):
        write_sweep(sweep, kind, out)
    else:
        _write_run(name, kind, baseline, out)
    if out:
        notice(f"Wrote {out}." + " Next: open it in a browser; it works offline." * (kind == "html"))


def _write_run(name: str, kind: str, baseline: str | None, out: Path | None) -> None:
    from ragstage.calibration import load_run
    from ragstage.compare.comparison import compare_runs
    from ragstage.compare.sections import feature_sections
    from ragstage.reports.output import write_report
    from ragstage.sweep.output import sections_for_trial

    with reading_store() as database:
        run = load_run(name, database)
        before = load_run(baseline, database) if baseline is not None else None
        comparison = compare_runs(before, run) if before else None
        of_sweep = sections_for_trial(run, database)
    write_report(kind, out, run, [*of_sweep, *feature_sections(run, comparison)], before=before)
