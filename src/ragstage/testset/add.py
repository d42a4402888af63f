"""`testset add`: copies a case of a run into a test set, and pins it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ragstage.errors import InputError
from ragstage.formats.cases import read_test_set
from ragstage.formats.encoding import named_encoding, reading_as
from ragstage.formats.evidence import evidence_from
from ragstage.formats.outputs import check_output
from ragstage.formats.reading import suffix_of
from ragstage.formats.tables import JSON_LINES_SUFFIXES
from ragstage.records.case import Case
from ragstage.records.run import CaseResult, Run
from ragstage.run.loading import RunSource, load_case
from ragstage.store.database import Database
from ragstage.testset.files import PINNED_FROM, Addition, add_case


def add_from_run(
    source: RunSource,
    case_id: str,
    database: Database,
    *,
    to: Path | None = None,
    reference: Sequence[str] = (),
    evidence: Sequence[str] = (),
    undoable: bool = False,
) -> Addition:
    """Pins a run's case in `to`, by default the run's own test set. The recorded answer is not copied.

    `undoable` marks a case that is new to the file, so that `unpin` may take it out again.
    """
    run, result = load_case(source, case_id, database)
    elsewhere = to is not None and to != Path(run.settings.cases or "")
    if to is None:
        to = Path(run.settings.cases or "")
        if not to.is_file() or suffix_of(to) not in JSON_LINES_SUFFIXES:
            raise InputError(
                f"The test set of run {run.id} is not a JSON Lines file here. Give --to regressions.jsonl"
            )
    if run.settings.traces != run.settings.cases:
        check_output(to, None, [run.settings.traces])
    with reading_as(run.settings.encoding):
        case = result.case or _from_its_test_set(run, result)
    labels = {
        "reference": tuple(filter(None, map(str.strip, reference))),
        "evidence": evidence_from(list(evidence)),
    }
    given: dict[str, Any] = {field: value for field, value in labels.items() if value}
    if undoable:
        case = replace(case, metadata=case.metadata | {PINNED_FROM: run.id})
    if given and case.answerable is False:
        given["answerable"] = True
    with reading_as(None if elsewhere and named_encoding() else run.settings.encoding):
        return add_case(to, replace(case, **given), relabel=list(given))


def _from_its_test_set(run: Run, result: CaseResult) -> Case:
    """Finds the case's labels in the test set, since a run file may hold only the question."""
    if run.settings.cases and Path(run.settings.cases).exists():
        for entry in read_test_set(run.settings.cases, columns=run.settings.columns).entries:
            if (entry.case.id, entry.case.question) == (result.id, result.question):
                return entry.case
    raise InputError(
        f"Run {run.id} does not hold the labels of case '{result.id}', and its test set is not here. "
        "Write the run file with --full, or run this where the run was made."
    )
