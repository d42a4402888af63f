"""Checking a judge against people, and correcting a run's means for the judge's errors.

    labels/      drawing cases for people to label, and reading and writing their labels
    agreement/   `judge calibrate`: agreement with the labels, and corrected means
    bias/        `judge pairwise` and `judge bias`
    switching/   `judge compare` and `judge promote`

Other features import the names below from here. Each loads on first use, since `ragstage --help` imports
this package.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_MODULES = (
    "agreement.records",
    "labels.records",
    "families",
    "store",
    "labels.subjects",
    "labels.labelling",
    "status",
)
"""Where the names are defined, the cheapest to import first."""
__all__ = [
    "ENOUGH_LABELS",
    "GOOD_AGREEMENT",
    "STORE",
    "UNCORRECTED",
    "LabelStore",
    "Level",
    "LoggedCalibration",
    "criteria_of",
    "is_same_judge",
    "is_scored",
    "latest_calibrations",
    "main_criteria",
    "rater_name",
    "same_family_generators",
    "save_label",
    "scale_for",
    "subject_in",
    "verdict_from",
    "with_current_status",
    "withdraw_label",
]

if TYPE_CHECKING:
    from ragstage.calibration.agreement.records import ENOUGH_LABELS, GOOD_AGREEMENT, STORE, LoggedCalibration
    from ragstage.calibration.families import same_family_generators
    from ragstage.calibration.labels.labelling import rater_name, save_label, scale_for, withdraw_label
    from ragstage.calibration.labels.records import Level
    from ragstage.calibration.labels.subjects import (
        criteria_of,
        is_scored,
        main_criteria,
        subject_in,
        verdict_from,
    )
    from ragstage.calibration.status import (
        UNCORRECTED,
        is_same_judge,
        latest_calibrations,
        with_current_status,
    )
    from ragstage.calibration.store import LabelStore
else:

    def __getattr__(name: str) -> object:
        for module in _MODULES if name in __all__ else ():
            if name in (found := vars(import_module(f"{__name__}.{module}"))):
                return found[name]
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
