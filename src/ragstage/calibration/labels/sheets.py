"""Labels on their way out: a sheet to fill in, and an export."""

import re
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from ragstage.calibration.agreement.records import Sheet
from ragstage.calibration.labels.labelling import queue_for, rater_name, scale_for
from ragstage.calibration.labels.reader import criterion_name, read_labels
from ragstage.calibration.labels.subjects import main_criteria
from ragstage.calibration.labels.writer import export_bytes, sheet_bytes
from ragstage.calibration.store import LabelStore
from ragstage.errors import InputError
from ragstage.formats.outputs import LABEL_EXPORT, check_output
from ragstage.formats.writing import write_atomically
from ragstage.records.run import Run
from ragstage.store.database import Database


def write_sheet(
    run: Run | None,
    size: int,
    criteria: Sequence[str],
    rater: str | None,
    path: Path | None,
    database: Database,
) -> Sheet:
    """The cases of the sample that the rater, or with none named anybody, has not labelled yet."""
    if run is None:
        raise InputError(
            "There is no run with a judge to draw cases from. Make one first: ragstage run CASES"
        )
    names = [criterion_name(name) for name in criteria] or main_criteria(run)
    if not names:
        raise InputError(
            f"Run {run.id} has no judged scores to check. Try: ragstage rescore {run.id} --judge local"
        )
    if path and path.suffix.lower() != ".csv":
        raise InputError(f"{path}: the sheet is written as CSV, so name it .csv. It may come back as .xlsx.")
    if path and path.exists():
        raise InputError(f"{path} is there already, and may hold labels. Give another name, or delete it.")
    check_output(path, None)
    scales = {name: scale_for(run, name) for name in names}
    queues = [queue_for(run, name, rater, size, database) for name in scales]
    waiting = [subject for queue in queues for subject in queue.waiting]
    if waiting:
        path = path or _free_name(rater)
        LabelStore(database).save_drawn(waiting)
        write_atomically(path, sheet_bytes(waiting, scales, rater))
    done = sum(queue.done for queue in queues)
    return Sheet(run.id, str(path) if waiting else None, len(waiting), done, list(scales.values()))


def export_labels(path: Path, database: Database) -> int:
    """Returns how many there are. Replaces an earlier export only if the store has all that it holds."""
    store = LabelStore(database)
    labels = [*store.labels(), *store.labels(blind=False)]
    if path.suffix.lower() != ".jsonl":
        raise InputError(f"{path}: labels are exported as JSON Lines, so name the file .jsonl.")
    if not labels:
        raise InputError("There are no labels to export. Start with: ragstage judge calibrate --sample 50")
    check_output(path, LABEL_EXPORT)
    if path.is_file() and path.stat().st_size:
        _check_nothing_is_lost(path, store)
    write_atomically(path, export_bytes(labels, store.subjects({label.key for label in labels})))
    return len(labels)


def _check_nothing_is_lost(path: Path, store: LabelStore) -> None:
    known = store.last_times()
    for row in read_labels(str(path)):
        for rater in row.ratings:
            time = known.get((row.key or "", rater_name(rater)))
            if time is None or time < row.details.get("time", ""):
                raise InputError(
                    f"{row.place}: holds a label that the store lacks, which an export would wipe. Read the "
                    f"file first: ragstage judge calibrate {path} --export {path}"
                )


def _free_name(rater: str | None) -> Path:
    stem = "-".join(["labels", *re.findall(r"\w+", rater_name(rater) if rater else "")])
    names = (Path(f"{stem}-{number}.csv" if number > 1 else f"{stem}.csv") for number in count(1))
    return next(name for name in names if not name.exists())
