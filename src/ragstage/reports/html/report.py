"""A run as one file that works offline."""

import base64
import gzip
import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from markupsafe import Markup
from msgspec.structs import replace

from ragstage.records.run import CaseResult, Run
from ragstage.reports.blocks import Section
from ragstage.reports.figures import charted_metrics, waterfall
from ragstage.reports.html.case_view import case_details, case_row, case_view
from ragstage.reports.html.chunk_lists import Texts
from ragstage.reports.html.pages import STATIC, environment
from ragstage.reports.run_sections import run_sections
from ragstage.reports.wording import count
from ragstage.run.loading import paired_cases, with_details
from ragstage.run.summarize import ScoreTable
from ragstage.run.worst_cases import rank_run
from ragstage.store.database import Database

MOST_CASES = 20_000
MOST_ROW_BYTES = 15_000_000
MOST_DETAIL_BYTES = 50_000_000
MOST_CHUNKS = 10


class _Cases(NamedTuple):
    rows: list[msgspec.Raw]
    details: list[msgspec.Raw]
    texts: Texts


def report_from_store(
    run: Run, database: Database, extra: Sequence[Section] = (), before: Run | None = None
) -> str:
    """Renders the page, with the details that the store has of the cases that it shows."""
    changed = before and _with_changed_cases(before, run, database)
    return render_report(with_shown_details(run, database), extra, changed)


def with_shown_details(run: Run, database: Database) -> Run:
    """The run with the details of those cases that a report can hold."""
    return with_details(run, database, [result.id for result in rank_run(run).worst_first[:MOST_CASES]])


def _with_changed_cases(before: Run, after: Run, database: Database) -> Run:
    """The earlier run with only those cases whose verdict is another now, and with their details."""
    changed = [a for a, b in paired_cases(before, after) if (a.outcome, a.stage) != (b.outcome, b.stage)]
    return with_details(replace(before, cases=changed), database, [one.id for one in changed[:MOST_CASES]])


def render_report(run: Run, extra: Sequence[Section] = (), before: Run | None = None) -> str:
    """Renders the page. If the cases exceed its limits, it keeps the worst ones.

    Each case that `before` has too is shown side by side with it.
    """
    cases = _fitted(run, rank_run(run).worst_first, before)
    scores = ScoreTable(run.cases, charted_metrics(run)).values
    style, script = (
        _joined("style.css", "cases.css"),
        _joined("elements.js", "address.js", "case.js", "cases.js", "report.js"),
    )
    template = environment().get_template("report.html")
    return template.render(
        run=run,
        sections=run_sections(run, extra, scores),
        waterfall=waterfall(run),
        rows={"run": run.id, "rows": cases.rows},
        details=_packed({"cases": cases.details, "texts": list(cases.texts)}),
        left_out=_left_out(run, cases),
        style=Markup(style),
        script=Markup(script),
        policy=(
            f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:; "
            "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
        ),
    )


def _fitted(run: Run, results: list[CaseResult], before: Run | None) -> _Cases:
    earlier = {result.id: result for result in before.cases} if before else {}
    cases, row_bytes, detail_bytes = _Cases([], [], Texts()), 0, 0
    for result in results[:MOST_CASES]:
        if row_bytes > MOST_ROW_BYTES:
            break
        cases.rows.append(msgspec.Raw(msgspec.json.encode(case_row(result))))
        row_bytes += len(cases.rows[-1])
        if detail_bytes + cases.texts.size <= MOST_DETAIL_BYTES:
            details = case_details(run, result, cases.texts, MOST_CHUNKS)
            if before and result.id in earlier:
                view = case_view(before, earlier[result.id], cases.texts, MOST_CHUNKS)
                details = replace(details, before=view)
            cases.details.append(msgspec.Raw(msgspec.json.encode(details)))
            detail_bytes += len(cases.details[-1])
    return cases


def _left_out(run: Run, cases: _Cases) -> list[str]:
    notes = []
    if len(cases.rows) < len(run.cases):
        notes.append(f"This file lists the worst {len(cases.rows):,} of {count(len(run.cases), 'case')}.")
    if len(cases.details) < len(cases.rows):
        notes.append(
            f"This file holds chunks, claims and scores for the worst {count(len(cases.details), 'case')}."
        )
    if notes:
        notes.append("The figures above cover all of them, and 'ragstage serve' shows every one in full.")
    if run.cases and not any(result.case for result in run.cases):
        notes.append(
            "Chunks, evidence and claims are not shown, since the run file has none. Write it with --full, "
            "or make the report where the run was made."
        )
    return notes


def _packed(value: object) -> str:
    """Compresses the details, which halves the size of the file."""
    return base64.b64encode(gzip.compress(msgspec.json.encode(value), compresslevel=3, mtime=0)).decode()


def _joined(*names: str) -> str:
    return "\n".join((STATIC / name).read_text("utf-8") for name in names)


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
