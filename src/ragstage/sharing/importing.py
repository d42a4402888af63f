"""Adds a run that was made elsewhere to the store."""

import re
from collections import Counter
from datetime import UTC, datetime

from filelock import FileLock
from msgspec.structs import replace

from ragstage.errors import InputError
from ragstage.records.run import CaseResult, Run
from ragstage.redaction import redact
from ragstage.reports.wording import snippet
from ragstage.sharing.records import ImportedRun
from ragstage.store.database import Database
from ragstage.store.runs import RunStore

_USABLE_ID = re.compile(r"(?!(latest|previous)$)[A-Za-z0-9][\w-]{0,79}", re.ASCII)
"""An id goes into addresses and file names."""
_CASES_AT_ONCE = 500


class RunConflictError(InputError):
    """The store has another run under the same id."""


def import_run(run: Run, database: Database) -> ImportedRun:
    """Adds the run, unless the store has it. It shows in the history only once all of it is there."""
    _check(run)
    run, store = replace(run, cases=[redact(result) for result in run.cases]), RunStore(database)
    has_details = all(result.case for result in run.cases)
    with database.explained(), FileLock(database.folder / "import.lock"):
        store.delete_half_imported()
        stored = store.find(run.id)
        if stored is None or stored.id != run.id:
            store.begin_import(run)
            _save_results(store, run)
            store.finish_import(run.id, _started(run))
            return ImportedRun(run.id, "added", len(run.cases), has_details)
        stored = replace(stored, cases=store.results(run.id))
        if difference := _difference(stored, run):
            raise RunConflictError(
                f"The store has a different run with the id {run.id}: {difference}. It is left as it is. "
                "Run the test set again, which gives a new id."
            )
        if stored.cases and store.results(run.id, details=True, only=[stored.cases[0].id])[0].case:
            return ImportedRun(run.id, "unchanged", len(run.cases), True)
        if not (has_details or _has_text(run) > _has_text(stored)):
            return ImportedRun(run.id, "unchanged", len(run.cases), False)
        _save_results(store, run)
        store.save_header(run)
        return ImportedRun(run.id, "updated", len(run.cases), has_details)


def _save_results(store: RunStore, run: Run) -> None:
    results = list(enumerate(run.cases))
    for at in range(0, len(results), _CASES_AT_ONCE):
        store.save_results(run.id, results[at : at + _CASES_AT_ONCE])


def _check(run: Run) -> None:
    if not _USABLE_ID.fullmatch(run.id):
        raise InputError(f"'{snippet(run.id)}' cannot be a run's id, which has letters, digits, - and _.")
    if run.status == "running":
        raise InputError(f"Run {run.id} is still going, or was killed. Let it end, or use --resume, first.")
    if not run.cases:
        raise InputError(f"Run {run.id} has no cases.")
    ((case_id, times),) = Counter(result.id for result in run.cases).most_common(1)
    if times > 1:
        raise InputError(f"Run {run.id} has the case '{snippet(case_id)}' {times} times. Write it anew.")
    if Counter(result.outcome for result in run.cases) != Counter(run.outcomes):
        raise InputError(f"The cases of run {run.id} do not add up to its summary. Write its file anew.")
    _started(run)


def _started(run: Run) -> str:
    """Returns the start as ragstage writes it, so that two starts compare as text."""
    try:
        started = datetime.fromisoformat(run.started)
        in_utc = started.astimezone(UTC) if started.tzinfo else started
    except (ValueError, OverflowError):
        raise InputError(
            f"Run {run.id} has no time in 'started', so it has no place in the history."
        ) from None
    return in_utc.isoformat()[:19]


def _has_text(run: Run) -> bool:
    """A baseline has no questions or answers."""
    return any(result.question for result in run.cases)


def _difference(stored: Run, run: Run) -> str | None:
    """Says how two runs differ. What a baseline or a short run file leaves out is no difference."""
    for name in ("started", "status", "test_set", "judge_identity", "commit", "note"):
        if getattr(stored, name) != getattr(run, name):
            return f"its {name.replace('_', ' ')} differs".replace("started", "start")
    earlier = {result.id: result for result in stored.cases}
    if earlier.keys() != {result.id for result in run.cases}:
        return "it has other cases"
    with_text = _has_text(stored) and _has_text(run)
    metrics = [
        name
        for name in stored.metrics | run.metrics
        if with_text or name in stored.metrics.keys() & run.metrics
    ]

    def essentials(result: CaseResult) -> object:
        text = with_text and (result.question, result.answer)
        return result.fingerprint, result.outcome, result.stage, [*map(result.value, metrics)], text

    for result in run.cases:
        if essentials(result) != essentials(earlier[result.id]):
            return f"case '{snippet(result.id)}' differs"
    for name in metrics:
        if len({one.metrics[name].mean if name in one.metrics else "none" for one in (stored, run)}) > 1:
            return f"its {snippet(name)} differs"
    return None
