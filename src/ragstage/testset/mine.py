"""`testset mine`: a varied sample of the questions that users really asked."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ragstage.errors import InputError
from ragstage.formats.cases import case_to_row, read_test_set
from ragstage.formats.corpus import read_corpus
from ragstage.metrics.corpus_index import CorpusIndex
from ragstage.metrics.passage_search import keywords
from ragstage.records.base import Record
from ragstage.records.case import Case, Finding, default_case_id
from ragstage.records.settings import JudgeSettings
from ragstage.records.trace import Chunk, Entry, Trace
from ragstage.reports.progress import Advance
from ragstage.run.finding.finder import Finder
from ragstage.run.finding.library import Library
from ragstage.stats.inputs import Floats
from ragstage.testset.files import SUGGESTED_EVIDENCE, check_test_set_output, write_test_set
from ragstage.testset.label import failure_among, find_all
from ragstage.testset.repeats import DuplicateFinder, setting_of
from ragstage.text.refusals import is_refusal

_WORDS_ALONE = JudgeSettings("none")
_CANDIDATES_A_DRAW = 8
_SMALL_TALK = frozenset({"hi", "hello", "hey", "thanks", "thank", "ok", "okay", "bye", "goodbye", "test"})


class Mining(Record, frozen=True, omit_defaults=False):
    file: str
    traces: int
    small_talk: int
    already_known: int
    """Traces whose question is in one of the test sets that were to be left out."""
    distinct: int
    cases: int
    with_suggestions: int
    notices: list[str]


@dataclass(slots=True)
class _Asked:
    entry: Entry
    times: int = 1


def mine(
    logs: Sequence[Any],
    out: Path,
    *,
    size: int,
    seed: int = 0,
    columns: Mapping[str, str] | None = None,
    corpus: Any = None,
    exclude: Sequence[Any] = (),
    judge: JudgeSettings = _WORDS_ALONE,
    force: bool = False,
    progress: Advance = lambda done, total: None,
) -> Mining:
    """Writes a sample of the logs' questions, with `suggested_evidence` for a person to confirm."""
    check_test_set_output(out, [*logs, corpus, *exclude])
    questions = _Questions(
        entry.case for known in exclude for entry in read_test_set(known, repeats=True).entries
    )
    notices = []
    for log in logs:
        test_set = read_test_set(log, columns=columns, repeats=True)
        notices += test_set.notices
        for done, entry in enumerate(test_set.entries, 1):
            questions.add(entry)
            progress(done, len(test_set.entries))
    if not questions.distinct:
        raise InputError("The logs hold no new question: only small talk, or questions that --exclude has.")
    sample = _varied(questions.distinct, size, seed)
    findings = _suggestions(sample, read_corpus(corpus, notices.append) if corpus else [], judge, progress)
    notices += filter(None, [failure_among(findings)])
    cases = list(map(_case, sample, findings))
    write_test_set(out, map(case_to_row, cases), force=force)
    return Mining(
        file=str(out),
        traces=questions.traces,
        small_talk=questions.small_talk,
        already_known=questions.already_known,
        distinct=len(questions.distinct),
        cases=len(cases),
        with_suggestions=sum(SUGGESTED_EVIDENCE in case.metadata for case in cases),
        notices=notices,
    )


class _Questions:
    def __init__(self, known: Iterable[Case]) -> None:
        self.distinct: list[_Asked] = []
        self.traces = self.small_talk = self.already_known = 0
        self._before = DuplicateFinder()
        self._noted: list[_Asked | None] = []
        for case in known:
            self._before.note(case.question, setting_of(case))
            self._noted.append(None)

    def add(self, entry: Entry) -> None:
        self.traces += 1
        case = entry.case
        is_short = not case.history and len(case.question.split()) < 3
        if is_short and _SMALL_TALK.issuperset(keywords(case.question)):
            self.small_talk += 1
            return
        repeat = self._before.note(case.question, setting_of(case))
        asked = self._noted[repeat.of] if repeat else _Asked(entry, 0)
        self._noted.append(asked)
        if asked is None:
            self.already_known += 1
            return
        asked.times += 1
        if not repeat:
            self.distinct.append(asked)
        elif not _answer(asked.entry.trace) and _answer(entry.trace):
            asked.entry = entry  # a real answer is the better clue to the evidence


