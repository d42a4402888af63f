"""Printing a sweep, and writing it to a file."""

import base64
import hashlib
import sys
from dataclasses import replace
from pathlib import Path

import msgspec

from ragstage.errors import InputError
from ragstage.formats.outputs import REPORTS, OutputKind, write_output
from ragstage.records.run import Run
from ragstage.reports.blocks import Section
from ragstage.reports.markdown import to_markdown
from ragstage.reports.terminal import print_sections
from ragstage.store.database import Database
from ragstage.store.runs import RunStore
from ragstage.sweep.records import Sweep
from ragstage.sweep.report import sweep_sections
from ragstage.sweep.store import LATEST, SweepStore

KINDS = {
    "json": OutputKind("a sweep", r'\{\s*"id":\s*"[^"]*",\s*"started":\s*"[^"]*",\s*"status":'),
    "html": REPORTS["html"],
    "markdown": REPORTS["markdown"],
}


def named_sweep(name: str) -> Sweep | None:
    """The sweep that a command was given in place of a run. In a store of sweeps alone, it is the latest."""
    with Database(only_reading=True) as database:
        has_no_runs = name == "latest" and not RunStore(database).count()
        return None if Path(name).is_file() else SweepStore(database).find(LATEST if has_no_runs else name)


def sections_for_trial(run: Run, database: Database) -> list[Section]:
    """What a sweep adds to the report of one of its trials."""
    sweep = SweepStore(database).find(run.settings.sweep) if run.settings.sweep else None
    return [replace(section, priority=0) for section in sweep_sections(sweep)] if sweep else []


def format_for(out: Path) -> str:
    return {".html": "html", ".htm": "html", ".md": "markdown"}.get(out.suffix.lower(), "json")


def show_sweep(sweep: Sweep, *, json: bool, out: Path | None = None, everything: bool = False) -> None:
    if out:
        write_sweep(sweep, format_for(out), out)
    write_sweep(sweep, "json", None) if json else print_sections(sweep_sections(sweep), everything=everything)


def write_sweep(sweep: Sweep, kind: str, out: Path | None) -> None:
    if kind not in KINDS:
        raise InputError(f"A sweep's report is HTML or Markdown. For {kind}, name one of its trials' runs.")
    if kind == "json":
        content = msgspec.json.encode(sweep) + b"\n"
    else:
        content = (
            _html(sweep) if kind == "html" else to_markdown(sweep_sections(sweep), comment=True)
        ).encode()
    write_output(out, content, KINDS[kind]) if out else sys.stdout.buffer.write(content)


def _html(sweep: Sweep) -> str:
    """One file that works offline, with no script."""
    from markupsafe import Markup

    from ragstage.reports.html.pages import STATIC, environment

    style = (STATIC / "style.css").read_text("utf-8")
    allowed = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{allowed}'; img-src data:; base-uri 'none'"
    template = environment().get_template("sweep_report.html")
    return template.render(sweep=sweep, sections=sweep_sections(sweep), style=Markup(style), policy=policy)
