"""What changes when one judge takes the place of another."""

from typing import Literal

from ragstage.calibration.agreement.records import Agreement, Failures, Figure
from ragstage.records.base import Record
from ragstage.records.judgement import Usage


class AgreementChange(Record, frozen=True):
    """Both judges' agreement with people, on the labelled answers that both scored."""

    criterion: str
    labels: Literal["held out", "all"]
    """Held-out labels are those that neither judge is shown as a few-shot example."""
    old: Agreement
    new: Agreement
    kappa: Figure
    """The new judge's less the old one's."""
    mended: list[str]
    """The cases on which only the new judge agrees with people."""
    broken: list[str]


class ScoreShift(Record, frozen=True):
    """How far a mean moves although no answer has changed."""

    metric: str
    cases: int
    old: float
    new: float
    change: Figure
    changed: int


class Migration(Record, frozen=True):
    old: str | None
    """None where the first judge is pinned."""
    new: str
    source: str
    run: str | None
    agreement: list[AgreementChange]
    shifts: list[ScoreShift]
    obstacles: list[str]
    """Why the new judge may not be promoted."""
    usage: Usage
    failures: Failures
    notes: list[str]


class Promotion(Record, frozen=True):
    promoted: bool
    config: str
    migration: Migration
