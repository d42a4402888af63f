"""Drawing passages evenly across documents."""

import random
from collections.abc import Sequence

from ragstage.metrics.passage_search import Passage

_SHORTEST_USEFUL = 100


def across_documents(passages: Sequence[Passage], seed: str) -> list[Passage]:
    """All of them, in an order that visits every document before it returns to one. Scraps come last."""
    chance = random.Random(seed)
    documents: dict[str, list[Passage]] = {}
    for passage in passages:
        documents.setdefault(passage.group, []).append(passage)
    piles = list(documents.values())
    chance.shuffle(piles)
    turns = []
    for pile in piles:
        chance.shuffle(pile)
        pile.sort(key=_is_scrap)
        turns += list(enumerate(pile))
    return [passage for _, passage in sorted(turns, key=lambda turn: (_is_scrap(turn[1]), turn[0]))]


def _is_scrap(passage: Passage) -> bool:
    return len(passage.text.encode()) < _SHORTEST_USEFUL
