"""The small fitted models that turn features into probabilities. scripts/local_judge/fit.py writes them."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import msgspec
import numpy as np

from ragstage.records.base import Record

HEADS_FILE = Path(__file__).with_name("heads.json")
_VETOED = 0.25


class Head(Record, frozen=True):
    """A logistic regression."""

    weights: dict[str, float]
    bias: float
    vetoes: tuple[str, ...] = ()
    """Features that reject by rule: faults too plain to pass, and too rare in natural data to be learned."""

    def probability(self, features: Mapping[str, float]) -> float:
        logit = self.bias + sum(weight * features[name] for name, weight in self.weights.items())
        probability = float(1 / (1 + np.exp(-logit)))
        return probability * _VETOED if any(features[name] for name in self.vetoes) else probability


class Heads(Record, frozen=True):
    word_probe: tuple[float, ...]
    """Weights on the model's state for a word, then a bias: how unsupported the word is."""
    claim_probe: tuple[float, ...]
    """The same on the mean state of a claim's words: how unsupported the claim is."""
    support: Head
    match: Head
    point: Head
    """Whether an answer gives one point of a long reference."""
    answer_relevance: Head
    chunk_on_topic: Head
    chunk_answers: Head


@cache
def fitted_heads() -> Heads:
    return msgspec.json.decode(HEADS_FILE.read_bytes(), type=Heads)
