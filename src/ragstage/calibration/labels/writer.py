"""Writing labels: the sheet that a person fills in, and the export for version control."""

from collections.abc import Iterable, Mapping, Sequence

import msgspec

from ragstage.calibration.labels.records import Label, Scale, Subject
from ragstage.formats.spreadsheet import LONGEST_CELL, Cell, csv_bytes

_SHARE_GUIDE = "share (optional, for a 0): the part of its sentences that is supported, such as 0.75."
_UNANSWERABLE = "(The question cannot be answered from the documents. A right answer declines.)"


def sheet_bytes(subjects: Sequence[Subject], scales: Mapping[str, Scale], rater: str | None) -> bytes:
    """Holds nothing that the judge said."""
    texts = [_shown(subject, scales[subject.criterion]) for subject in subjects]
    widths = {
        field: max((len(_pieces(shown[field])) for shown in texts), default=0)
        for field in ("question", "context", "reference", "answer")
    }
    blanks = ["score", *["share"] * ("faithfulness" in scales), "note"]
    header = [f"{field} {at + 1}" if at else field for field, width in widths.items() for at in range(width)]
    rows: list[Sequence[Cell]] = [["case", "criterion", *header, *blanks, "rater", "guide", "key"]]
    for subject, shown in zip(subjects, texts, strict=True):
        cells = [
            cell
            for field, width in widths.items()
            for cell in (*_pieces(shown[field]), *[""] * width)[:width]
        ]
        guide = _guide(scales[subject.criterion])
        rows.append(
            [subject.case_id, subject.criterion, *cells, *[""] * len(blanks), rater or "", guide, subject.key]
        )
    return csv_bytes(rows)


def export_bytes(labels: Iterable[Label], subjects: Mapping[str, Subject]) -> bytes:
    """In a fixed order, so that a diff shows what changed. Each line holds all that was judged."""
    lines = []
    for label in sorted(
        labels, key=lambda label: (label.criterion, label.case_id, label.key, label.rater, label.blind)
    ):
        fields, subject = msgspec.to_builtins(label), msgspec.to_builtins(subjects[label.key])
        first = {
            "case": fields.pop("case_id"),
            "criterion": label.criterion,
            "rater": label.rater,
            "score": fields.pop("value"),
        }
        del subject["case_id"]
        sample = subject.pop("sample")
        lines.append(msgspec.json.encode(first | fields | subject | sample) + b"\n")
    return b"".join(lines)


def _shown(subject: Subject, scale: Scale) -> dict[str, str]:
    sample = subject.sample
    chunks = sample.context[:1] if subject.criterion == "retrieval" else sample.context
    expected = ["\nor: ".join(sample.reference), *(f"must state: {fact}" for fact in sample.facts)]
    texts = {
        "question": "\n".join(
            [*(f"{turn.role}: {turn.content}" for turn in sample.history), sample.question]
        ),
        "context": "\n\n".join(f"[{at}] {chunk}" for at, chunk in enumerate(chunks, 1)) or "(nothing)",
        "reference": _UNANSWERABLE if subject.answerable is False else "\n".join(filter(None, expected)),
        "answer": sample.answer or "(empty)",
    }
    return {field: text if field in scale.shows else "" for field, text in texts.items()}


def _pieces(text: str) -> list[str]:
    # Excel counts a character outside the basic plane as two.
    size = LONGEST_CELL if max(text, default="") <= "\uffff" else LONGEST_CELL // 2
    return [text[at : at + size] for at in range(0, len(text), size)]


def _guide(scale: Scale) -> str:
    levels = (f"{level.value:g} = {level.description}" for level in reversed(scale.levels))
    return "\n".join([scale.question, *levels, *[_SHARE_GUIDE] * (scale.criterion == "faithfulness")])
