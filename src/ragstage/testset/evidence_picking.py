"""Questions that wait for their evidence, and the passages in which a person can point it out."""

from ragstage.formats.evidence import evidence_from
from ragstage.metrics.passage_search import PassageSearch
from ragstage.records.case import Case, Evidence
from ragstage.records.trace import Chunk
from ragstage.store.database import Database
from ragstage.store.runs import RunStore
from ragstage.testset.files import SUGGESTED_EVIDENCE

_MOST_PASSAGES = 8
_RUNS_SEARCHED = 10


def awaits_evidence(case: Case) -> bool:
    return not case.evidence and case.answerable is not False


def suggestions(case: Case) -> tuple[Evidence, ...]:
    return evidence_from(case.metadata.get(SUGGESTED_EVIDENCE) or [])


def passages_for(case: Case, words: str, corpus: PassageSearch, database: Database) -> list[Chunk]:
    """The best for `words`. Without any: those of the suggestions, the question and the last run."""
    quotes = [item.text for item in case.evidence or suggestions(case) if item.text]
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
