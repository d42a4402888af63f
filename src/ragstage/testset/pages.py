"""Picking the evidence for mined questions, by selecting text."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ragstage.errors import NotFoundError
from ragstage.metrics.places import places_of
from ragstage.pages.responses import action, database_of, editable_cases, json, page, query
from ragstage.records.base import Record
from ragstage.records.case import Case, Evidence
from ragstage.reports.html.chunk_lists import Mark, disjoint
from ragstage.testset.evidence_picking import (
    awaits_evidence,
    passages_for,
    suggestions,
)
from ragstage.testset.files import cases_in, set_evidence


class _Place(Record, frozen=True):
    id: str = ""
    words: str = ""
    end: bool = False


class _Picked(Record, frozen=True):
    case: str
    fingerprint: str
    evidence: list[Evidence]


def _question(request: Request) -> Response:
    path, place = request.app.state.cases, query(request, _Place)
    cases = cases_in(path) if path else []
    waiting = [at for at, case in enumerate(cases) if awaits_evidence(case)]
    wanted = [at for at, case in enumerate(cases) if case.id == place.id] if place.id else waiting
    values = {"path": path, "total": len(cases), "waiting": len(waiting)}
    if place.id and not wanted:
        raise NotFoundError(f"The test set has no case '{place.id}'.")
    if place.end or not wanted:
        return page(request, "evidence.html", case=None, **values)
    case, corpus = cases[wanted[0]], request.app.state.corpus
    items = case.evidence or suggestions(case)
    return page(
        request,
        "evidence.html",
        **values,
        case=case,
        following=next((cases[at].id for at in waiting if at > wanted[0]), None),
        items=[(item.describe(), item) for item in items],
        passages=_passages(request, place.words, case),
        searchable=bool(corpus.passages),
    )


def _search(request: Request) -> Response:
    place = query(request, _Place)
    cases = [case for case in cases_in(editable_cases(request)) if case.id == place.id]
    return json(_passages(request, place.words, cases[0]) if cases else [])


def _passages(request: Request, words: str, case: Case) -> list[dict[str, object]]:
    items = case.evidence or suggestions(case)
    return [
        {
            "text": chunk.text,
            "doc_id": chunk.doc_id,
            "marks": disjoint(Mark(*at[:2], "found") for item in items for at in places_of(item, chunk)),
        }
        for chunk in passages_for(case, words, request.app.state.corpus, database_of(request))
    ]


def _save(request: Request, picked: _Picked) -> Response:
    set_evidence(editable_cases(request), picked.case, picked.fingerprint, picked.evidence)
    return json({})


routes = [
    Route("/evidence", _question),
    Route("/evidence/passages", _search),
    action("/evidence/save", _Picked, _save),
]
