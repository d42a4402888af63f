"""What both ways of synthesis share: sampling passages across documents, and making a case."""

import random
from collections.abc import Sequence
from typing import Any

from ragstage.metrics.passage_search import Passage
from ragstage.records.case import Case, default_case_id

_SHORTEST_USEFUL_BYTES = 100


def across_documents(passages: Sequence[Passage], seed: str) -> list[Passage]:
    """Shuffles the passages so that every document comes up before any repeats. Short ones come last."""
    chance = random.Random(seed)
    documents: dict[str, list[Passage]] = {}
    for passage in passages:
        documents.setdefault(passage.group, []).append(passage)
    piles = list(documents.values())
    chance.shuffle(piles)
    turns = []
    for pile in piles:
        chance.shuffle(pile)
        pile.sort(key=_is_too_short)
        turns += list(enumerate(pile))
    return [passage for _, passage in sorted(turns, key=lambda turn: (_is_too_short(turn[1]), turn[0]))]


def synthetic_case(kind: str, question: str, passage: Passage, **labels: Any) -> Case:
    case_id = default_case_id(question, (), {})
    return Case(case_id, question, tags=(kind,), origin="synthetic", group=passage.group, **labels)


def _is_too_short(passage: Passage) -> bool:
    return len(passage.text.encode()) < _SHORTEST_USEFUL_BYTES
