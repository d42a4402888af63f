"""`testset check`: finds a test set's faults, and how small a change it can detect."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, Literal

from rapidfuzz import fuzz

from ragstage.formats.cases import read_test_set
from ragstage.formats.corpus import read_corpus
from ragstage.metrics.corpus_index import CorpusIndex
from ragstage.metrics.passage_search import PassageSearch, passages_of
from ragstage.records.base import Record
from ragstage.records.case import Case, Evidence
from ragstage.records.trace import Chunk
from ragstage.reports.progress import Advance
from ragstage.stats import cases_needed, detectable_change
from ragstage.testset.files import SUGGESTED_EVIDENCE
from ragstage.testset.repeats import DuplicateFinder, setting_of
from ragstage.testset.screening import is_too_long
from ragstage.text.folding import squeeze
from ragstage.text.sentences import split_sentences

FindingKind = Literal[
    "duplicate_id",
    "duplicate",
    "not_in_corpus",
    "contradictory_labels",
    "near_duplicate",
    "long_quote",
    "no_reference",
    "no_evidence",
    "unconfirmed",
]
FAULTS: tuple[FindingKind, ...] = ("duplicate_id", "duplicate", "not_in_corpus", "contradictory_labels")
"""These make scores wrong. The others only make them less useful."""

USUAL_CHANGE = 0.05
_PASSAGES_COMPARED = 3


class NearestText(Record, frozen=True):
    text: str
    source: str
    similarity: float


class CaseFinding(Record, frozen=True):
    kind: FindingKind
    case: str
    detail: str
    """The question, or the evidence item that the finding is about."""
    other: str | None = None
    """The case that this one repeats."""
    nearest: NearestText | None = None


class TagShare(Record, frozen=True):
    cases: int
    detectable_change: float


class HealthReport(Record, frozen=True, omit_defaults=False):
    cases: int
    groups: int
    """Independent units: a case with no group is one."""
    detectable_change: float
    """The smallest change in a mean from 0 to 1 that a comparison detects with 80% power."""
    detectable_change_by_group: float
    """The same, if the cases of a group all move together."""
    cases_for_usual_change: int
    origins: dict[str, int]
    tags: dict[str, TagShare]
    untagged: int
    unanswerable: int
    corpus_checked: bool
    counts: dict[FindingKind, int]
    findings: list[CaseFinding]
    notices: list[str]

    @property
    def faults(self) -> int:
        return sum(self.counts.get(kind, 0) for kind in FAULTS)


def check_test_set(
    source: Any,
    *,
    columns: Mapping[str, str] | None = None,
    corpus: Any = None,
    nearest_for: float = math.inf,
    progress: Advance = lambda done, total: None,
) -> HealthReport:
    """Checks a test set. Only the first `nearest_for` stale labels get a nearest text, which is slow."""
    test_set = read_test_set(source, columns=columns, repeats=True)
    cases = [entry.case for entry in test_set.entries]
    findings = [*_repeats(cases), *(finding for case in cases for finding in _label_findings(case))]
    if corpus := corpus or test_set.corpus:
        findings += _not_in_corpus(cases, read_corpus(corpus, test_set.notices.append), nearest_for, progress)
    groups = len({case.group or number for number, case in enumerate(cases)})
    tags = Counter(tag for case in cases for tag in dict.fromkeys(case.tags))
    origins = Counter(case.origin or "unmarked" for case in cases)
    return HealthReport(
        cases=len(cases),
        groups=groups,
        detectable_change=detectable_change(len(cases)),
        detectable_change_by_group=detectable_change(groups),
        cases_for_usual_change=cases_needed(USUAL_CHANGE),
        origins={origin: origins[origin] for origin in ("real", "synthetic", "unmarked")},
        tags={tag: TagShare(count, detectable_change(count)) for tag, count in tags.most_common()},
        untagged=sum(not case.tags for case in cases),
        unanswerable=sum(case.answerable is False and case.given_context is None for case in cases),
        corpus_checked=bool(corpus),
        counts=dict(Counter(finding.kind for finding in findings)),
        findings=findings,
        notices=test_set.notices,
    )


def _repeats(cases: Sequence[Case]) -> Iterator[CaseFinding]:
    asked, ids = DuplicateFinder(), set()
    for case in cases:
        repeat = asked.note(case.question, setting_of(case))
        if repeat:
            kind: FindingKind = "duplicate" if repeat.exact else "near_duplicate"
            yield CaseFinding(kind, case.id, case.question, cases[repeat.of].id)
        if case.id in ids and not (repeat and repeat.exact and cases[repeat.of].id == case.id):
            yield CaseFinding("duplicate_id", case.id, case.question)
        ids.add(case.id)


def _label_findings(case: Case) -> Iterator[CaseFinding]:
    if case.answerable is False:
        if case.evidence:
            yield CaseFinding("contradictory_labels", case.id, case.question)
        return
    if not case.reference and not case.facts:
        yield CaseFinding("no_reference", case.id, case.question)
    if not case.evidence and case.given_context is None:
        suggested = SUGGESTED_EVIDENCE in case.metadata
        yield CaseFinding("unconfirmed" if suggested else "no_evidence", case.id, case.question)
    for item in case.evidence:
        for plain in item.alternatives:
            if plain.text and is_too_long(plain.text):
                yield CaseFinding("long_quote", case.id, plain.text)


def _not_in_corpus(
    cases: Sequence[Case], corpus: list[Chunk], nearest_for: float, progress: Advance
) -> list[CaseFinding]:
    lacks, search = cache(CorpusIndex(corpus).lacks), PassageSearch(passages_of(corpus))
    findings: list[CaseFinding] = []
    for done, case in enumerate(cases, 1):
        for item in filter(lacks, case.evidence):
            nearest = _nearest(item, search) if len(findings) < nearest_for else None
            findings.append(CaseFinding("not_in_corpus", case.id, item.describe(), nearest=nearest))
        progress(done, len(cases))
    return findings


def _nearest(item: Evidence, search: PassageSearch) -> NearestText | None:
    """The sentences of the corpus that are most like the item's words."""
    words = next(filter(None, (plain.text or plain.passage for plain in item.alternatives)), None)
    if words is None:
        return None
    key, length = squeeze(words), len(split_sentences(words))
    candidates = []
    for passage in search.best(words, _PASSAGES_COMPARED):
        sentences = split_sentences(passage.text)
        for at, first in enumerate(sentences):
            text = passage.text[first.start : sentences[min(at + length, len(sentences)) - 1].end]
            compare = fuzz.partial_ratio if len(text) > len(words) else fuzz.ratio
            candidates.append(NearestText(text, passage.group, round(compare(key, squeeze(text)) / 100, 2)))
    return max(candidates, key=lambda candidate: candidate.similarity, default=None)
