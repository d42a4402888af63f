"""The page on which a person labels a random sample, without seeing the judge's verdicts until the end."""

from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ragstage.calibration.agreement.records import ENOUGH_LABELS
from ragstage.calibration.agreement.standing import keep_verdicts
from ragstage.calibration.assessor import verdicts_in_runs
from ragstage.calibration.labels import labelling
from ragstage.calibration.labels.reviewing import review_of
from ragstage.calibration.labels.subjects import criteria_of
from ragstage.calibration.store import LabelStore
from ragstage.pages.responses import (
    RaterName,
    action,
    database_of,
    json,
    library_of,
    page,
    query,
    rater_of,
    settled_run,
)
from ragstage.pages.run_library import case_data
from ragstage.records.base import Record
from ragstage.records.judgement import GOOD_AGREEMENT
from ragstage.reports.case_text import expected_lines
from ragstage.store.browsing import run_names
from ragstage.text.sentences import split_sentences

_Size = Annotated[int, Meta(ge=1, le=5000)]
_Skipped = Annotated[int, Meta(ge=0)]


class _QueuePosition(Record, frozen=True):
    criterion: str = ""
    size: _Size = labelling.USUAL_SAMPLE
    skipped: _Skipped = 0
    """Skipped cases stay at the head of the queue."""
    case: str = ""
    """One that the rater has labelled, to look at again once the sample is finished."""


class _SentLabel(Record, frozen=True):
    run: str
    criterion: str
    case: str
    rater: RaterName
    value: float | None
    """None takes the rater's label back or, where it is `revised`, changes only its note."""
    share: float | None = None
    note: str = ""
    size: _Size = labelling.USUAL_SAMPLE
    revised: bool = False
    """Whether the rater has seen what the judge said."""


def _next_case(request: Request) -> Response:
    database, place, rater = database_of(request), query(request, _QueuePosition), rater_of(request)
    run = settled_run(request)
    criteria = criteria_of(run)
    criterion = place.criterion if place.criterion in criteria else next(iter(criteria), None)
    values: dict[str, Any] = {
        "runs": run_names(database),
        "run": run,
        "criteria": criteria,
        "criterion": criterion,
        "rater": rater,
        "place": place,
    }
    if criterion is None or not rater:
        return page(request, "label.html", **values)
    queue = labelling.queue_for(run, criterion, rater, place.size, database)
    subject = next(iter(queue.waiting[place.skipped :]), None)
    # Nothing of the judge or of other raters shows before the end, and skipping most cases is no way there.
    review = opened = None
    if subject is None and queue.done >= max(len(queue.waiting), 1):
        labelling.finish_sample(queue.sample, rater, database)
        review = review_of(run, criterion, labelling.rater_name(rater), queue.sample, database)
        opened = next((one for one in review.cases if one.subject.case_id == place.case), None)
    shown = opened.subject if opened else subject
    return page(
        request,
        "label.html",
        **values,
        review=review,
        opened=opened,
        view=opened and case_data(run, library_of(request).case(run, place.case)),
        queue=queue,
        subject=subject,
        expected=expected_lines(subject.case) if subject else [],
        sentences=split_sentences(shown.sample.answer) if shown and criterion == "faithfulness" else [],
        scale=labelling.scale_for(run, criterion),
        usual_sample=labelling.USUAL_SAMPLE,
        enough_labels=ENOUGH_LABELS,
        good_agreement=GOOD_AGREEMENT,
    )


def _save(request: Request, label: _SentLabel) -> Response:
    database, run = database_of(request), library_of(request).header(label.run)
    target = (run, label.case, label.criterion, label.rater)
    if label.value is None and not label.revised:
        labelling.withdraw_label(*target, database)
        return json({})
    queue = labelling.queue_for(run, label.criterion, label.rater, label.size, database)
    keys = {subject.key for subject in queue.sample if subject.case_id == label.case}
    owner = labelling.rater_name(label.rater)
    store = LabelStore(database)
    earlier = next((one for one in store.labels() if one.key in keys and one.rater == owner), None)
    if label.value is None:
        store.save([], [replace(earlier, note=label.note.strip(), time="")] if earlier else [])
        return json({})
    is_drawn = any(subject.key in keys for subject in queue.waiting)
    subject = labelling.save_label(
        *target,
        label.value,
        database,
        drawn=is_drawn,
        share=label.share,
        note=label.note.strip() if label.revised else label.note.strip() or None,
        blind_value=earlier.value if earlier and label.revised else None,
        held=earlier.held if earlier else is_drawn,
    )
    if all(subject.key in keys for subject in queue.waiting):
        labelling.finish_sample(queue.sample, owner, database)
    judged = verdicts_in_runs([run], [label.case], database)
    keep_verdicts(judged, labelling.scale_for(run, label.criterion), [subject], database)
    return json({})


routes = [Route("/label", _next_case), action("/label/save", _SentLabel, _save)]
