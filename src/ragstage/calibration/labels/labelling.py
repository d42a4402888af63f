"""Drawing cases for people to label, and saving what they say."""

from dataclasses import dataclass
from unicodedata import normalize

from msgspec.structs import replace

from ragstage.calibration.labels.records import UNNAMED_RATER, Label, Scale, Subject
from ragstage.calibration.labels.scales import level_of, scale_of
from ragstage.calibration.labels.subjects import (
    criteria_of,
    detailed_results,
    is_scored,
    rubrics_of,
    sampling_key,
    subject_in,
)
from ragstage.calibration.store import LabelStore
from ragstage.errors import InputError
from ragstage.records.run import Run
from ragstage.store.database import Database

USUAL_SAMPLE = 50
_FETCHED_AT_ONCE = 100


@dataclass(frozen=True)
class LabelQueue:
    """The cases of a sample that a rater has yet to label."""

    sample: list[Subject]
    waiting: list[Subject]

    @property
    def total(self) -> int:
        return len(self.sample)

    @property
    def done(self) -> int:
        return self.total - len(self.waiting)


def scale_for(run: Run, criterion: str) -> Scale:
    """The scale of a criterion, which the run must have scored."""
    scale = scale_of(criterion, rubrics_of(run))
    if criterion not in (scored := criteria_of(run)):
        fix = f"It has: {', '.join(scored)}." if scored else f"Try: ragstage rescore {run.id} --judge local"
        raise InputError(f"Run {run.id} has no judged scores for {criterion}. {fix}")
    return scale


def rater_name(typed: str | None) -> str:
    """Normalizes a name, so that "Ann" and "ann " are not taken for two raters who agree."""
    return " ".join(normalize("NFKC", typed or "").casefold().split()) or UNNAMED_RATER


def random_sample(run: Run, criterion: str, size: int, database: Database) -> list[Subject]:
    """Draws the same cases for every rater. A larger size continues the sample."""
    scale_for(run, criterion)
    ids = sorted(
        [result.id for result in run.cases] or LabelStore(database).case_ids(run.id), key=sampling_key
    )
    sample: list[Subject] = []
    step = max(size, _FETCHED_AT_ONCE)
    for start in range(0, len(ids), step):
        page = dict.fromkeys(ids[start : start + step])
        results = detailed_results(run, page, database)
        if len(results) < len(page):
            raise missing_details_error(run)
        scored = (results[case_id] for case_id in page if is_scored(results[case_id], criterion))
        sample += filter(None, (subject_in(run, result, criterion) for result in scored))
        if len(sample) >= size:
            break
    return sample[:size]


def queue_for(run: Run, criterion: str, rater: str | None, size: int, database: Database) -> LabelQueue:
    """What the rater has yet to label of the sample; with no rater, what nobody has labelled."""
    sample = random_sample(run, criterion, size, database)
    name, scale = rater_name(rater) if rater else None, scale_for(run, criterion)
    labels = filter(scale.fits, LabelStore(database).labels())
    labelled = {label.key for label in labels if name in (None, label.rater)}
    return LabelQueue(sample, [subject for subject in sample if subject.key not in labelled])


def finish_sample(sample: list[Subject], rater: str, database: Database) -> None:
    """Lets reports count the rater's labels on this sample."""
    store, keys, name = LabelStore(database), {subject.key for subject in sample}, rater_name(rater)
    store.release(label for label in store.labels() if label.rater == name and label.key in keys)


def _subject_for(run: Run, criterion: str, case_id: str, database: Database) -> Subject:
    result = detailed_results(run, [case_id], database).get(case_id)
    subject = result and subject_in(run, result, criterion)
    if not subject:
        raise InputError(f"Run {run.id} has no case '{case_id}' with something to label for {criterion}.")
    return subject


def save_label(
    run: Run,
    case_id: str,
    criterion: str,
    rater: str,
    value: float,
    database: Database,
    *,
    drawn: bool,
    blind: bool = True,
    share: float | None = None,
    note: str | None = None,
    blind_value: float | None = None,
    held: bool = False,
) -> Subject:
    """Saves one label. `drawn` says that the case came from `random_sample`, and was not picked by hand."""
    scale = scale_for(run, criterion)
    if level_of(scale, value) != value:
        raise InputError(f"A label for {criterion} is 0 or 1. Give {value:g} as the share of a 0.")
    if share is not None and not (criterion == "faithfulness" and 0 <= share <= 1 and (share == 1) == value):
        raise InputError("A share goes with a faithfulness label: 1 for a pass, and under 1 for a fail.")
    subject = _subject_for(run, criterion, case_id, database)
    label = Label(subject.key, criterion, case_id, rater_name(rater), value, drawn, blind)
    label = replace(label, out_of=scale.out_of, share=share, note=note, blind_value=blind_value, held=held)
    LabelStore(database).save([subject], [label])
    return subject


def withdraw_label(
    run: Run, case_id: str, criterion: str, rater: str, database: Database, *, blind: bool = True
) -> None:
    key = _subject_for(run, criterion, case_id, database).key
    LabelStore(database).withdraw(key, rater_name(rater), blind=blind)


def missing_details_error(run: Run) -> InputError:
    return InputError(
        f"The contexts and references of run {run.id} are neither in its file nor in this store. Write the "
        "run file with --full, or work where the run was made."
    )
