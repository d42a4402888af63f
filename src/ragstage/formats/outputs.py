"""Keeps commands from overwriting files. An output may replace only an earlier one of the same kind."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ragstage.errors import InputError
from ragstage.formats.reading import open_bytes
from ragstage.formats.writing import write_atomically
from ragstage.records.settings import RunSettings

_START_BYTES = 1_000_000
_STORE_FILE = re.compile(r"ragstage\.db(-wal|-shm|-journal)?", re.IGNORECASE)


class OutputKind(NamedTuple):
    name: str
    start: str
    """A pattern for how every file of this kind begins, also one from an earlier release."""


RUN_FILE = OutputKind("a run file", r'\{\s*"format":\s*\d+,\s*"id":')
REPORTS = {
    "html": OutputKind(
        "an HTML report", r"<!doctype html>(?s:.{,2000})<title>(Run|Sweep) \S+ · ragstage</title>"
    ),
    "markdown": OutputKind("a Markdown report", r"## ragstage: "),
    "junit": OutputKind("a JUnit report", r'(<\?xml[^>]*>\s*)?<testsuites name="ragstage"'),
    "csv": OutputKind("a CSV report", r'"id","question","answer","outcome","stage","detail","reason",'),
}
TAXONOMY = OutputKind("a table of error categories", r"# Error analysis of run ")
ANALYSIS = OutputKind("an error analysis", r'\{\s*"run":\s*"[^"]*",\s*"cases":\s*\d+,\s*"queue":')
MIGRATION_REPORT = OutputKind("a report on two judges", r"##? Judge migration: ")
LABEL_EXPORT = OutputKind("an export of labels", r'\{"case": ?"(?:[^"\\]|\\.)*+", ?"criterion":')
TEST_SET = OutputKind("a test set", rf'(?!{LABEL_EXPORT.start})\{{.*"question"\s*:')
SAVED_CACHE = OutputKind("a saved cache", r'\{"ragstage_cache":')


def files_of(settings: RunSettings) -> list[str | None]:
    """Returns the data files that a run was made from."""
    return [settings.cases, settings.traces, settings.corpus]


def check_output(path: Path | None, kind: OutputKind | None, inputs: Iterable[object] = ()) -> None:
    """Refuses a path that cannot be written, or holds a file that would be lost. Call it before the work.

    `inputs` are all that the command reads; those that name no file are ignored. With no `kind`, the
    content is not looked at, as for a file that is edited and not replaced.
    """
    if path is None:
        return
    real = Path(os.path.realpath(path))
    if _STORE_FILE.fullmatch(real.name):
        raise InputError(f"{path} is the name of the store's own file. Give another name.")
    if os.path.isdir(path):  # noqa: PTH112 - unlike Path's, these tests never raise
        raise InputError(f"{path}: cannot be written: it is a folder. Name a file in it.")
    if os.path.isfile(path):  # noqa: PTH113
        if any(_is_same_file(path, source) for source in inputs):
            raise InputError(f"{path} is also an input, so it is left as it is. Give another name.")
        if kind and not _is_empty_or(kind, path):
            raise InputError(
                f"{path} exists and is not {kind.name} from ragstage, so it is left as it is. "
                "Give another name, or delete the file."
            )
    elif os.path.exists(path):  # noqa: PTH110 - a device or a pipe
        return
    folder = next(filter(os.path.exists, real.parents))
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise InputError(f"{path}: cannot be written: {folder} is not a folder that you may write to.")


def write_output(path: Path, content: bytes, kind: OutputKind, inputs: Iterable[object] = ()) -> None:
    """Checks the path, which may have changed during the work, and writes the file."""
    check_output(path, kind, inputs)
    write_atomically(path, content)


def _is_same_file(path: Path, source: object) -> bool:
    try:
        return isinstance(source, str | os.PathLike) and path.samefile(source)
    except (OSError, ValueError):
        return False


def _is_empty_or(kind: OutputKind, path: Path) -> bool:
    with open_bytes(path) as file:
        start = file.read(_START_BYTES)
    text = start.decode(json.detect_encoding(start), "replace").lstrip()
    return bool(re.match(kind.start, text)) if text else len(start) < _START_BYTES
