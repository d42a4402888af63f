"""Opening a run by the name that a user gives it: an id, "latest", "previous" or a run file."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import get_args

from msgspec.structs import replace

from ragstage.errors import InputError, did_you_mean
from ragstage.formats.run_file import read_run
from ragstage.records.run import STAGES, CaseResult, Outcome, Run, skimmed
from ragstage.run.summarize import summarized
from ragstage.store.database import Database
from ragstage.store.runs import RunStore

RunSource = str | os.PathLike[str] | Run


def load_saved_run(source: RunSource, database: Database, *, details: bool = False) -> Run:
    """Loads a run with each case's verdict and scores. `details` adds labels, chunks and assessments.

    The run is as it was saved. `calibration.load_run` adds what labels have shown since.
    """
    store = RunStore(database)
    run = _read_or_find(source, store)
    if not run.cases:
        results = store.results(run.id, details=details)
        # A run that was killed, or is still going, has not been summarized yet.
        run = summarized(run, results) if run.status == "running" else replace(run, cases=results)
    elif details:
        run = with_details(run, database)
    if run.status == "running":
        run = store.with_live_status(run)
    return run if details else skimmed(run)


def load_case(source: RunSource, case_id: str, database: Database) -> tuple[Run, CaseResult]:
    """One case with its details, and its run, whose other cases may not be loaded."""
    store = RunStore(database)
    run = _read_or_find(source, store)
    for result in (*store.results(run.id, details=True, only=[case_id]), *run.cases):
        if result.id == case_id:
            return replace(run, cases=[]), result
    ids = [result.id for result in run.cases or store.results(run.id)]
    raise InputError(f"Run {run.id} has no case '{case_id}'.{did_you_mean(case_id, ids[:5000])}")


def filtered_cases(run: Run, *, stage: str | None, outcome: str | None, tag: str | None) -> list[CaseResult]:
    choices = (("stage", stage, STAGES), ("outcome", outcome, get_args(Outcome)), ("tag", tag, run.tags))
    for kind, wanted, known in choices:
        if wanted is not None and wanted not in known:
            raise InputError(
                f"There is no {kind} '{wanted}'.{did_you_mean(wanted, known)} There are: "
                f"{', '.join(known) or 'none'}."
            )
    return [
        result
        for result in run.cases
        if stage in (None, result.stage) and outcome in (None, result.outcome) and tag in (None, *result.tags)
    ]


def with_details(run: Run, database: Database, only: Collection[str] | None = None) -> Run:
    """A run file holds no details unless asked to, but the store that it came from does."""
    if all(result.case for result in run.cases):
        return run
    stored = replace(run, cases=RunStore(database).results(run.id, details=True, only=only))
    if [result.id for result in skimmed(stored).cases] == [result.id for result in run.cases]:
        return stored
    detailed = {result.id: result for result in stored.cases}
    return replace(run, cases=[detailed.get(result.id, result) for result in run.cases])


def _read_or_find(source: RunSource, store: RunStore) -> Run:
    if isinstance(source, Run):
        return source
    name = os.fspath(source)
    if name not in ("", "latest", "previous") and Path(name).exists():
        return read_run(Path(name))
    if (Path(name).suffix or os.sep in name) and not store.find(name):
        raise InputError(f"{name}: no such file.")
    return store.require(name)


def paired_cases(before: Run, after: Run) -> list[tuple[CaseResult, CaseResult]]:
    """The results of each case that both runs have, and that was not edited between them."""
    earlier = {result.id: result for result in before.cases}
    return [
        (old, new)
        for new in after.cases
        if (old := earlier.get(new.id)) and old.fingerprint == new.fingerprint
    ]
