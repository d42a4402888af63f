"""Statistics: pure functions on arrays."""

from ragstage.stats.corrected import corrected_mean
from ragstage.stats.intervals import FEW_GROUPS, mean_interval, paired_difference
from ragstage.stats.posterior import Interval
from ragstage.stats.power import cases_needed, detectable_change

__all__ = [
    "FEW_GROUPS",
    "Interval",
    "cases_needed",
    "corrected_mean",
    "detectable_change",
    "mean_interval",
    "paired_difference",
]
