"""The small fitted models that turn features into probabilities. scripts/local_judge/fit.py writes them."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import msgspec
import numpy as np

from ragstage.records.base import Record

HEADS_FILE = Path(__file__).with_name("heads.json")
RULED_OUT = 0.25
"""The highest probability of a statement that a rule rejects, whatever its head says."""


class Head(Record, frozen=True):
    """A logistic regression."""

    weights: dict[str, float]
    bias: float

    def probability(self, features: Mapping[str, float]) -> float:
        logit = self.bias + sum(weight * features[name] for name, weight in self.weights.items())
        return float(1 / (1 + np.exp(-logit)))


class Heads(Record, frozen=True):
    probe: tuple[float, ...]
    """Weights on the model's state for a word, then a bias: how unsupported the word is."""
    support: Head
    match: Head
    answer_relevance: Head
    chunk_on_topic: Head
    chunk_answers: Head


@cache
def fitted_heads() -> Heads:
    return msgspec.json.decode(HEADS_FILE.read_bytes(), type=Heads)
