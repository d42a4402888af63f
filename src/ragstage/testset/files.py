"""Writes a test set, or edits one in place. An edit is locked, atomic, and touches one line."""

import gzip
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from typing import Any, Literal

import msgspec
from filelock import FileLock, Timeout

from ragstage.errors import InputError, did_you_mean
from ragstage.formats.cases import case_to_row, read_test_set
from ragstage.formats.encoding import decode, encode_like
from ragstage.formats.evidence import evidence_from
from ragstage.formats.outputs import TEST_SET, check_output
from ragstage.formats.reading import read_bytes, suffix_of
from ragstage.formats.tables import JSON_LINES_SUFFIXES, column_key
from ragstage.formats.tables.json_files import json_values
from ragstage.formats.writing import write_atomically
from ragstage.records.base import Record
from ragstage.records.case import Case, Evidence
from ragstage.testset.repeats import DuplicateFinder, question_key, setting_of

SUGGESTED_EVIDENCE = "suggested_evidence"
"""The metadata field that holds a mined question's evidence until a person confirms it."""
EVIDENCE_NOTE = "why_unlabelled"
"""The metadata field that says why `testset label` found no evidence for a reference, or a part of it."""
PINNED_FROM = "pinned_from"
"""The metadata field that names the run from which the app copied a case into the file."""

_SECONDS_FOR_LOCK = 60
_LABELS = ("reference", "facts", "evidence", "answerable", "keywords")


class Addition(Record, frozen=True):
    id: str
    """In the file, which may differ from the id that the case came with."""
    file: str
    change: Literal["added", "updated", "unchanged"]
    labelled: bool
    """Whether the case has a label that an answer can be scored by."""


class Labelled(Record, frozen=True, forbid_unknown_fields=True):
    """The fields of a case that the evidence page changes, as its line has them. None is an absent one."""

    evidence: Any = None
    answerable: Any = None
    suggested_evidence: Any = None
    why_unlabelled: Any = None


class Edit(Record, frozen=True):
    """What it takes to undo a change to a case."""

    case: str
    fingerprint: str
    """After the change."""
    before: Labelled


def as_lines(rows: Iterable[dict[str, Any]]) -> list[bytes]:
    return [msgspec.json.format(msgspec.json.encode(row), indent=0) + b"\n" for row in rows]


def require_json_lines(path: Path) -> None:
    if suffix_of(path) not in JSON_LINES_SUFFIXES:
        raise InputError(
            f"{path}: test sets are written as JSON Lines, so the name must end in .jsonl. "
            "To turn another format into one: ragstage testset convert FILE --out cases.jsonl"
        )


def check_test_set_output(path: Path, inputs: Iterable[object]) -> None:
    """Refuses to overwrite an input, or a file that is not a test set, even with --force."""
    require_json_lines(path)
    check_output(path, TEST_SET, inputs)


def cases_in(path: Path) -> list[Case]:
    if not (path.exists() and read_bytes(path).strip()):
        return []
    return [entry.case for entry in read_test_set(path, repeats=True).entries]


def lost_cases_error(path: Path) -> InputError:
    return InputError(f"{path} holds cases that would be lost. Give another --out, or --force to replace it.")


def write_test_set(path: Path, rows: Iterable[dict[str, Any]], *, force: bool = False) -> None:
    """Writes the rows. Without `force`, it refuses if a line of the existing file would be lost."""
    check_test_set_output(path, ())
    lines = as_lines(rows)
    with _locked(path):
        if not force and path.exists() and not set(io.BytesIO(read_bytes(path))) <= set(lines):
            raise lost_cases_error(path)
        _save(path, b"".join(lines))


def add_case(path: Path, case: Case, *, relabel: Sequence[str] = ()) -> Addition:
    """Puts the case into the file, pinned. Where the file asks the question already, that case is pinned.

    It keeps its own labels, and takes those that it lacks and those whose fields `relabel` names.
    """
    if not case.question.strip():
        raise InputError(f"Case {case.id} has no question, as when a trace hides its input. It is not added.")
    new_row = case_to_row(msgspec.structs.replace(case, pinned=True))
    with _editing(path) as file:
        at = _same_question(file.cases, case)
        if at is None:
            taken = {other.id for other in file.cases}
            candidates = chain([case.id], (f"{case.id}-{number}" for number in count(2)))
            key = next(key for key in candidates if key not in taken)
            file.append(new_row | {"id": key})
            return Addition(key, str(path), "added", any(field in new_row for field in _LABELS))
        row = case_to_row(file.cases[at])
        wanted = [field for field in ("pinned", *_LABELS) if field in relabel or field not in row]
        changes = {name: new_row[name] for name in wanted if new_row.get(name) not in (None, row.get(name))}
        file.update(at, changes)
        labelled = any(field in row or field in changes for field in _LABELS)
        return Addition(file.cases[at].id, str(path), "updated" if changes else "unchanged", labelled)


def pinned_in(path: Path) -> Callable[[Case], bool]:
    """Returns a test of whether the file asks a case's question in a pinned case."""
    pinned = {question_key(case.question, setting_of(case)) for case in cases_in(path) if case.pinned}
    return lambda case: question_key(case.question, setting_of(case)) in pinned


