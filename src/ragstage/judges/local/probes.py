"""What linear probes read from the entailment model's state for each word of a statement."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ragstage.judges.local.support import Lookup
from ragstage.text.terms import terms

if TYPE_CHECKING:
    from ragstage.judges.local.models import Entailment
    from ragstage.judges.local.runtime import Floats

Probe = Sequence[float]
"""A weight for each channel, then a bias."""


class Words(NamedTuple):
    """A statement's own words, without the question or opening that was put before them."""

    text: list[str]
    states: "Floats"
    absent: list[bool]
    """Whether the premise lacks the word."""

    def risks(self, probe: Probe) -> NDArray[np.float64]:
        """For each word, a score that is high where it is unsupported."""
        risks: NDArray[np.float64] = (self.states * np.array(probe[:-1])).sum(axis=1) + probe[-1]
        return risks

    def features(self, word_probe: Probe, claim_probe: Probe) -> dict[str, float]:
        risks = self.risks(word_probe)
        width, of_absent = min(3, len(risks)), np.maximum(risks, 0) * self.absent
        return {
            "risk_mean": float(risks.mean()),
            "risk_peak": float(risks.max()),
            "risk_stretch": float(np.convolve(risks, np.ones(width) / width, "valid").max()),
            "risk_absent_peak": float(of_absent.max()),
            "risk_absent_sum": float(np.log1p(of_absent.sum())),
            "risk_whole": float(self.risks(claim_probe).mean()),
        }

    def riskiest_words(self, word_probe: Probe) -> str:
        risks = self.risks(word_probe)
        start = end = int(risks.argmax())
        floor = risks[start] - 0.4 * abs(risks[start])
        while start > 0 and risks[start - 1] > floor:
            start -= 1
        while end + 1 < len(risks) and risks[end + 1] > floor:
            end += 1
        return " ".join(self.text[start : end + 1]).strip(".,;:")


def own_words(lookup: Lookup, reading: "Entailment") -> Words:
    states = reading.states[-len(lookup.statement.words.split()) :]
    text, held = lookup.hypothesis.split()[-len(states) :], set(terms(lookup.premise))
    return Words(text, states, [not held.issuperset(terms(word)) for word in text])
