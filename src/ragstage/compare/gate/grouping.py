"""Keeps the baseline's pins, tags and groups, so that editing them cannot get a run past the gate."""

from collections.abc import Iterator

from msgspec.structs import replace

from ragstage.compare.records import Check
from ragstage.errors import InputError
from ragstage.records.case import Case
from ragstage.records.run import CaseResult, Run
from ragstage.records.settings import RunSettings
from ragstage.records.trace import Entry
from ragstage.run.subsets import SMOKE_TAG, chosen_entries


def grouped_as_in(baseline: Run, run: Run) -> Run:
    """Returns the run with the baseline's pins, tags and groups, plus new pins and newly named tags."""
    earlier = {result.id: result for result in baseline.cases}
    known = {tag for result in baseline.cases for tag in result.tags}

    def grouped(new: CaseResult) -> CaseResult:
        old = earlier.get(new.id)
        if old is None or (old.tags, old.group, old.pinned) == (new.tags, new.group, new.pinned):
            return new
        tags = (*old.tags, *(tag for tag in new.tags if tag not in known))
        return replace(new, tags=tags, group=old.group, pinned=old.pinned or new.pinned)

    return replace(run, cases=[grouped(result) for result in run.cases])


def check_grouping(baseline: Run, run: Run, removed: list[str]) -> Iterator[Check]:
    now = {result.id: result for result in run.cases}
    regrouped = [
        old.id for old in baseline.cases if old.id in now and _grouping(old) != _grouping(now[old.id])
    ]
    if regrouped:
        reason = (
            f"changed for {len(regrouped):,} of {len(now):,} cases. The baseline's still hold, until "
            "--accept-changes or a new baseline"
        )
        yield Check("pins, tags and groups", "skipped", reason)
    accounted_for = {*now, *removed}
    if left := [case for case in _selected(baseline, run.settings) if case not in accounted_for]:
        reason = (
            f"{len(left):,} retagged or unpinned since the baseline, and so left out of this run. "
            "Run every case, write a new baseline, or pass --accept-changes"
        )
        yield Check("test set", "fail", reason, tuple(left[:20]))


def _grouping(result: CaseResult) -> object:
    return result.pinned, set(result.tags), result.group


def _selected(baseline: Run, settings: RunSettings) -> list[str]:
    """Returns the cases that this --tag or --smoke would run with the baseline's tags and pins."""
    if not (settings.tags or settings.smoke):
        return []
    entries = [Entry(Case(old.id, "", tags=old.tags, pinned=old.pinned)) for old in baseline.cases]
    try:
        cases = [entry.case for entry in chosen_entries(entries, settings)]
    except InputError:  # the tag is new
        return []
    # Without smoke tags the set is drawn, and adding cases may change any of it but the pinned ones.
    return [case.id for case in cases if case.pinned or not settings.smoke or SMOKE_TAG in case.tags]
