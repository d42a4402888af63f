"""Queries made by rule, with no model: a regression set for retrieval."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence

from ragstage.records.case import Case, default_case_id
from ragstage.text.sentences import split_sentences
from ragstage.text.terms import FUNCTION_WORDS
from ragstage.workflows.testset.repeats import AskedBefore
from ragstage.workflows.testset.sampling import across_documents
from ragstage.workflows.testset.screening import is_too_long
from ragstage.workflows.testset.search import Passage, words_of

KIND = "rule_based"
_FEWEST_WORDS = 3
_OWN_WORDS = (3, 4)
_BORROWED_WORDS = (1, 2)


def queries_by_rule(passages: Sequence[Passage], size: int, seed: int, dropped: Counter[str]) -> list[Case]:
    """A query has a few words of its sentence and, as a real question does, some that only stand nearby."""
    asked, cases = AskedBefore(), []
    chance = random.Random(seed)
    for passage, sentence in _sentences(passages, seed):
        own = _content_words(sentence)
        nearby = [word for word in _content_words(passage.text) if word not in own]
        # An asker does not know the answer, so never more than two thirds of the sentence is given away.
        words = chance.sample(own, min(chance.randint(*_OWN_WORDS), max(2, 2 * len(own) // 3)))
        words += chance.sample(nearby, min(chance.randint(*_BORROWED_WORDS), len(nearby)))
        chance.shuffle(words)
        if asked.note(" ".join(sorted(words))):
            dropped["repeats"] += 1
            continue
        query = " ".join(words)
        cases.append(
            Case(
                default_case_id(query, (), {}),
                query,
                evidence=(passage.quote(sentence),),
                tags=(KIND,),
                origin="synthetic",
                group=passage.group,
            )
        )
        if len(cases) == size:
            break
    return cases


def _content_words(text: str) -> list[str]:
    words = (word.casefold() for word in words_of(text))
    return list(dict.fromkeys(word for word in words if word not in FUNCTION_WORDS and len(word) > 1))


def _sentences(passages: Sequence[Passage], seed: int) -> Iterator[tuple[Passage, str]]:
    """One sentence of each passage, then a second of each, and so on. None comes twice."""
    chance, seen = random.Random(seed), set()

    def of_passage(passage: Passage) -> Iterator[tuple[Passage, str]]:
        sentences = [found.text for found in split_sentences(passage.text) if not found.text.startswith("#")]
        chance.shuffle(sentences)
        for text in sentences:
            if text not in seen and len(_content_words(text)) >= _FEWEST_WORDS and not is_too_long(text):
                seen.add(text)
                yield passage, text

    piles = map(of_passage, across_documents(passages, str(seed)))
    while True:
        unfinished = []
        for pile in piles:
            if drawn := next(pile, None):
                unfinished.append(pile)
                yield drawn
        if not unfinished:
            return
        piles = map(iter, unfinished)
