"""Writing a run's report to a file or to standard output, in the format that the user chose."""

import sys
from collections.abc import Sequence
from pathlib import Path

from ragstage.errors import InputError
from ragstage.formats.outputs import REPORTS, files_of, write_output
from ragstage.records.run import Run
from ragstage.reports.blocks import Section
from ragstage.reports.csv import render_csv
from ragstage.reports.junit import JUnitTest, render_junit
from ragstage.reports.markdown import render_markdown
from ragstage.reports.progress import progress
from ragstage.store.database import Database

_FORMATS = {".html": "html", ".htm": "html", ".md": "markdown", ".xml": "junit", ".csv": "csv"}


def format_of(path: Path) -> str:
    if path.suffix.lower() not in _FORMATS:
        raise InputError(
            f"{path}: the ending does not tell a report's format. Use one of {', '.join(_FORMATS)}."
        )
    return _FORMATS[path.suffix.lower()]


def write_report(
    kind: str,
    out: Path | None,
    run: Run,
    extra: Sequence[Section],
    checks: Sequence[JUnitTest] | None = None,
    *,
    before: Run | None = None,
) -> None:
    """Writes the report. HTML and Markdown show the `extra` sections, and JUnit a gate's `checks`.

    HTML shows a case whose verdict changed side by side with the run `before`.
    """
    with progress("Writing the report"):
        if kind == "html":
            from ragstage.reports.html import report_from_store

            with Database(only_reading=True) as database:
                content = report_from_store(run, database, extra, before).encode()
        elif kind == "csv":
            content = render_csv(run)
        else:
            content = (render_junit(run, checks) if kind == "junit" else render_markdown(run, extra)).encode()
    if out:
        write_output(out, content, REPORTS[kind], files_of(run.settings))
    else:
        sys.stdout.buffer.write(content)
