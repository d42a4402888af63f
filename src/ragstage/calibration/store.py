"""Labels, judges' verdicts on them, the log of calibrations on files, and the pinned judge."""

from collections.abc import Collection, Iterable, Sequence
from typing import TypeVar

from msgspec.json import Decoder, decode, encode
from msgspec.structs import replace

from ragstage.calibration.agreement.records import KeptVerdicts, LoggedCalibration, Pin
from ragstage.calibration.labels.records import Label, Subject
from ragstage.records.base import now
from ragstage.store.database import Database

T = TypeVar("T")

_decode_label = Decoder(Label).decode
_LAST_LABEL = (
    "SELECT label FROM labels WHERE key = ? AND rater = ? AND blind = ? ORDER BY number DESC LIMIT 1"
)
_ADD_LABEL = "INSERT INTO labels (key, rater, blind, label) VALUES (?, ?, ?, ?)"


class LabelStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, subjects: Collection[Subject], labels: Sequence[Label] = (), drawn: bool = False) -> int:
        """Saves all or nothing, and returns how many of the labels were new or changed."""
        saved = 0
        with self._database.transaction() as connection:
            connection.executemany(
                "INSERT OR IGNORE INTO subjects VALUES (?, ?)", ((s.key, encode(s)) for s in subjects)
            )
            if drawn:
                connection.executemany("INSERT OR IGNORE INTO drawn VALUES (?)", ((s.key,) for s in subjects))
            for label in labels:
                owner = (label.key, label.rater, label.blind)
                (last,) = connection.execute(f"SELECT ({_LAST_LABEL})", owner).fetchone()
                if new := _next_version(_decode_label(last) if last else None, label):
                    connection.execute(_ADD_LABEL, (*owner, encode(new)))
                    saved += 1
        return saved

    def drawn(self) -> set[str]:
        return {key for (key,) in self._database.rows("SELECT key FROM drawn")}

    def withdraw(self, key: str, rater: str, *, blind: bool) -> None:
        if self._database.rows(_LAST_LABEL, (key, rater, blind)):
            self._database.write(_ADD_LABEL, (key, rater, blind, None))

    def labels(self, *, blind: bool = True) -> list[Label]:
        """Each rater's last label on each subject, the oldest first."""
        rows = self._database.rows(
            "SELECT label, max(number) FROM labels WHERE blind = ? GROUP BY key, rater ORDER BY 2", (blind,)
        )
        return [_decode_label(label) for label, _ in rows if label]

    def counted_labels(self) -> list[Label]:
        """The labels that reports count: all but those of unfinished samples."""
        return [label for label in self.labels() if not label.held]

    def release(self, labels: Iterable[Label]) -> None:
        """Lets reports count these labels."""
        if held := [replace(label, held=False) for label in labels if label.held]:
            self.save([], held)

    def last_times(self) -> dict[tuple[str, str], str]:
        """When each rater last labelled each subject, also where the label was withdrawn."""
        rows = self._database.rows("SELECT label FROM labels WHERE label IS NOT NULL")
        labels = sorted((_decode_label(label) for (label,) in rows), key=lambda label: label.time)
        return {(label.key, label.rater): label.time for label in labels}

    def case_ids(self, run_id: str) -> list[str]:
        """The ids of a run's cases, without loading their results."""
        query = "SELECT case_id FROM results WHERE run = (SELECT number FROM runs WHERE id = ?)"
        return [case_id for (case_id,) in self._database.rows(query, (run_id,))]

    def subjects(self, keys: Collection[str]) -> dict[str, Subject]:
        rows = self._database.rows(
            "SELECT key, subject FROM subjects WHERE key IN (SELECT value FROM json_each(?))",
            (encode(list(keys)).decode(),),
        )
        return {key: decode(subject, type=Subject) for key, subject in rows}

    def log(self, calibration: LoggedCalibration) -> None:
        self._database.write("INSERT INTO calibrations (calibration) VALUES (?)", (encode(calibration),))

    def calibrations(self) -> list[LoggedCalibration]:
        return self._oldest_first("SELECT calibration FROM calibrations", LoggedCalibration)

    def keep(self, verdicts: KeptVerdicts) -> None:
        self._database.write("INSERT INTO verdicts (verdicts) VALUES (?)", (encode(verdicts),))

    def verdicts(self) -> list[KeptVerdicts]:
        return self._oldest_first("SELECT verdicts FROM verdicts", KeptVerdicts)

    def pin(self, pin: Pin) -> None:
        self._database.write("INSERT INTO pins (pin) VALUES (?)", (encode(pin),))

    def pinned(self) -> Pin | None:
        return next(reversed(self._oldest_first("SELECT pin FROM pins", Pin)), None)

    def _oldest_first(self, query: str, kind: type[T]) -> list[T]:
        rows = self._database.rows(f"{query} ORDER BY number")
        return [decode(value, type=kind) for (value,) in rows]


def _next_version(last: Label | None, label: Label) -> Label | None:
    """What to store after `last`. None if it says nothing new, or is an older label that is read again."""
    if last is None:
        return replace(label, time=label.time or now())
    if label.time and label.time < last.time:
        return None
    # A second look at a drawn case does not make it one that was picked by hand.
    merged = replace(
        label,
        drawn=label.drawn or last.drawn,
        drawn_from=label.drawn_from or last.drawn_from,
        note=last.note if label.note is None else label.note or None,
        blind_value=label.blind_value if last.blind_value is None else last.blind_value,
        share=last.share if label.share is None and label.value == last.value else label.share,
        time=last.time,
    )
    return None if merged == last else replace(merged, time=label.time or now())


def labelling_state(database: Database) -> tuple[int | None, ...]:
    """Changes with each label, calibration and pinned judge, since those tables only grow."""
    lasts = ", ".join(
        f"(SELECT max(number) FROM {table})" for table in ("labels", "verdicts", "calibrations", "pins")
    )
    return tuple(database.rows(f"SELECT {lasts}")[0])
