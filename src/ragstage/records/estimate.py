"""What a run would cost."""

from ragstage.records.base import Record
from ragstage.records.judgement import Usage


class CriterionCost(Record, frozen=True):
    metrics: tuple[str, ...]
    """Those that share its calls."""
    usage: Usage


class CostEstimate(Record, frozen=True, omit_defaults=False):
    judge: str
    cases: int
    metrics: tuple[str, ...]
    usage: Usage = Usage()
    criteria: dict[str, CriterionCost] = {}
    """Empty where no LLM is asked."""
    assumptions: tuple[str, ...] = ()
    budget: float | None = None
    least_seconds: float | None = None
    """What --rpm alone makes the run take."""
