"""Each judge's calibration as the labels stand now.

The store keeps a judge's verdicts on labelled answers, and no figure. So a label that is changed or undone
counts at once, and labels on several test sets add up.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from ragstage.calibration.agreement.measure import LabelMatrix
from ragstage.calibration.agreement.records import STORE, KeptVerdicts, LoggedCalibration, Pin
from ragstage.calibration.assessor import Verdicts, verdicts_in_runs
from ragstage.calibration.labels.loading import rated_from
from ragstage.calibration.labels.records import JudgeVerdict, Label, Scale, Subject
from ragstage.calibration.labels.scales import scale_of
from ragstage.calibration.labels.subjects import criteria_of, is_example, rubrics_of
from ragstage.calibration.store import LabelStore
from ragstage.records.base import now
from ragstage.records.judgement import JudgeInfo
from ragstage.records.run import Run
from ragstage.store.database import Database


def is_same_judge(judge: JudgeInfo | None, known: LoggedCalibration | KeptVerdicts | Pin) -> bool:
    """Compares identities and reported models: a provider can put another model behind the same name."""
    if judge is None or judge.identity != known.identity:
        return False
    return not known.reported_models or set(judge.reported_models) <= set(known.reported_models)


def keep_verdicts(
    judged: Verdicts, scale: Scale, subjects: Iterable[Subject | None], database: Database
) -> None:
    """Saves what a judge said of these labelled answers, where the store does not know it yet."""
    if (judge := judged.info) is None:
        return
    store, fresh = LabelStore(database), _kept(judge, judged, scale, subjects, now())
    known = _merged([one for one in store.verdicts() if is_same_judge(judge, one) and one.scale == scale])
    if not fresh.values.items() <= known.items():
        store.keep(fresh)


def calibrations_for(run: Run, database: Database) -> list[LoggedCalibration]:
    """Every judge's calibration on the run's criteria: those logged for files, then those on the labels."""
    store, criteria = LabelStore(database), criteria_of(run)
    log = [entry for entry in store.calibrations() if entry.criterion in criteria]
    labels = [label for label in store.counted_labels() if label.criterion in criteria]
    by_judge = defaultdict[object, list[KeptVerdicts]](list)
    for one in store.verdicts():
        by_judge[one.scale, is_same_judge(run.judge, one) or (one.identity, one.reported_models)].append(one)
    known: list[LoggedCalibration | KeptVerdicts] = [
        *(entry for entry in log if entry.source == STORE),
        *(group[0] for group in by_judge.values()),
    ]
    # A judge that took another's place is stale until somebody measures it, or labels its answers.
    if run.judge and labels and (not known or any(is_same_judge(run.judge, one) for one in known)):
        judged = verdicts_in_runs([run], {label.case_id for label in labels}, database)
        subjects = store.subjects(judged.assessments).values()
        for criterion in criteria:
            own = _kept(run.judge, judged, scale_of(criterion, rubrics_of(run)), subjects, "")
            by_judge[own.scale, True].append(own)
    derived = [entry for group in by_judge.values() if (entry := _measured(group, labels, database))]
    return [
        *(entry for entry in log if entry.source != STORE),
        *sorted(derived, key=lambda entry: entry.time),
        *(entry for entry in log if entry.source == STORE and _still_holds(entry, derived, labels)),
    ]


def _still_holds(
    logged: LoggedCalibration, derived: Sequence[LoggedCalibration], labels: Sequence[Label]
) -> bool:
    """Whether a figure that format 1 logged without verdicts still covers more answers than those kept."""
    labelled = {label.key for label in labels if label.criterion == logged.criterion}
    rivals = (one for one in derived if (one.identity, one.criterion) == (logged.identity, logged.criterion))
    return max((one.cases for one in rivals), default=0) < logged.cases <= len(labelled)


def _kept(
    judge: JudgeInfo, judged: Verdicts, scale: Scale, subjects: Iterable[Subject | None], time: str
) -> KeptVerdicts:
    values = {
        subject.key: value
        for subject in subjects
        if subject and subject.criterion == scale.criterion and not is_example(subject, judge)
        if (value := judged.about(subject).value) is not None
    }
    return KeptVerdicts(time, judge.name, judge.identity, judge.reported_models, scale, values)


def _merged(group: Sequence[KeptVerdicts]) -> dict[str, float]:
    return {key: value for one in group for key, value in one.values.items()}


def _measured(
    group: Sequence[KeptVerdicts], labels: Sequence[Label], database: Database
) -> LoggedCalibration | None:
    values, last = _merged(group), group[-1]
    labels = [label for label in labels if label.key in values and last.scale.fits(label)]
    if not labels:
        return None
    rated = rated_from(labels, last.scale, database)
    matrix = LabelMatrix(last.scale, rated)
    verdicts = [JudgeVerdict(values[item.subject.key]) for item in rated if item.subject]
    agreement = matrix.agreement(matrix.consensus, matrix.levels_of(verdicts, None)[0])
    raters = matrix.among_raters()
    return LoggedCalibration(
        time=max([one.time for one in group] + [label.time for label in labels]),
        judge=last.judge,
        identity=last.identity,
        reported_models=last.reported_models,
        criterion=last.scale.criterion,
        source=STORE,
        cases=agreement.cases,
        kappa=agreement.kappa,
        raters=len(raters.raters),
        shared=raters.shared,
        alpha=raters.alpha,
    )
