"""`ragstage report`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

import click

from ragstage.commands import options
from ragstage.commands.output import reading_store
from ragstage.errors import InputError
from ragstage.reports.progress import notice, progress

if TYPE_CHECKING:
    from ragstage.compare.records import Comparison, GateResult
    from ragstage.records.run import Run


Format = Literal["html", "markdown", "junit", "csv"]
_BY_SUFFIX: dict[str, Format] = {
    ".html": "html",
    ".htm": "html",
    ".md": "markdown",
    ".xml": "junit",
    ".csv": "csv",
}


@click.command()
@options.run
@click.option(
    "--format",
    "kind",
    type=click.Choice(get_args(Format), case_sensitive=False),
    help="Unless given: by the ending of --out, or html.",
)
@options.baseline
@options.out
def report(name: str, kind: Format | None, baseline: str | None, out: Path | None) -> None:
    """Write a run as one HTML page, Markdown, JUnit XML or CSV."""
    from ragstage.calibration import load_run
    from ragstage.compare.comparison import compare_runs
    from ragstage.formats.outputs import REPORTS, check_output

    kind = kind or (format_of(out) if out else "html")
    if kind == "html" and out is None and sys.stdout.isatty():
        out = Path("ragstage-report.html")
    check_output(out, REPORTS[kind], [name, baseline])
    with reading_store() as database:
        run = load_run(name, database)
        comparison = compare_runs(load_run(baseline, database), run) if baseline is not None else None
    write_report(kind, out, run, comparison)
    if out:
        notice(f"Wrote {out}." + " Next: open it in a browser; it works offline." * (kind == "html"))


def format_of(path: Path) -> Format:
    if path.suffix.lower() not in _BY_SUFFIX:
        raise InputError(
            f"{path}: the ending does not tell a report's format. Use one of {', '.join(_BY_SUFFIX)}."
        )
    return _BY_SUFFIX[path.suffix.lower()]


def write_report(
    kind: Format,
    out: Path | None,
    run: "Run",
    comparison: "Comparison | None",
    gate: "GateResult | None" = None,
) -> None:
    from ragstage.formats.outputs import REPORTS, files_of, write_output

    with progress("Writing the report"):
        content = _rendered(kind, run, comparison, gate)
    if out:
        write_output(out, content, REPORTS[kind], files_of(run.settings))
    else:
        sys.stdout.buffer.write(content)


def _rendered(kind: Format, run: "Run", comparison: "Comparison | None", gate: "GateResult | None") -> bytes:
    if kind == "html":
        from ragstage.reports.html import render_report, with_shown_details
        from ragstage.store.database import Database

        with Database(only_reading=True) as database:
            run = with_shown_details(run, database)
        return render_report(run, comparison).encode()
    if kind == "markdown":
        from ragstage.reports.markdown import render_markdown

        return render_markdown(run, comparison, gate).encode()
    if kind == "junit":
        from ragstage.reports.junit import render_junit

        return render_junit(run, gate).encode()
    from ragstage.reports.csv import render_csv

    return render_csv(run)
