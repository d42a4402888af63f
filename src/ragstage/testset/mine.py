"""`testset mine`: a varied sample of the questions that users really asked."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ragstage.errors import InputError
from ragstage.formats.cases import case_to_row, read_test_set
from ragstage.formats.corpus import read_corpus
from ragstage.metrics.corpus_index import CorpusIndex
from ragstage.metrics.passage_search import PassageSearch, keywords, passages_of
from ragstage.records.base import Record
from ragstage.records.case import Case, Evidence, default_case_id
from ragstage.records.trace import Chunk, Entry, Trace
from ragstage.stats.inputs import Floats
from ragstage.testset.files import SUGGESTED_EVIDENCE, check_test_set_output, write_test_set
from ragstage.testset.repeats import DuplicateFinder, setting_of
from ragstage.text.refusals import is_refusal
from ragstage.text.sentences import split_sentences

_MOST_SUGGESTIONS = 2
_CHUNKS_READ = 10
_PASSAGES_SEARCHED = 3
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
    force: bool = False,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Mining:
    """Suggestions are written as `suggested_evidence`, which no metric reads until a person confirms it."""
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
    suggester = _Suggester(read_corpus(corpus, notices.append) if corpus else [])
    cases = [_case(asked, suggester) for asked in _varied(questions.distinct, size, seed)]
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
        if (
            not case.history
            and _SMALL_TALK.issuperset(keywords(case.question))
            and len(case.question.split()) < 3
        ):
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


def _case(asked: _Asked, suggester: "_Suggester") -> Case:
    """Only what a test needs is kept: logs also hold user names and the like."""
    case, trace = asked.entry.case, asked.entry.trace or Trace()
    notes: dict[str, Any] = {"times_asked": asked.times}
    if trace.answer:
        notes["logged_reply"] = trace.answer
    if not case.evidence and (suggested := suggester.suggest(case.question, trace)):
        notes[SUGGESTED_EVIDENCE] = msgspec.to_builtins(suggested)
    key = default_case_id(case.question, case.history, case.inputs)
    return msgspec.structs.replace(case, id=key, origin=case.origin or "real", metadata=notes)


class _Suggester:
    def __init__(self, corpus: list[Chunk]) -> None:
        self._index = CorpusIndex(corpus)
        self._search = PassageSearch(passages_of(corpus))

    def suggest(self, question: str, trace: Trace) -> list[Evidence]:
        """The sentences that cover most of the logged answer and the question, rare words above all."""
        logged = [
            *(trace.context or ()),
            *(chunk for search in trace.all_searches for chunk in search.final or ()),
        ]
        chunks = [self._index.complete(chunk) for chunk in logged[:_CHUNKS_READ]]
        if (
            self._search.passages
        ):  # what the retriever missed must have its chance, or it is never marked wrong
            chunks += [
                Chunk(found.text, doc_id=found.doc_id)
                for found in self._search.best(question, _PASSAGES_SEARCHED)
            ]
        sentences = {
            Evidence(text=sentence.text, doc_id=chunk.doc_id): set(keywords(sentence.text))
            for chunk in chunks
            for sentence in split_sentences(chunk.text or "")
        }
        if not sentences:
            return [Evidence(chunk_id=chunk.id, doc_id=chunk.doc_id) for chunk in chunks[:1]]
        holders = Counter(word for words in sentences.values() for word in words)
        wanted = {
            word: 1 / holders[word] ** 0.5
            for word in keywords(f"{question} {_answer(trace)}")
            if word in holders
        }
        suggested: list[Evidence] = []
        least = 0.0
        while len(suggested) < _MOST_SUGGESTIONS:
            gains = {
                item: sum(wanted[word] for word in wanted if word in words)
                for item, words in sentences.items()
            }
            best = max(gains, key=gains.__getitem__)
            if gains[best] <= least:
                break
            suggested.append(best)
            least = gains[best] / 2
            wanted = {word: worth for word, worth in wanted.items() if word not in sentences[best]}
        return suggested
