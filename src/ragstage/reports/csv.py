"""A run as a table for a spreadsheet: a row for each case, a column for each metric."""

from ragstage.formats.spreadsheet import csv_bytes
from ragstage.records.run import CASE_COLUMNS, CaseResult, Run


def render_csv(run: Run) -> bytes:
    rows = ([*_facts(case), *(_cell(case, name) for name in run.metrics)] for case in run.cases)
    return csv_bytes([[*CASE_COLUMNS, *run.metrics], *rows])


def _facts(case: CaseResult) -> list[str | None]:
    return [", ".join(case.tags) if column == "tags" else getattr(case, column) for column in CASE_COLUMNS]


def _cell(case: CaseResult, metric: str) -> str | float | None:
    """A skipped score is empty, and a failed one says so: neither enters a spreadsheet's average."""
    score = case.scores.get(metric)
    return "failed" if score and score.status == "failed" else case.value(metric)
