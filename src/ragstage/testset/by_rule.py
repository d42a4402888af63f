"""Makes keyword queries by rule, with no model, as a regression set for retrieval."""

import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from ragstage.metrics.passage_search import SPACED_WORD, UNSPACED, Passage
from ragstage.records.case import Case
from ragstage.testset.repeats import DuplicateFinder
from ragstage.testset.sampling import across_documents, synthetic_case
from ragstage.testset.screening import is_too_long
from ragstage.text.sentences import split_sentences
from ragstage.text.terms import FUNCTION_WORDS

KIND = "rule_based"
_FEWEST_WORDS = 3
_OWN_WORDS = (3, 4)
_BORROWED_WORDS = (1, 2)
_UNIT = re.compile(rf"[{UNSPACED}]{{1,3}}|{SPACED_WORD}")


def queries_by_rule(passages: Sequence[Passage], size: int, seed: int, dropped: Counter[str]) -> list[Case]:
    """Makes each query from a few words of a sentence and, like a real question, some nearby words."""
    asked, cases = DuplicateFinder(), []
    chance = random.Random(seed)
    for passage, sentence in _sentences(passages, seed):
        own = _phrases(sentence)
        nearby = [phrase for word, phrase in _phrases(passage.text).items() if word not in own]
        # An asker does not know the answer, so never more than two thirds of the sentence is given away.
        parts = chance.sample(list(own.values()), min(chance.randint(*_OWN_WORDS), 2 * len(own) // 3))
        parts += chance.sample(nearby, min(chance.randint(*_BORROWED_WORDS), len(nearby)))
        if asked.note(" ".join(sorted(parts))):
            dropped["repeats"] += 1
            continue
        chance.shuffle(parts)
        cases.append(synthetic_case(KIND, " ".join(parts), passage, evidence=(passage.quote(sentence),)))
        if len(cases) == size:
            break
    return cases


def _phrases(text: str) -> dict[str, str]:
    """Each content word, with the small words before it that a question would have too: "of the invoice"."""
    phrases: dict[str, str] = {}
    lead: list[str] = []
    for word in _UNIT.findall(text.lower()):
        if word in FUNCTION_WORDS or len(word) == 1:
            lead.append(word)
        else:
            phrases.setdefault(word, " ".join([*lead[-2:], word]))
            lead.clear()
    return phrases


def _sentences(passages: Sequence[Passage], seed: int) -> Iterator[tuple[Passage, str]]:
    """Yields one sentence of each passage, then a second of each, and so on, with no repeats."""
    chance, seen = random.Random(seed), set()

    def of_passage(passage: Passage) -> Iterator[tuple[Passage, str]]:
        sentences = [found.text for found in split_sentences(passage.text) if not found.text.startswith("#")]
        chance.shuffle(sentences)
        for text in sentences:
            if text not in seen and len(_phrases(text)) >= _FEWEST_WORDS and not is_too_long(text):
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
