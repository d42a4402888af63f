"""Checks that labels can match the pipeline's chunks at all, so that a recall of 0 is real."""

from dataclasses import dataclass, field

import msgspec

from ragstage.errors import InputError
from ragstage.metrics.corpus_index import CorpusIndex
from ragstage.metrics.document_names import can_compare, same_document
from ragstage.metrics.lists import EvidenceMap
from ragstage.records.case import Case, Evidence
from ragstage.records.trace import Chunk, Trace
from ragstage.text.wording import snippet

FEWEST_CASES = 20
_EXAMPLES = 3
_NEEDS_TEXT = ("text", "Return each chunk's text, or give --corpus so that it can be looked up by id.")
_FIXES = {
    "quote": _NEEDS_TEXT,
    "passage": _NEEDS_TEXT,
    "span": ("doc_id, start and end", "Return those with each chunk, or give --corpus to match by text."),
    "chunk": ("id", "Return each chunk's id, or label the evidence as quotes."),
    "document": ("doc_id or id", "Return each chunk's doc_id, or label the evidence as quotes."),
}


def check_comparable(case: Case, evidence: EvidenceMap, corpus: CorpusIndex | None) -> None:
    lists = [seen.ranked.chunks for seen in evidence.lists.values() if seen.ranked.chunks]
    for item, target in zip(evidence.items, evidence.targets, strict=True):
        for chunks in lists:
            # A later list of bare text is followed from the first by its words.
            followed = chunks is not lists[0] and None not in (chunks[0].text, lists[0][0].text)
            if followed or any(map(target.is_comparable_with, chunks)):
                continue
            if item.form == "span" and corpus and corpus.lacks(item, chunks):
                continue  # its document is missing, which is a verdict
            lacking, fix = _FIXES[item.alternatives[0].form]
            raise InputError(
                f"Case '{case.id}': its evidence cannot be compared with the chunks, which carry no "
                f"{lacking}.\n"
                f"  evidence: {_example(item)}\n  chunk:    {_example(chunks[0])}\n{fix}"
            )


@dataclass
class IdAgreement:
    """Notices labels and chunks that both have ids, but never the same ones."""

    agreed: bool = False
    cases: int = 0
    labelled: dict[str, None] = field(default_factory=dict)
    returned: dict[str, None] = field(default_factory=dict)

    def learns_from(self, case: Case) -> bool:
        items = (plain for item in case.evidence for plain in item.alternatives)
        return not self.agreed and any(item.chunk_id or item.doc_id for item in items)

    def observe(self, case: Case, trace: Trace) -> None:
        if not self.learns_from(case):
            return
        items = [plain for item in case.evidence for plain in item.alternatives]
        chunks = trace.all_chunks
        compared = False
        for item in items:
            label = item.chunk_id if item.form == "chunk" else item.doc_id
            ids = [found for chunk in chunks for found in _ids_for(item, chunk) if found is not None]
            if label is not None and item.form in ("quote", "passage"):  # its words decide where names cannot
                ids = [found for found in ids if can_compare(label, found) or same_document(label, found)]
            if label is not None and ids:
                compared = True
                self.agreed |= any(same_document(label, found) for found in ids)
                self.labelled[label] = None
                self.returned.update(dict.fromkeys(ids))
        self.cases += compared

    def check(self) -> None:
        # An id that came back for another case shows a poor retriever, not another naming scheme.
        if self.agreed or self.cases < FEWEST_CASES or not self.labelled.keys().isdisjoint(self.returned):
            return
        raise InputError(
            f"In {self.cases:,} cases, no id in the evidence matches any chunk that came back.\n"
            f"  evidence ids: {', '.join(list(self.labelled)[:_EXAMPLES])}\n"
            f"  chunk ids:    {', '.join(list(self.returned)[:_EXAMPLES])}\n"
            "Use the same ids on both sides, or label the evidence as quotes with no doc_id."
        )


def _ids_for(item: Evidence, chunk: Chunk) -> tuple[str | None, ...]:
    if item.form == "chunk":
        return (chunk.id,)
    return (chunk.doc_id, chunk.id) if item.form == "document" else (chunk.doc_id,)


def _example(record: Evidence | Chunk) -> str:
    return snippet(msgspec.json.encode(record).decode(), 120)
