"""What can change after a run has ended: its judge's calibration, and its means corrected by labels."""

import shlex
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from ragstage.calibration.agreement.correction import ANSWERS_CHANGED, SHARES_MISSING, corrections
from ragstage.calibration.agreement.records import ENOUGH_LABELS, STORE, Correction, LoggedCalibration
from ragstage.calibration.agreement.standing import calibrations_for, is_same_judge
from ragstage.calibration.families import same_family_generators
from ragstage.calibration.labels.records import Label
from ragstage.calibration.labels.subjects import criteria_of
from ragstage.calibration.store import LabelStore
from ragstage.records.judgement import GOOD_AGREEMENT
from ragstage.records.run import CalibrationStatus, Run
from ragstage.run.loading import RunSource, load_saved_run
from ragstage.store.database import Database

# Each kind of warning has its own opening, by which one that a run file brings along is found and replaced.
_SAME_FAMILY = "The judge is of one family"
_UNPINNED = "This run's judge is not the pinned one"
_WEAK = "The judge's agreement with people"
_OFFLINE = "The judge's server could not be asked"
_HELD = "Labels of an unfinished sample"
_REVISED = "Labels that were changed with the judge's verdict in view"
UNCORRECTED = "No corrected mean"


def load_run(source: RunSource, database: Database, *, details: bool = False) -> Run:
    """Loads a run, and adds its judge's calibration and its corrected means as they stand now."""
    return with_current_status(load_saved_run(source, database, details=details), database)


def with_current_status(run: Run, database: Database) -> Run:
    """Adds the judge's calibration, the corrected means and their warnings, as the labels stand now.

    Where this store knows nothing of the run's judge or answers, the run keeps what it says already.
    """
    if (judge := run.judge) is None:
        return run
    if judge.offline:
        models = ", ".join(judge.reported_models) or judge.name
        warning = f"{_OFFLINE} which model it serves now, so the cached verdicts of {models} were used."
        run = _with_warnings(run, _OFFLINE, [warning])
    store = LabelStore(database)
    run = _with_calibration(run, calibrations_for(run, database))
    run = _with_notes_on_labels(run, store.labels())
    if families := same_family_generators(run):
        warning = (
            f"{_SAME_FAMILY} ({', '.join(sorted(set(families.values())))}) with the generator "
            f"{', '.join(families)}, and may favour its answers. Use a judge of another family, or measure "
            "the effect: ragstage judge bias"
        )
        run = _with_warnings(run, _SAME_FAMILY, [warning])
    if pin := store.pinned():
        change = (
            "its model, options, prompts or rubrics differ"
            if judge.name == pin.judge
            else f"it is {judge.name}"
        )
        warning = (
            f"{_UNPINNED}, {pin.judge} as of {pin.time[:10]}: {change}. Scores by the two do not compare. To "
            f"switch: ragstage judge promote {shlex.join([judge.name, *run.settings.judge.flags])}"
        )
        run = _with_warnings(run, _UNPINNED, [] if is_same_judge(judge, pin) else [warning])
    return _with_corrections(run, corrections(run, store.counted_labels(), database))


def latest_calibrations(
    run: Run, log: Iterable[LoggedCalibration], *, any_judge: bool = False
) -> dict[str, LoggedCalibration]:
    """The last calibration of the run's judge on each criterion that the run scores.

    One on the project's own answers outranks any on a file.
    """
    criteria = criteria_of(run)
    return {
        entry.criterion: entry
        for entry in sorted(log, key=lambda entry: entry.source == STORE)
        if entry.criterion in criteria and (any_judge or is_same_judge(run.judge, entry))
    }


def _with_calibration(run: Run, log: Sequence[LoggedCalibration]) -> Run:
    if current := latest_calibrations(run, log):
        kappas = {name: e.kappa.value for name, e in current.items() if e.kappa.value is not None}
        few = {name: entry.cases for name, entry in current.items() if entry.cases < ENOUGH_LABELS}
        run = replace(run, calibration=CalibrationStatus("calibrated", kappas, few))
        return _with_warnings(run, _WEAK, filter(None, map(_weakness, current.values())))
    if run.calibration and run.calibration.state != "never":
        return run
    was_calibrated = latest_calibrations(run, log, any_judge=True)
    return replace(run, calibration=CalibrationStatus("stale" if was_calibrated else "never"))


def _with_notes_on_labels(run: Run, labels: Sequence[Label]) -> Run:
    criteria = criteria_of(run)
    labels = [label for label in labels if label.criterion in criteria]
    held = [label.rater for label in labels if label.held]
    warning = (
        f"{_HELD} do not count yet, so that labelling stays blind: {len(held):,} by "
        f"{', '.join(sorted(set(held)))}. Finish it under Label, or end it: ragstage judge calibrate"
    )
    run = _with_warnings(run, _HELD, [warning] if held else [])
    if revised := sum(label.blind_value not in (None, label.value) for label in labels):
        warning = f"{_REVISED} may flatter its kappa: {revised:,}. The Label page has the kappa from before."
        run = _with_warnings(run, _REVISED, [warning])
    return run


def _with_corrections(run: Run, found: Sequence[Correction]) -> Run:
    fixed = {c.metric: replace(run.metrics[c.metric], corrected=c.corrected) for c in found if c.corrected}
    run = replace(run, metrics=run.metrics | fixed)
    lacking = [
        f"{UNCORRECTED} for {c.metric}: {c.obstacle}." for c in found if not run.metrics[c.metric].corrected
    ]
    relabel = f"Label them: ragstage judge calibrate {run.id} --sample 50"
    changed = [f"{warning} {relabel}" for warning in lacking if ANSWERS_CHANGED in warning]
    shareless = [warning for warning in lacking if SHARES_MISSING in warning]
    return _with_warnings(run, UNCORRECTED, [*changed[:1], *shareless]) if found else run


def _weakness(entry: LoggedCalibration) -> str | None:
    if entry.kappa.value is None:
        finding = f"is unknown: {entry.kappa.undefined}"
    elif not entry.kappa.is_good:
        finding = f"is low: kappa {entry.kappa.value:.2f}, where {GOOD_AGREEMENT} is wanted"
    elif entry.cases < ENOUGH_LABELS:
        finding = f"rests on few cases: {entry.cases}, where {ENOUGH_LABELS} are wanted"
    else:
        return None
    return f"{_WEAK} on {entry.criterion} {finding}."


def _with_warnings(run: Run, opening: str, warnings: Iterable[str]) -> Run:
    others = (warning for warning in run.warnings if not warning.startswith(opening))
    return replace(run, warnings=(*others, *warnings))
