"""Statistics for evaluation, as pure functions on arrays. docs/statistics.md gives the methods.

- `mean_interval` and `paired_difference`: a mean, or a change between two runs, with its 95% interval.
- `corrected_mean`: a judge's mean, corrected with people's labels on a random sample.
- `detectable_change` and `cases_needed`: how small a change a test set can detect.

The modules `agreement` (kappa and alpha) and `significance` (the gate's tests) are for ragstage's own use.
"""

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
