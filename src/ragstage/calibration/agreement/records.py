"""How well a judge agrees with people, and people with each other."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from ragstage.calibration.labels.records import Scale
from ragstage.records.base import Record
from ragstage.records.judgement import GOOD_AGREEMENT, Usage
from ragstage.records.run import MOST_FAILED_SHARE, Estimate

ENOUGH_LABELS = 30
STORE = "the store's labels"
"""The source of a calibration that was not made on a file."""


class Figure(Record, frozen=True):
    """A statistic with its 95% interval, or the reason why it has no value."""

    value: float | None
    low: float | None = None
    high: float | None = None
    undefined: str | None = None

    @property
    def is_good(self) -> bool:
        return self.value is not None and self.value >= GOOD_AGREEMENT

    @property
    def is_low(self) -> bool:
        return self.value is not None and self.value < GOOD_AGREEMENT


class Failures(Record, frozen=True):
    """How many of the requests to a judge failed, and the most common cause."""

    asked: int = 0
    failed: int = 0
    cause: str | None = None

    @classmethod
    def among(cls, causes: Sequence[str | None]) -> "Failures":
        """Counts failures. `causes` has an item for each request, which is None where it did not fail."""
        counts = Counter(cause for cause in causes if cause is not None)
        return cls(len(causes), counts.total(), counts.most_common(1)[0][0] if counts else None)

    @property
    def too_many(self) -> bool:
        return self.failed > MOST_FAILED_SHARE * self.asked


class Agreement(Record, frozen=True):
    """How well the judge agrees with one rater, or with the raters' consensus."""

    cases: int
    rate: Figure
    kappa: Figure
    """Cohen's, with quadratic weights on a scale of more than two levels."""
    unweighted_kappa: Figure


class RaterAgreement(Record, frozen=True):
    raters: dict[str, int]
    """How many labels each gave."""
    shared: int
    """Cases with two or more labels."""
    rate: Figure
    fleiss: Figure
    alpha: Figure
    """Krippendorff's, ordinal on a scale of more than two levels."""
    disputed: tuple[str, ...] = ()
    """The cases on which they differ most."""


class Disagreement(Record, frozen=True):
    id: str
    judge: float
    ratings: dict[str, float]
    reason: str
    question: str
    answer: str | None


class JudgeAgreement(Record, frozen=True):
    name: str
    identity: str | None
    """None for verdicts that were read from a file."""
    consensus: Agreement
    by_rater: dict[str, Agreement]
    confusion: list[list[int]]
    """A row for each level of the consensus, a column for each of the judge's."""
    gap: Figure
    """The judge's score less the raters' mean."""
    leaning: Literal["lenient", "harsh", "neither"]
    disagreements: list[Disagreement]
    left_out: dict[str, int]
    """How many cases could not be compared, by cause."""
    failures: Failures
    reported_models: tuple[str, ...] = ()


class Calibration(Record, frozen=True):
    criterion: str
    scale: Scale
    cases: int
    raters: RaterAgreement
    judges: list[JudgeAgreement]
    """The best first. A file of stored verdicts can hold many, and one of labels alone none."""
    advice: list[str]


class LoggedCalibration(Record, frozen=True):
    time: str
    judge: str
    identity: str
    reported_models: tuple[str, ...]
    criterion: str
    source: str
    cases: int
    kappa: Figure
    raters: int
    shared: int
    alpha: Figure


class KeptVerdicts(Record, frozen=True):
    """What one judge said of some labelled answers."""

    time: str
    judge: str
    identity: str
    reported_models: tuple[str, ...]
    scale: Scale
    values: dict[str, float]
    """By the key of the subject."""


class Correction(Record, frozen=True):
    """A run's mean as people would score it, or why that cannot be told yet."""

    metric: str
    raw: float | None
    labels: int
    corrected: Estimate | None
    obstacle: str | None = None


class CalibrationReport(Record, frozen=True):
    source: str
    run: str | None
    criteria: list[Calibration]
    corrections: list[Correction]
    usage: Usage
    notes: list[str]


class Pin(Record, frozen=True):
    time: str
    judge: str
    identity: str
    reported_models: tuple[str, ...] = ()
