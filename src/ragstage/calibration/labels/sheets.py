"""Writing labels: the sheet that a person fills in, and the export for version control."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path

import msgspec

from ragstage.calibration.labels.labelling import queue_for, rater_name, scale_for
from ragstage.calibration.labels.reader import LabelRequest, read_labels
from ragstage.calibration.labels.records import Label, Scale, Sheet, Subject
from ragstage.calibration.labels.subjects import main_criteria
from ragstage.calibration.store import LabelStore
from ragstage.errors import InputError
from ragstage.formats.outputs import LABEL_EXPORT, check_output
from ragstage.formats.spreadsheet import LONGEST_CELL, csv_bytes
from ragstage.formats.writing import write_atomically
from ragstage.records.run import Run
from ragstage.store.database import Database

_SHARE_GUIDE = "share (optional, for a 0): the part of its sentences that is supported, such as 0.75."
_UNANSWERABLE = "(The question cannot be answered from the documents. A right answer declines.)"


def write_sheet(
    run: Run | None, size: int, request: LabelRequest, path: Path | None, database: Database
) -> Sheet:
    """Writes the sampled cases that the rater, or with none named anybody, has not labelled yet."""
    if run is None:
        raise InputError("There is no run with a judge to draw cases from. Make one: ragstage run CASES")
    if not (names := request.wanted or main_criteria(run)):
        raise InputError(f"Run {run.id} has no judged scores. Try: ragstage rescore {run.id} --judge local")
    if path and path.suffix.lower() != ".csv":
        raise InputError(f"{path}: the sheet is written as CSV, so name it .csv. It may come back as .xlsx.")
    if path and path.exists():
        raise InputError(f"{path} is there already, and may hold labels. Give another name, or delete it.")
    check_output(path, None)
    scales = {name: scale_for(run, name) for name in names}
    queues = [queue_for(run, name, request.rater, size, database) for name in scales]
    if waiting := [subject for queue in queues for subject in queue.waiting]:
        stem = "-".join(["labels", *re.findall(r"\w+", rater_name(request.rater) if request.rater else "")])
        free = (Path(f"{stem}-{number}.csv" if number > 1 else f"{stem}.csv") for number in count(1))
        path = path or next(name for name in free if not name.exists())
        LabelStore(database).save(waiting, drawn=True)
        write_atomically(path, csv_bytes(list(_sheet_rows(waiting, scales, request.rater or ""))))
    done = sum(queue.done for queue in queues)
    return Sheet(run.id, str(path) if waiting else None, len(waiting), done, list(scales.values()))


def _sheet_rows(subjects: Sequence[Subject], scales: Mapping[str, Scale], rater: str) -> Iterator[list[str]]:
    """The header and the rows, which hold nothing that the judge said. A long text takes several columns."""
    shown = [_cells(subject, scales[subject.criterion]) for subject in subjects]
    columns = [(name, at) for name in shown[0] for at in range(max(len(cells[name]) for cells in shown))]
    header = [f"{name} {at + 1}" if at else name for name, at in columns]
    blanks = ["score", "share", "note"] if "faithfulness" in scales else ["score", "note"]
    yield ["case", "criterion", *header, *blanks, "rater", "guide", "key"]
    for subject, cells in zip(subjects, shown, strict=True):
        texts = [cells[name][at] if at < len(cells[name]) else "" for name, at in columns]
        guide = _guide(scales[subject.criterion])
        yield [subject.case_id, subject.criterion, *texts, *[""] * len(blanks), rater, guide, subject.key]


def _cells(subject: Subject, scale: Scale) -> dict[str, list[str]]:
    sample = subject.sample
    chunks = sample.context[:1] if subject.criterion == "retrieval" else sample.context
    expected = ["\nor: ".join(sample.reference), *(f"must state: {fact}" for fact in sample.facts)]
    texts = {
        "question": "".join(f"{turn.role}: {turn.content}\n" for turn in sample.history) + sample.question,
        "context": "\n\n".join(f"[{at}] {chunk}" for at, chunk in enumerate(chunks, 1)) or "(nothing)",
        "reference": _UNANSWERABLE if subject.answerable is False else "\n".join(filter(None, expected)),
        "answer": sample.answer or "(empty)",
    }
    return {field: _pieces(text) if field in scale.shows else [] for field, text in texts.items()}


def _pieces(text: str) -> list[str]:
    # Excel counts a character outside the basic plane as two.
    size = LONGEST_CELL if max(text, default="") <= "\uffff" else LONGEST_CELL // 2
    return [text[at : at + size] for at in range(0, len(text), size)]


def _guide(scale: Scale) -> str:
    levels = (f"{level.value:g} = {level.description}" for level in reversed(scale.levels))
    return "\n".join([scale.question, *levels, *[_SHARE_GUIDE] * (scale.criterion == "faithfulness")])


def export_labels(path: Path, database: Database) -> int:
    """Writes all labels, and returns how many. It replaces an earlier export only if no label is lost."""
    store = LabelStore(database)
    labels = [*store.labels(), *store.labels(blind=False)]
    if path.suffix.lower() != ".jsonl":
        raise InputError(f"{path}: labels are exported as JSON Lines, so name the file .jsonl.")
    if not labels:
        raise InputError("There are no labels to export. Start with: ragstage judge calibrate --sample 50")
    check_output(path, LABEL_EXPORT)
    known = store.last_times()
    for row in read_labels(str(path), LabelRequest()) if path.is_file() and path.stat().st_size else ():
        times = (known.get((row.key or "", rater_name(rater))) for rater in row.ratings)
        if any(time is None or time < row.details.get("time", "") for time in times):
            raise InputError(
                f"{row.place}: holds a label that the store lacks, which an export would wipe. Read the "
                f"file first: ragstage judge calibrate {path} --export {path}"
            )
    # In a fixed order, so that a diff shows what changed.
    labels.sort(key=lambda label: (label.criterion, label.case_id, label.key, label.rater, label.blind))
    subjects = store.subjects({label.key for label in labels})
    write_atomically(path, b"".join(_exported(label, subjects[label.key]) for label in labels))
    return len(labels)


def _exported(label: Label, subject: Subject) -> bytes:
    """One line of an export: the label, and all the text that was judged."""
    fields = msgspec.to_builtins(label) | msgspec.to_builtins(subject) | msgspec.to_builtins(subject.sample)
    first = {"case": label.case_id, "criterion": label.criterion, "rater": label.rater, "score": label.value}
    left_out = ("case_id", "value", "sample", "held")
    others = {name: value for name, value in fields.items() if name not in left_out}
    return msgspec.json.encode(first | others) + b"\n"
