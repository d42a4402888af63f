"""Two answers to one question, which of them a judge prefers, and what sways a judge."""

from typing import Literal

from ragstage.calibration.agreement.records import Failures, Figure
from ragstage.records.base import Record
from ragstage.records.case import Case
from ragstage.records.judgement import Usage
from ragstage.records.trace import Trace

Choice = Literal["a", "b", "tie"]
POINTS_FOR_A: dict[Choice | None, float] = {"a": 1.0, "b": 0.0, "tie": 0.5}


class BothOrders(Record, frozen=True):
    """A judge's verdicts on a pair in both orders. Each names the answer, not its place, or is None."""

    original: Choice | None
    """With A shown first."""
    swapped: Choice | None
    reason: str = ""
    failed: bool = False

    @property
    def is_complete(self) -> bool:
        return self.original is not None and self.swapped is not None

    @property
    def winner(self) -> Choice:
        """A win counts only if both orders agree."""
        return self.original if self.original and self.original == self.swapped else "tie"

    @property
    def points_for_a(self) -> float | None:
        return (POINTS_FOR_A[self.original] + POINTS_FOR_A[self.swapped]) / 2 if self.is_complete else None


class Pair(Record, frozen=True):
    case: Case
    a: Trace
    b: Trace
    human: Choice | None = None
    stored: dict[str, BothOrders] = {}
    """By judge."""


class Position(Record, frozen=True):
    pairs: int
    """With two different answers, and a verdict in both orders."""
    consistent: Figure
    """The share with the same verdict in both orders."""
    to_first: int
    """Flips in favour of whichever answer came first."""
    to_second: int

    @classmethod
    def unknown(cls, cause: str) -> "Position":
        return cls(0, Figure(None, undefined=cause), 0, 0)


class Win(Record, frozen=True):
    id: str
    question: str
    winner: Choice
    reason: str


class Preference(Record, frozen=True):
    """What one judge makes of all the pairs."""

    judge: str
    a_wins: int
    b_wins: int
    ties: int
    flipped: int
    """The two orders disagreed, so neither answer wins."""
    unjudged: int
    failures: Failures
    lead: Figure
    """B's wins less A's, as a share of the pairs that were judged."""
    position: Position | None
    """None for a judge that scores each answer alone."""
    human_agreement: Figure
    """The share of pairs whose winner is the one that people chose."""
    decided: list[Win]
    cause: str | None = None
    """The most common reason for no verdict."""


class PairwiseReport(Record, frozen=True):
    a: str
    b: str
    pairs: int
    judges: list[Preference]
    usage: Usage
    notes: list[str]


class GeneratorGap(Record, frozen=True):
    cases: int
    gap: Figure
    """The judge's score less the raters' mean."""
    kin: bool
    """Whether the generator is of the judge's family."""


class Biases(Record, frozen=True):
    """One judge's biases on one criterion, in points of its scale (0 to 1 for pairs)."""

    judge: str
    criterion: str
    cases: int
    position: Position
    length: Figure
    """What twice the length gains among answers that people rated alike."""
    padding: Figure
    """What an answer gains by words that add no facts."""
    family: str | None
    """The family that the judge shares with a generator."""
    self_preference: Figure
    """What an answer gains by coming from that family, among answers that people rated alike."""
    generators: dict[str, GeneratorGap]


class BiasReport(Record, frozen=True):
    source: str
    judges: list[Biases]
    usage: Usage
    failures: Failures
    notes: list[str]
