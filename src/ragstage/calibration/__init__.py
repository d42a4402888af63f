"""Checking a judge against people, and correcting a run's means for the judge's errors.

    labels/      drawing cases for people to label, and reading and writing their labels
    agreement/   `judge calibrate`: agreement with the labels, and corrected means
    bias/        `judge pairwise` and `judge bias`
    switching/   `judge compare` and `judge promote`

Other features import the names below from here. Each loads on first use, since `ragstage --help` imports
this package.
"""

from typing import TYPE_CHECKING

from ragstage.lazy import lazy_exports

__all__ = [
    "ENOUGH_LABELS",
    "STORE",
    "UNCORRECTED",
    "LabelStore",
    "Level",
    "LoggedCalibration",
    "calibrations_for",
    "criteria_of",
    "is_same_judge",
    "is_scored",
    "labelling_state",
    "latest_calibrations",
    "load_run",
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
    from ragstage.calibration.agreement.records import ENOUGH_LABELS, STORE, LoggedCalibration
    from ragstage.calibration.agreement.standing import calibrations_for, is_same_judge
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
        latest_calibrations,
        load_run,
        with_current_status,
    )
    from ragstage.calibration.store import LabelStore, labelling_state
else:
    __getattr__ = lazy_exports(__file__)
