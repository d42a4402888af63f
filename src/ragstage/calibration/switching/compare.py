"""`judge compare`: what a change of judge does to agreement and to scores."""

from collections.abc import Iterator, Sequence
from itertools import product
from statistics import fmean
from typing import Literal

import numpy as np
from msgspec.structs import replace

from ragstage.calibration.agreement.calibrate import measure_and_save
from ragstage.calibration.agreement.measure import LabelMatrix, figure, mean_change
from ragstage.calibration.agreement.records import ENOUGH_LABELS, Failures
from ragstage.calibration.assessor import Verdicts
from ragstage.calibration.labels.loading import LabelSet
from ragstage.calibration.labels.records import Subject
from ragstage.calibration.labels.subjects import criteria_of, is_example, subject_in
from ragstage.calibration.switching.records import AgreementChange, Migration, ScoreShift
from ragstage.calibration.switching.sides import JudgeSwitch
from ragstage.metrics import metric_of
from ragstage.metrics.judged import judged_score
from ragstage.metrics.names import criterion_of
from ragstage.records.run import MOST_FAILED_SHARE, Run
from ragstage.run.loading import with_details
from ragstage.stats.agreement import MISSING, kappa_change
from ragstage.stats.inputs import Bounds, Ints
from ragstage.store.database import Database


def compare_judges(switch: JudgeSwitch) -> Migration:
    """Measures both judges on the labels, and on all answers of the run or the file."""
    labels = switch.labels
    labels.require_some()
    run = labels.run and with_details(labels.run, switch.database)
    subjects = list(_subjects_in(run)) if run else []
    old, new = switch.ask_old(switch.old.name, subjects), switch.ask(switch.new, subjects)
    shifts = list(_shifts_in_run(run, old, new) if run else _shifts_in_file(labels, old, new))
    migration = migration_between(old, new, labels, switch.database)
    return replace(migration, run=run.id if run else None, shifts=shifts)


def migration_between(old: Verdicts, new: Verdicts, labels: LabelSet, database: Database) -> Migration:
    """How agreement with people changes, and what stands against the new judge. Logs its calibration."""
    changes, obstacles, notes = [], [], list(labels.notes)
    for criterion, rated in labels.rated.items():
        matrix = LabelMatrix(labels.scales[criterion], rated)
        held_out = np.array([not any(is_example(i.subject, s.info) for s in (old, new)) for i in rated])
        # Few-shot examples are kept in here, so that the row on all labels shows what they add.
        before, after = (matrix.levels_of([side.on(i) for i in rated], None)[0] for side in (old, new))
        if (before == MISSING).all():
            notes.append(f"{old.name} has no verdicts for {criterion}, so there is nothing to compare with.")
            continue
        changes.append(change := _change(matrix, np.where(held_out, before, MISSING), after, "held out"))
        if not held_out.all():
            changes.append(_change(matrix, before, after, "all"))
        if obstacle := _obstacle(change, int(((before != MISSING) & (after == MISSING)).sum()), new.name):
            obstacles.append(f"On {criterion}, {obstacle}.")
        if 0 < (cases := change.new.cases) < ENOUGH_LABELS:
            notes.append(f"{criterion} rests on few labels ({cases}). Label {ENOUGH_LABELS} or more.")
    if not changes:
        obstacles.append(f"{old.name} scored none of the labelled answers, so agreement cannot be compared.")
    if new.info and new.name == new.info.name:  # not a run, which may hold only some of the answers
        for criterion in labels.rated:
            measure_and_save(labels, criterion, [new], database)
    assessments = [*old.assessments.values(), *new.assessments.values()]
    failures = Failures.among([one.reason if one.status == "failed" else None for one in assessments])
    if failures.too_many:
        obstacles.append(f"{failures.failed:,} of {failures.asked:,} verdicts failed.")
    usage = old.usage + new.usage
    return Migration(old.name, new.name, labels.source, None, changes, [], obstacles, usage, failures, notes)


def _subjects_in(run: Run) -> Iterator[Subject]:
    return filter(None, (subject_in(run, *pair) for pair in product(run.cases, criteria_of(run))))


def _change(labels: LabelMatrix, old: Ints, new: Ints, which: Literal["held out", "all"]) -> AgreementChange:
    both = (old != MISSING) & (new != MISSING)
    people, groups = labels.consensus, labels.groups[both]
    scores, quadratic = (people[both], old[both], new[both]), labels.scale.is_ordinal
    return AgreementChange(
        labels.scale.criterion,
        which,
        labels.agreement(np.where(both, people, MISSING), old),
        labels.agreement(np.where(both, people, MISSING), new),
        figure(lambda: kappa_change(*scores, labels.levels, quadratic=quadratic, groups=groups)),
        mended=labels.ids[both & (new == people) & (old != people)].tolist(),
        broken=labels.ids[both & (old == people) & (new != people)].tolist(),
    )


def _obstacle(change: AgreementChange, dropped: int, new: str) -> str | None:
    # A judge could raise its kappa by leaving the hard cases unscored.
    if dropped > MOST_FAILED_SHARE * (change.new.cases + dropped):
        return f"{new} gave no verdict for {dropped:,} of the answers that the old judge scored"
    if change.kappa.value is None:
        return f"kappa is undefined: {change.kappa.undefined}"
    if change.kappa.value < -1e-9:
        return f"kappa fell from {change.old.kappa.value:.3f} to {change.new.kappa.value:.3f}"
    return None


def _shifts_in_run(run: Run, old: Verdicts, new: Verdicts) -> Iterator[ScoreShift]:
    for metric in run.metrics:
        if not (criterion := criterion_of(metric)) or metric.startswith("gold."):
            continue
        rows = []
        for result in run.cases:
            subject, case, trace = subject_in(run, result, criterion), result.case, result.trace
            both = [
                side.assessments[subject.key]
                for side in (old, new)
                if subject and subject.key in side.assessments
            ]
            if len(both) == 2 and case and trace:
                was, now = (judged_score(metric, assessment, case, trace, None) for assessment in both)
                rows.append((was.value, now.value, result.group))
        yield from _shift(metric, rows, metric_of(run, metric).bounds)


def _shifts_in_file(labels: LabelSet, old: Verdicts, new: Verdicts) -> Iterator[ScoreShift]:
    for criterion, rated in labels.rated.items():
        rows = [(old.on(item).value, new.on(item).value, item.group) for item in rated]
        yield from _shift(criterion, rows, labels.scales[criterion].bounds)


def _shift(
    metric: str, rows: Sequence[tuple[float | None, float | None, str | None]], bounds: Bounds
) -> Iterator[ScoreShift]:
    """Compares the cases that both judges scored. Each row is the old score, the new one and the group."""
    low, high = bounds
    both = [(a, b, group) for a, b, group in rows if a is not None and b is not None]
    if both := [(a, b, group) for a, b, group in both if low <= a <= high and low <= b <= high]:
        old, new, _ = zip(*both, strict=True)
        changed = int((~np.isclose(old, new)).sum())
        yield ScoreShift(metric, len(both), fmean(old), fmean(new), mean_change(both, bounds, ""), changed)
