"""The page on which a person labels a random sample, without seeing the judge's verdicts."""

from typing import Annotated, Any

from msgspec import Meta
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ragstage.calibration.agreement.calibrate import calibration_in_run, log_calibrations
from ragstage.calibration.agreement.records import ENOUGH_LABELS
from ragstage.calibration.labels import labelling
from ragstage.calibration.labels.subjects import criteria_of
from ragstage.pages.responses import RaterName, action, database_of, json, library_of, page, query, rater_of
from ragstage.records.base import Record
from ragstage.records.judgement import GOOD_AGREEMENT
from ragstage.reports.case_text import expected_lines
from ragstage.store.browsing import run_names
from ragstage.text.sentences import split_sentences

_Size = Annotated[int, Meta(ge=1, le=5000)]
_Skipped = Annotated[int, Meta(ge=0)]


class _QueuePosition(Record, frozen=True):
    run: str = "latest"
    criterion: str = ""
    size: _Size = labelling.USUAL_SAMPLE
    skipped: _Skipped = 0
    """Skipped cases stay at the head of the queue."""


class _SentLabel(Record, frozen=True):
    run: str
    criterion: str
    case: str
    rater: RaterName
    value: float | None
    """None takes the rater's label back."""
    share: float | None = None
    note: str = ""
    size: _Size = labelling.USUAL_SAMPLE
    skipped: _Skipped = 0


def _next_case(request: Request) -> Response:
    database, place, rater = database_of(request), query(request, _QueuePosition), rater_of(request)
    run = library_of(request).header(place.run)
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
    calibration = calibration_in_run(run, criterion, database)
    # The judge's verdicts show only at the end, and only on cases that this rater has labelled.
    judges = calibration.judges if calibration and not queue.waiting else []
    name = labelling.rater_name(rater)
    return page(
        request,
        "label.html",
        **values,
        differences=[one for judge in judges for one in judge.disagreements if name in one.ratings],
        queue=queue,
        subject=subject,
        expected=expected_lines(subject.case) if subject else [],
        sentences=split_sentences(subject.sample.answer) if subject and criterion == "faithfulness" else [],
        scale=labelling.scale_for(run, criterion),
        calibration=calibration,
        usual_sample=labelling.USUAL_SAMPLE,
        enough_labels=ENOUGH_LABELS,
        good_agreement=GOOD_AGREEMENT,
    )


def _save(request: Request, label: _SentLabel) -> Response:
    database, run = database_of(request), library_of(request).header(label.run)
    target = (run, label.case, label.criterion, label.rater)
    if label.value is None:
        labelling.withdraw_label(*target, database)
        return json({})
    waiting = labelling.queue_for(run, label.criterion, label.rater, label.size, database).waiting
    drawn = any(subject.case_id == label.case for subject in waiting)
    note = label.note.strip() or None
    labelling.save_label(*target, label.value, database, drawn=drawn, share=label.share, note=note)
    if len(waiting) - drawn <= label.skipped:
        log_calibrations(filter(None, [calibration_in_run(run, label.criterion, database)]), database)
    return json({})


routes = [Route("/label", _next_case), action("/label/save", _SentLabel, _save)]