def _answer(trace: Trace | None) -> str:
    return trace.answer if trace and trace.answer and not is_refusal(trace.answer) else ""


def _varied(questions: list[_Asked], size: int, seed: int) -> list[_Asked]:
    """Each next question is far from those chosen and stands for many that were asked (greedy k-means++)."""
    if len(questions) > size:
        index = _WordIndex([asked.entry.case.question for asked in questions])
        times = np.array([asked.times for asked in questions], float)
        distance = np.ones(len(questions))
        chance, chosen = np.random.default_rng(seed), []
        for _ in range(size):
            weights = times * distance**2
            candidates = chance.choice(len(questions), _CANDIDATES_A_DRAW, p=weights / weights.sum())
            after = np.minimum(distance, np.maximum(1 - index.cosines(candidates), 1e-3))
            after[np.arange(len(candidates)), candidates] = 0
            best = int(np.argmin(after**2 @ times))
            distance = after[best]
            chosen.append(questions[candidates[best]])
        questions = chosen
    return sorted(questions, key=lambda asked: -asked.times)


class _WordIndex:
    """TF-IDF vectors of length 1, kept as the texts that hold each word."""

    def __init__(self, texts: list[str]) -> None:
        self._words = [list(dict.fromkeys(keywords(text))) for text in texts]
        holders: dict[str, list[int]] = {}
        for number, words in enumerate(self._words):
            for word in words:
                holders.setdefault(word, []).append(number)
        self._holders = {word: np.array(numbers) for word, numbers in holders.items()}
        self._squares = {word: math.log1p(len(texts) / len(held)) ** 2 for word, held in holders.items()}
        self._lengths = np.sqrt([sum(map(self._squares.__getitem__, words)) or 1 for words in self._words])

    def cosines(self, numbers: Iterable[int]) -> Floats:
        """For each of these texts, a row of its likeness to every text."""
        lengths = self._lengths
        return np.stack([self._products(number) / (lengths[number] * lengths) for number in numbers])

    def _products(self, number: int) -> Floats:
        products = np.zeros(len(self._words))
        for word in self._words[number]:
            products[self._holders[word]] += self._squares[word]
        return products


def _suggestions(
    sample: list[_Asked], corpus: list[Chunk], judge: JudgeSettings, progress: Advance
) -> list[Finding]:
    """The sentences that support the reference or the logged answer, or else that answer the question.

    The corpus comes first: what the retriever missed must have its chance, or it is never marked wrong.
    """
    traces = {id(asked.entry.case): asked.entry.trace for asked in sample}
    whole, index = Library(corpus), CorpusIndex(corpus)

    async def suggest(finder: Finder, case: Case) -> Finding:
        if case.evidence or case.answerable is False:
            return Finding("unsure")
        trace = traces[id(case)] or Trace()
        answers = case.reference or tuple(filter(None, [_answer(trace)]))
        libraries = (whole, Library([index.complete(chunk) for chunk in trace.all_chunks]))
        for reference, library in product(dict.fromkeys((answers, ())), libraries):
            finding = await finder.find(msgspec.structs.replace(case, reference=reference), library)
            if finding.status in ("found", "failed"):
                break
        return finding

    cases = [asked.entry.case for asked in sample]
    return find_all(cases, judge, lambda finder, cache: partial(suggest, finder), progress)[0]


def _case(asked: _Asked, finding: Finding) -> Case:
    """Makes a case, with only what a test needs: logs also hold user names and the like."""
    case, trace = asked.entry.case, asked.entry.trace or Trace()
    notes: dict[str, Any] = {"times_asked": asked.times}
    if trace.answer:
        notes["logged_reply"] = trace.answer
    if finding.evidence:  # the field's name marks them
        items = [msgspec.structs.replace(item, by_machine=False) for item in finding.evidence]
        notes[SUGGESTED_EVIDENCE] = msgspec.to_builtins(items)
    key = default_case_id(case.question, case.history, case.inputs)
    return msgspec.structs.replace(case, id=key, origin=case.origin or "real", metadata=notes)
