"""The page on which a person selects the evidence for questions, or confirms what was found."""

from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ragstage.errors import NotFoundError
from ragstage.formats.evidence import evidence_from
from ragstage.metrics.passage_search import PassageSearch
from ragstage.metrics.places import places_of
from ragstage.pages.responses import (
    Paging,
    action,
    database_of,
    editable_cases,
    json,
    page,
    query,
    settle_address,
)
from ragstage.records.base import Record
from ragstage.records.case import Case, Evidence
from ragstage.records.trace import Chunk
from ragstage.reports.html.chunk_lists import Mark, disjoint
from ragstage.run.finding.kept import KeptFindings
from ragstage.store.cache import ReplyCache
from ragstage.store.database import Database
from ragstage.store.runs import RunStore
from ragstage.testset.files import EVIDENCE_NOTE, SUGGESTED_EVIDENCE, Edit, cases_in, set_evidence, undo

_MOST_PASSAGES = 8
_RUNS_SEARCHED = 10
_SETTLED_A_PAGE = 20


class _EvidenceQuery(Record, frozen=True):
    id: str = ""
    words: str = ""
    end: bool = False
    page: int = 1
    """Of the settled questions."""


class _PickedEvidence(Record, frozen=True):
    case: str
    fingerprint: str
    evidence: list[Evidence]
    answerable: bool = True


def _question(request: Request) -> Response:
    path, place = request.app.state.cases, query(request, _EvidenceQuery)
    cases = cases_in(path) if path else []
    waiting = [at for at, case in enumerate(cases) if _is_waiting(case)]
    wanted = [at for at, case in enumerate(cases) if case.id == place.id] if place.id else waiting
    settled = [case for case in cases if not _is_waiting(case)]
    paging = Paging.of(place.page, len(settled), _SETTLED_A_PAGE)
    values = {
        "path": path,
        "total": len(cases),
        "waiting": len(waiting),
        "settled": settled,
        "paging": paging,
    }
    if place.id and not wanted:
        raise NotFoundError(f"The test set has no case '{place.id}'.")
    if place.end or not wanted:
        return page(request, "evidence.html", case=None, **values)
    settle_address(request, id=cases[wanted[0]].id)
    case, corpus = _with_found(cases[wanted[0]], request), request.app.state.corpus
    return page(
        request,
        "evidence.html",
        **values,
        case=case,
        following=next((cases[at].id for at in waiting if at > wanted[0]), None),
        previous=cases[wanted[0] - 1].id if wanted[0] else None,
        words=place.words,
        items=[(item.describe(), item) for item in _evidence(case)],
        passages=_passages(request, place.words, case),
        doubt=case.finding.reason if case.finding else case.metadata.get(EVIDENCE_NOTE),
        searchable=bool(corpus.passages),
    )


def _is_waiting(case: Case) -> bool:
    is_settled = case.evidence and not any(item.by_machine for item in case.evidence)
    return not is_settled and case.answerable is not False


def _with_found(case: Case, request: Request) -> Case:
    """The case with the evidence that a run found for it, if the file has none."""
    finding = KeptFindings(ReplyCache(database_of(request))).latest(case) if case.needs_evidence else None
    return replace(case, evidence=finding.evidence, finding=finding) if finding else case


def _search(request: Request) -> Response:
    place = query(request, _EvidenceQuery)
    cases = [case for case in cases_in(editable_cases(request)) if case.id == place.id]
    return json(_passages(request, place.words, _with_found(cases[0], request)) if cases else [])


def _passages(request: Request, words: str, case: Case) -> list[dict[str, object]]:
    items = _evidence(case)
    return [
        {
            "text": chunk.text,
            "doc_id": chunk.doc_id,
            "marks": disjoint(Mark(*at[:2], "found") for item in items for at in places_of(item, chunk)),
        }
        for chunk in _candidates(case, words, request.app.state.corpus, database_of(request))
    ]


def _evidence(case: Case) -> tuple[Evidence, ...]:
    return case.evidence or evidence_from(case.metadata.get(SUGGESTED_EVIDENCE) or [])


def _candidates(case: Case, words: str, corpus: PassageSearch, database: Database) -> list[Chunk]:
    """Returns the best passages for `words`, or else for the evidence, the question and the last run."""
    quotes = [one.text for item in _evidence(case) for one in item.alternatives if one.text]
    searches = [(words, _MOST_PASSAGES)] if words else [*((quote, 1) for quote in quotes), (case.question, 4)]
    chunks = [Chunk(found.text, doc_id=found.doc_id) for search in searches for found in corpus.best(*search)]
    chunks += () if words else _retrieved(case, database)
    distinct: list[Chunk] = []
    for chunk in chunks:
        if chunk.text and not any(chunk.text in (other.text or "") for other in distinct):
            distinct.append(Chunk(chunk.text, doc_id=chunk.doc_id))
    return distinct[:_MOST_PASSAGES]


def _retrieved(case: Case, database: Database) -> tuple[Chunk, ...]:
    store = RunStore(database)
    for run in store.headers(_RUNS_SEARCHED):
        for result in store.results(run.id, details=True, only=[case.id]):
            if result.trace and result.question == case.question:
                finals = (chunk for search in result.trace.all_searches for chunk in search.final or ())
                return (*finals, *(result.trace.context or ()))
    return ()


def _save(request: Request, picked: _PickedEvidence) -> Response:
    path = editable_cases(request)
    return json(
        set_evidence(path, picked.case, picked.fingerprint, picked.evidence, answerable=picked.answerable)
    )


def _undo(request: Request, edit: Edit) -> Response:
    undo(editable_cases(request), edit)
    return json({})


routes = [
    Route("/evidence", _question),
    Route("/evidence/passages", _search),
    action("/evidence/save", _PickedEvidence, _save),
    action("/evidence/undo", Edit, _undo),
]
