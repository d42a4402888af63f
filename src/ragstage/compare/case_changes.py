"""How the test set changed between two runs, either of which may have covered only a part of it."""

from contextlib import suppress
from typing import NamedTuple

from ragstage.errors import InputError
from ragstage.records.case import identity_of_cases
from ragstage.records.run import Run


class CaseChanges(NamedTuple):
    added: list[str]
    removed: list[str]
    edited: list[str]
    unverified: bool


def changes_between(before: Run, after: Run) -> CaseChanges:
    if before.test_set and before.test_set == after.test_set:
        return CaseChanges([], [], [], False)
    old, new = _fingerprints(before), _fingerprints(after)
    whole = new if _is_whole(after) else _from_its_file(after)
    new = whole or new
    return CaseChanges(
        added=[case for case in new if case not in old] if _is_whole(before) else [],
        removed=[case for case in old if case not in new] if whole else [],
        edited=[case for case in old if new.get(case, old[case]) != old[case]],
        unverified=whole is None,
    )


def _fingerprints(run: Run) -> dict[str, str]:
    return {result.id: result.fingerprint for result in run.cases}


def _is_whole(run: Run) -> bool:
    return not run.test_set or identity_of_cases(_fingerprints(run)) == run.test_set


def _from_its_file(run: Run) -> dict[str, str] | None:
    """The whole test set of a run that covered a part, if its file is still as it was."""
    from ragstage.formats.cases import read_test_set
    from ragstage.formats.encoding import reading_as

    if run.settings.cases:
        with suppress(InputError):
            with reading_as(run.settings.encoding):
                entries = read_test_set(run.settings.cases, columns=run.settings.columns).entries
            fingerprints = {entry.case.id: entry.case.fingerprint for entry in entries}
            return fingerprints if identity_of_cases(fingerprints) == run.test_set else None
    return None