def unpin(path: Path, case: Case) -> None:
    """Takes the pin off. A case that the pin itself brought in goes too, unless it was relabelled since."""
    with _editing(path) as file:
        if (at := _same_question(file.cases, case)) is None:
            return
        if PINNED_FROM in file.cases[at].metadata and file.cases[at].fingerprint == case.fingerprint:
            file.remove(at)
        else:
            file.update(at, {"pinned": None, PINNED_FROM: None})


def set_evidence(
    path: Path,
    case_id: str,
    seen_as: str,
    evidence: Sequence[Evidence | str | dict[str, Any]],
    *,
    answerable: bool = True,
) -> Edit:
    """Records the evidence that a person confirmed, in place of the suggestion. An empty list rejects it.

    `seen_as` is the case's fingerprint as it was shown: a case that has changed since is not overwritten.
    """
    confirmed = (msgspec.structs.replace(item, by_machine=False) for item in evidence_from(list(evidence)))
    items = msgspec.to_builtins(list(confirmed))
    return _relabel(path, case_id, seen_as, Labelled(items or None) if answerable else Labelled(None, False))


def undo(path: Path, edit: Edit) -> None:
    # The values come back from a browser, and must leave a file that can be read.
    for items in (edit.before.evidence, edit.before.suggested_evidence):
        evidence_from(items or [])
    _relabel(path, edit.case, edit.fingerprint, edit.before)


def _relabel(path: Path, case_id: str, seen_as: str, labels: Labelled) -> Edit:
    with _editing(path) as file:
        ids = [case.id for case in file.cases]
        if case_id not in ids:
            raise InputError(f"{path}: has no case '{case_id}'.{did_you_mean(case_id, ids)}")
        at, changes = ids.index(case_id), msgspec.structs.asdict(labels)
        if file.cases[at].fingerprint != seen_as:
            raise InputError(f"Somebody has changed case '{case_id}'. Reload the page to see their labels.")
        if labels.answerable is None and file.cases[at].answerable:
            changes["answerable"] = True
        before = Labelled(**file.update(at, changes))
    return Edit(case_id, next(case.fingerprint for case in cases_in(path) if case.id == case_id), before)


def _same_question(cases: list[Case], wanted: Case) -> int | None:
    asked = DuplicateFinder()
    asked.note(wanted.question, setting_of(wanted))
    same = [at for at, case in enumerate(cases) if asked.note(case.question, setting_of(case)) == (0, True)]
    return next((at for at in same if cases[at].id == wanted.id), same[0] if same else None)


class _EditableTestSet:
    """The lines of a test set, each with its case."""

    def __init__(self, path: Path) -> None:
        self._name = str(path)
        self._original = read_bytes(path) if path.exists() else b""
        text = decode(self._original, self._name)
        self._ending = "\r\n" if "\r\n" in text else "\n"
        self._lines = io.StringIO(text, newline="").readlines() if text.strip() else []
        if self._lines and not text.endswith(("\n", "\r")):
            self._lines[-1] += self._ending
        self._line_of = [at for at, line in enumerate(self._lines) if line.lstrip().startswith("{")]
        self.changed = False
        self.cases: list[Case] = []
        if self._lines:
            test_set = read_test_set(path, repeats=True)
            self.cases = [entry.case for entry in test_set.entries]
            one_a_line = all(self._lines[at].rstrip().endswith("}") for at in self._line_of)
            if test_set.layout != "ragstage" or len(self.cases) != len(self._line_of) or not one_a_line:
                raise InputError(
                    f"{path}: only a file in ragstage's layout, one case a line, can be changed. "
                    f"First: ragstage testset convert {path} --out NEW.jsonl"
                )

    def append(self, row: dict[str, Any]) -> None:
        self._lines.append(self._line(row))
        self.changed = True

    def remove(self, at: int) -> None:
        self._lines[self._line_of[at]] = ""
        self.changed = True

    def update(self, at: int, changes: dict[str, Any]) -> dict[str, Any]:
        """A change to None removes the field. Returns the values that were replaced."""
        if not changes:
            return {}
        ((row, _),) = json_values(self._lines[self._line_of[at]], self._name)
        replaced = {column_key(name): name for name in changes}
        kept = {name: value for name, value in row.items() if column_key(name) not in replaced}
        added = {name: value for name, value in changes.items() if value is not None}
        self._lines[self._line_of[at]] = self._line(kept | added)
        self.changed = True
        return {replaced[column_key(name)]: value for name, value in row.items() if name not in kept}

    def content(self) -> bytes:
        return encode_like(self._original, "".join(self._lines), self._name)

    def _line(self, row: dict[str, Any]) -> str:
        return as_lines([row])[0].decode().removesuffix("\n") + self._ending


@contextmanager
def _editing(path: Path) -> Iterator[_EditableTestSet]:
    require_json_lines(path)
    with _locked(path):
        yield (file := _EditableTestSet(path))
        if file.changed:
            _save(path, file.content())


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    real = path.resolve()
    lock = FileLock(real.with_name(f".{real.name}.lock"), timeout=_SECONDS_FOR_LOCK)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"{path}: another process is changing it. Try again when that has ended.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}.") from error
    try:
        yield
    finally:
        with suppress(OSError):  # a waiter notices that its file is gone, and takes a new one
            Path(lock.lock_file).unlink()
        lock.release()


def _save(path: Path, content: bytes) -> None:
    write_atomically(path, gzip.compress(content, mtime=0) if path.suffix.lower() == ".gz" else content)
