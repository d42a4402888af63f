"""What the list of cases in cases.js asks for, and its answer."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta
from starlette.responses import Response

from ragstage.pages.responses import address, json
from ragstage.records.base import Record
from ragstage.records.run import CaseResult, Run
from ragstage.reports.html.case_view import case_row


class CaseFilter(Record, frozen=True):
    id: str = ""
    text: str = ""
    offset: Annotated[int, Meta(ge=0)] = 0
    limit: Annotated[int, Meta(ge=1, le=200)] = 25


def filing_link(run: Run, case_id: str) -> tuple[str, str]:
    return "File this case under a category of error", address("/triage/case", run=run.id, id=case_id)


def case_page(results: Sequence[CaseResult], wanted: CaseFilter) -> Response:
    """Answers with one page of the results that hold the wanted words, as `fits` in report.js finds them."""
    if words := wanted.text.lower().split():
        texts = (
            f"{row.id} {row.question} {row.answer or ''} {row.verdict} {row.reason or ''}".lower()
            for row in map(case_row, results)
        )
        results = [r for r, text in zip(results, texts, strict=True) if all(word in text for word in words)]
    rows = results[wanted.offset : wanted.offset + wanted.limit]
    return json({"total": len(results), "rows": list(map(case_row, rows))})
