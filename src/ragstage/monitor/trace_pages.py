"""Production traces in the list and the view that a run's cases have."""

from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ragstage.errors import InputError, NotFoundError
from ragstage.metrics.lists import with_context
from ragstage.monitor.overview import PERIODS_SHOWN, shown_hours
from ragstage.monitor.records import PeriodLength, TraceVerdict
from ragstage.monitor.signals import JUDGED, SIGNALS
from ragstage.monitor.store.browsing import KeptTrace, TraceBrowser
from ragstage.monitor.store.state import MonitorState
from ragstage.pages.case_lists import CaseFilter
from ragstage.pages.responses import database_of, json, query
from ragstage.pages.run_library import case_data
from ragstage.records.base import Record
from ragstage.records.judgement import Usage
from ragstage.records.run import RUN_FORMAT, CaseResult, Run, Score
from ragstage.records.settings import RunSettings
from ragstage.records.trace import Trace
from ragstage.reports.case_text import LabelledText
from ragstage.reports.html.case_view import CaseRow, case_row
from ragstage.reports.wording import number, when

_NO_VERDICT = TraceVerdict(CaseResult("", "unjudged", None, None, {}))


class RangeQuery(Record, frozen=True):
    by: PeriodLength | None = None
    tag: str | None = None
    last: Annotated[int, Meta(ge=1, le=10_000)] | None = None


class _TraceFilter(CaseFilter, frozen=True):
    worst: str = ""


def _traces(request: Request) -> Response:
    database, wanted = database_of(request), query(request, _TraceFilter)
    browser, view = TraceBrowser(database), query(request, RangeQuery)
    if wanted.worst and wanted.worst not in SIGNALS:
        raise InputError(f"There is no signal '{wanted.worst}'.")
    if wanted.id:
        keys = browser.named(wanted.id)
    else:
        order = (wanted.worst, SIGNALS[wanted.worst].worse != "up") if wanted.worst else None
        by = view.by or "day"
        hours = shown_hours(database, by, view.tag, view.last or PERIODS_SHOWN[by])
        keys = browser.find(hours, view.tag, wanted.text, order)
    shown = browser.load(keys[wanted.offset : wanted.offset + wanted.limit])
    return json({"total": len(keys), "rows": [_row(trace, wanted.worst) for trace in shown]})


def _row(trace: KeptTrace, signal: str) -> CaseRow:
    result = _result(trace)
    value = [f"{signal} {number(result.value(signal))}"] if signal in result.scores else []
    row = replace(case_row(result), tags=(*value, when(str(trace.entry.case.metadata["time"])), *result.tags))
    return replace(row, outcome="scored", verdict="scored") if _lacks_reasons(trace) else row


def _lacks_reasons(trace: KeptTrace) -> bool:
    """The first release kept a judge's scores and nothing else."""
    values = trace.counted.values
    return trace.verdict is None and any(isinstance(values.get(name), float) for name in JUDGED)


def _result(kept: KeptTrace) -> CaseResult:
    verdict, case = kept.verdict or _NO_VERDICT, kept.entry.case
    trace = with_context(kept.entry.trace or Trace(), verdict.k)
    scores = {
        name: Score(value) if isinstance(value, str) else Score("scored", value)
        for name in SIGNALS
        if (value := kept.counted.values.get(name)) is not None
    }
    result = replace(
        verdict.result,
        id=kept.name,
        question=case.question,
        answer=trace.answer,
        tags=case.tags,
        case=case,
        trace=trace,
        scores=scores
        | {n: one for n, one in verdict.result.scores.items() if scores.get(n, one).value is None},
    )
    return replace(result, outcome="error", reason=trace.error) if trace.error else result


def _trace(request: Request) -> Response:
    database, name = database_of(request), query(request, _TraceFilter).id
    browser = TraceBrowser(database)
    if not (found := browser.load(browser.named(name)[:1])):
        raise NotFoundError(f"There is no trace '{name}'. It may be past the retention period.")
    (kept,) = found
    result, case = _result(kept), kept.entry.case
    run = Run(RUN_FORMAT, "", {}, {}, Usage(), [], settings=RunSettings(k=(kept.verdict or _NO_VERDICT).k))
    facts = [LabelledText("Trace", case.id), LabelledText("Time", when(str(case.metadata["time"])))]
    if kept.counted.judge:
        facts.append(LabelledText("Judge", MonitorState(database).judge_name(kept.counted.judge)))
    facts += [
        LabelledText(f"Not judged: {signal}", score.reason or "", "failed")
        for signal, score in result.scores.items()
        if score.status == "failed"
    ]
    data = case_data(run, result)
    view = data["view"]
    assert isinstance(view, dict)
    view["given"] = [*view.get("given", ()), *facts]
    if _lacks_reasons(kept):
        view["missing"] = "An earlier ragstage scored this trace, and did not keep the judge's reasons."
    return json(data)


routes = [Route("/monitor/cases", _traces), Route("/monitor/case", _trace)]
