"""What linear probes read from the entailment model's state for each word of a statement."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ragstage.judges.local.lookups import Lookup

if TYPE_CHECKING:
    from ragstage.judges.local.models import Entailment
    from ragstage.judges.local.runtime import Floats

Probe = Sequence[float]
"""A weight for each channel, then a bias."""


class Words(NamedTuple):
    """A statement's own words, without the question or opening that was put before them."""

    text: list[str]
    states: "Floats"

    def risks(self, probe: Probe) -> NDArray[np.float64]:
        """For each word, a score that is high where it is unsupported."""
        risks: NDArray[np.float64] = (self.states * np.array(probe[:-1])).sum(axis=1) + probe[-1]
        return risks

    def features(self, word_probe: Probe, claim_probe: Probe) -> dict[str, float]:
        return {
            "risk_peak": float(self.risks(word_probe).max()),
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
    return Words(lookup.hypothesis.split()[-len(states) :], states)
