"""`judge compare`: what a change of judge does to agreement and to scores."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from ragstage.calibration.agreement.measure import Judged, Panel, figure, measure
from ragstage.calibration.agreement.records import ENOUGH_LABELS, Failures
from ragstage.calibration.agreement.stored import log_calibrations
from ragstage.calibration.assessor import Progress
from ragstage.calibration.labels.loading import LabelSet, require_labels
from ragstage.calibration.labels.records import Subject
from ragstage.calibration.labels.subjects import criteria_of, is_example, subject_in
from ragstage.calibration.switching.records import AgreementChange, Migration, Shift
from ragstage.calibration.switching.sides import (
    Side,
    labelled_subjects,
    side_of,
    with_server_of,
    within_budget,
)
from ragstage.metrics.judged import judged_score
from ragstage.metrics.names import bounds_of, criterion_of
from ragstage.records.run import MOST_FAILED_SHARE, Run
from ragstage.records.settings import JudgeSettings
from ragstage.run.loading import with_details
from ragstage.stats import paired_difference
from ragstage.stats.agreement import MISSING, kappa_change
from ragstage.stats.inputs import Ints
from ragstage.store.database import Database


def compare_judges(
    old: JudgeSettings, new: JudgeSettings, labels: LabelSet, database: Database, progress: Progress
) -> Migration:
    """A name may also be that of a run, or of a judge whose verdicts the file of labels holds."""
    require_labels(labels)
    run = labels.run and with_details(labels.run, database)
    subjects = [*labelled_subjects(labels), *(_subjects_in(run) if run else ())]
    before = side_of(with_server_of(old, new), subjects, labels, database, progress)
    after = side_of(within_budget(new, before), subjects, labels, database, progress)
    migration = migration_between(before, after, labels, database)
    shifts = _shifts_in_run(run, before, after) if run else _shifts_in_file(labels, before, after)
    return replace(migration, run=run.id if run else None, shifts=shifts)


def _subjects_in(run: Run) -> list[Subject]:
    criteria = criteria_of(run)
    return [
        subject for result in run.cases for name in criteria if (subject := subject_in(run, result, name))
    ]


def migration_between(old: Side, new: Side, labels: LabelSet, database: Database) -> Migration:
    changes, obstacles, notes = [], [], list(labels.notes)
    for criterion, rated in labels.rated.items():
        panel = Panel(labels.scales[criterion], rated)
        held_out = np.array(
            [not (i.subject and any(is_example(i.subject, s.info) for s in (old, new))) for i in rated]
        )
        # Without their info, the examples are not set aside: "all labels" shows what they add.
        before, after = (panel.levels_of(Judged(s.name, s.judged(rated).verdicts))[0] for s in (old, new))
        if (before == MISSING).all():
            notes.append(f"{old.name} has no verdicts for {criterion}, so there is nothing to fall from.")
            continue
        changes.append(_change(panel, before, after, held_out, "held out"))
        if not held_out.all():
            changes.append(_change(panel, before, after, np.ones_like(held_out), "all"))
        held = changes[-1 if held_out.all() else -2]
        obstacles += _obstacles(held, int(((before != MISSING) & (after == MISSING)).sum()), new.name)
        if 0 < held.new.cases < ENOUGH_LABELS:
            notes.append(
                f"{criterion} rests on few labels ({held.new.cases}). Label {ENOUGH_LABELS} or more."
            )
    if not changes:
        obstacles.append(f"{old.name} scored none of the labelled answers, so agreement cannot be compared.")
    if new.info and new.name == new.info.name:  # not a run, which may hold only some of the answers
        calibrations = [
            measure(labels.scales[name], rated, [new.judged(rated)]) for name, rated in labels.rated.items()
        ]
        log_calibrations(calibrations, database, labels.source)
    failures = Failures.among(
        [a.reason if a.status == "failed" else None for side in (old, new) for a in side.assessments.values()]
    )
    if failures.too_many:
        obstacles.append(f"{failures.failed:,} of {failures.asked:,} verdicts failed.")
    return Migration(
        old.name,
        new.name,
        labels.source,
        None,
        changes,
        [],
        obstacles,
        old.usage + new.usage,
        failures,
        notes,
    )


def _change(
    panel: Panel, before: Ints, after: Ints, chosen: NDArray[np.bool_], which: Literal["held out", "all"]
) -> AgreementChange:
    both = chosen & (before != MISSING) & (after != MISSING)
    people = np.where(both, panel.consensus, MISSING)
    change = figure(
        lambda: kappa_change(
            people[both],
            before[both],
            after[both],
            panel.levels,
            quadratic=panel.scale.is_ordinal,
            groups=panel.groups[both],
        )
    )
    was_right, is_right = both & (before == people), both & (after == people)
    return AgreementChange(
        panel.scale.criterion,
        which,
        panel.agreement(people, before),
        panel.agreement(people, after),
        change,
        mended=[panel.rated[row].id for row in np.flatnonzero(is_right & ~was_right).tolist()],
        broken=[panel.rated[row].id for row in np.flatnonzero(was_right & ~is_right).tolist()],
    )


def _obstacles(change: AgreementChange, dropped: int, new: str) -> list[str]:
    """A judge could raise its kappa by leaving the hard cases unscored."""
    if dropped > MOST_FAILED_SHARE * (change.new.cases + dropped):
        return [
            f"On {change.criterion}, {new} gave no verdict for {dropped:,} of the answers that the old "
            "judge scored."
        ]
    if change.kappa.value is None:
        return [f"On {change.criterion}, kappa is undefined: {change.kappa.undefined}."]
    if change.kappa.value < -1e-9:
        return [
            f"On {change.criterion}, kappa fell from {change.old.kappa.value:.3f} to "
            f"{change.new.kappa.value:.3f}."
        ]
    return []


def _shifts_in_run(run: Run, old: Side, new: Side) -> list[Shift]:
    shifts = []
    for metric in run.metrics:
        if not (criterion := criterion_of(metric)) or metric.startswith("gold."):
            continue
        rows = []
        for result in run.cases:
            subject = subject_in(run, result, criterion)
            assessments = [side.assessments.get(subject.key) for side in (old, new)] if subject else []
            if result.case and result.trace:
                scores = [
                    judged_score(metric, a, result.case, result.trace, None).value for a in assessments if a
                ]
                rows.append((scores, result.group))
        shifts += _shift(metric, rows, bounds_of(metric, run.judge))
    return shifts


def _shifts_in_file(labels: LabelSet, old: Side, new: Side) -> list[Shift]:
    shifts = []
    for criterion, rated in labels.rated.items():
        verdicts = zip(rated, old.judged(rated).verdicts, new.judged(rated).verdicts, strict=True)
        rows = [([was.value, now.value], item.group) for item, was, now in verdicts]
        shifts += _shift(criterion, rows, labels.scales[criterion].bounds)
    return shifts


def _shift(
    metric: str, rows: Sequence[tuple[list[float | None], str | None]], bounds: tuple[float, float]
) -> list[Shift]:
    """On the cases that both judges scored."""
    both = [
        (*scores, group)
        for scores, group in rows
        if len(scores) == 2 and all(score is not None and bounds[0] <= score <= bounds[1] for score in scores)
    ]
    if not both:
        return []
    before, after, groups = zip(*both, strict=True)
    change = figure(lambda: paired_difference(before, after, groups=groups, bounds=bounds))
    changed = int((~np.isclose(before, after)).sum())
    return [Shift(metric, len(both), float(np.mean(before)), float(np.mean(after)), change, changed)]
