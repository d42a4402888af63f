"""Error analysis: the queue, one case at a time, and the taxonomy."""

from typing import Annotated

from msgspec import Meta
from msgspec.structs import asdict
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ragstage.calibration import rater_name
from ragstage.pages.responses import (
    Paging,
    RaterName,
    action,
    database_of,
    download,
    editable_cases,
    json,
    library_of,
    page,
    query,
    rater_of,
    settled_run,
)
from ragstage.pages.run_library import case_data
from ragstage.records.base import Record
from ragstage.records.run import Run
from ragstage.run.worst_cases import FailureKind, Grader
from ragstage.store.browsing import run_names
from ragstage.testset import add_from_run, pinned_in, unpin
from ragstage.triage import report as words
from ragstage.triage.following import followed_cases
from ragstage.triage.records import Analysis
from ragstage.triage.review import analyse, carried_filings, corrections_for, file_case
from ragstage.triage.store import TriageStore

_CASES_A_PAGE = 50
_Number = Annotated[int, Meta(ge=1, le=2**31)]
_Name = Annotated[str, Meta(max_length=80)]
_Words = Annotated[str, Meta(max_length=4000)]


class _CaseAddress(Record, frozen=True):
    run: str = "latest"
    id: str = ""
    page: int = 1


class _FilingForm(Record, frozen=True):
    run: str
    case: str
    category: _Number
    rater: RaterName
    note: _Words = ""
    correction: tuple[str, float] | None = None


class _NoteForm(Record, frozen=True):
    run: str
    case: str
    rater: RaterName
    note: _Words


class _CategoryForm(Record, frozen=True):
    number: _Number
    name: _Name | None = None
    meaning: _Words | None = None
    owner: _Name | None = None
    fix: _Words | None = None


class _NewCategory(Record, frozen=True):
    name: _Name


class _MergeForm(Record, frozen=True):
    number: _Number
    into: _Number


def _analysis(request: Request) -> tuple[Run, Analysis]:
    run = settled_run(request)
    return run, analyse(run, library_of(request).digest(run).ranking.queue, database_of(request))


def _overview(request: Request) -> Response:
    run, analysis = _analysis(request)
    return page(
        request,
        "triage.html",
        runs=run_names(database_of(request)),
        run=run,
        analysis=analysis,
        words=words,
        paging=Paging.of(query(request, _CaseAddress).page, len(analysis.queue), _CASES_A_PAGE),
        disputed={
            case.id
            for tally in analysis.taxonomy
            for case in tally.filed
            if any(other.category != tally.category.number for other in case.others)
        },
        waiting=next((case for case in analysis.queue if case.filed_by is None), None),
        judge_error=FailureKind.JUDGE_ERROR,
    )


def _case(request: Request) -> Response:
    library, database, run = library_of(request), database_of(request), settled_run(request)
    store, rater, editable = TriageStore(database), rater_of(request), request.app.state.cases
    result, filings = library.case(run, query(request, _CaseAddress).id), store.filings(run.id)
    filed = filings.get(result.id, [])
    own = next((filing for filing in filed if filing.rater == rater_name(rater)), None)
    followed = [case for case in followed_cases(run, database) if case.filing.case_id == result.id]
    filing = own or next(reversed(filed), None) or carried_filings(followed).get(result.id)
    queue = [queued.id for queued, _ in library.digest(run).ranking.queue]
    at = queue.index(result.id) if result.id in queue else None
    onward = [] if at is None else queue[at + 1 :] + queue[:at]
    suggestion = Grader(run).standing(result).suggestion
    return page(
        request,
        "triage_case.html",
        run=run,
        result=result,
        case=case_data(run, result),
        rater=rater,
        categories={category.number: category for category in store.categories()},
        filing=filing,
        own=own,
        others=[other for other in filed if other != own],
        followed=followed,
        fates=words.FATES,
        suggestion=suggestion and store.successors()[suggestion],
        corrections=corrections_for(run, result, rater, database),
        judge_error=FailureKind.JUDGE_ERROR,
        at=at,
        queue=queue,
        reviewed=sum(case_id in filings for case_id in queue),
        waiting=next((case_id for case_id in onward if case_id not in filings), None),
        editable=editable,
        pinned=editable and result.case and pinned_in(editable)(result.case),
    )


def _markdown(request: Request) -> Response:
    run, analysis = _analysis(request)
    return download(words.render_taxonomy(analysis), f"errors-{run.id}.md", "text/markdown")


def _file(request: Request, sent: _FilingForm) -> Response:
    library = library_of(request)
    run = library.header(sent.run)
    file_case(
        run,
        library.case(run, sent.case),
        sent.category,
        database_of(request),
        rater=sent.rater,
        note=sent.note.strip(),
        correction=sent.correction,
    )
    filings = TriageStore(database_of(request)).filings(run.id)[sent.case]
    if others := [filing.rater for filing in filings if filing.category != filings[-1].category]:
        return json(
            {"message": f"{', '.join(others)} filed {sent.case} under another category. Both are kept."}
        )
    return json({})


def _note(request: Request, sent: _NoteForm) -> Response:
    store = TriageStore(database_of(request))
    store.change_note(sent.run, sent.case, rater_name(sent.rater), sent.note.strip())
    return json({})


def _pin(request: Request, sent: _CaseAddress) -> Response:
    run = library_of(request).header(sent.run)
    added = add_from_run(run, sent.id, database_of(request), to=editable_cases(request), undoable=True)
    return json(asdict(added) | {"message": f"Pinned as {added.id} in {added.file}."})


def _unpin(request: Request, sent: _CaseAddress) -> Response:
    library, path = library_of(request), editable_cases(request)
    if case := library.case(library.header(sent.run), sent.id).case:
        unpin(path, case)
    return json({"message": f"It is no longer pinned in {path}."})


def _edit(request: Request, sent: _CategoryForm) -> Response:
    store = TriageStore(database_of(request))
    store.edit_category(sent.number, name=sent.name, meaning=sent.meaning, owner=sent.owner, fix=sent.fix)
    return json({})


def _add(request: Request, sent: _NewCategory) -> Response:
    return json({"number": TriageStore(database_of(request)).add_category(sent.name)})


def _merge(request: Request, sent: _MergeForm) -> Response:
    TriageStore(database_of(request)).merge_category(sent.number, sent.into)
    return json({})


routes = [
    Route("/triage", _overview),
    Route("/triage/case", _case),
    Route("/triage/taxonomy", _markdown),
    action("/triage/file", _FilingForm, _file),
    action("/triage/note", _NoteForm, _note),
    action("/triage/pin", _CaseAddress, _pin),
    action("/triage/unpin", _CaseAddress, _unpin),
    action("/triage/category/edit", _CategoryForm, _edit),
    action("/triage/category/add", _NewCategory, _add),
    action("/triage/category/merge", _MergeForm, _merge),
]
