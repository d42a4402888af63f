"""Pins, tags and groups decide what the gate checks, so editing them must not get a run past its baseline."""

from collections.abc import Iterator

from msgspec.structs import replace

from ragstage.records.comparison import Check
from ragstage.records.run import CaseResult, Run
from ragstage.workflows.subsets import SMOKE_TAG


def filed_as_in(baseline: Run, run: Run) -> Run:
    """The run with the baseline's pins, tags and groups. New pins, and tags with new names, count too."""
    earlier = {result.id: result for result in baseline.cases}
    known = {tag for result in baseline.cases for tag in result.tags}

    def filed(new: CaseResult) -> CaseResult:
        if (old := earlier.get(new.id)) is None:
            return new
        tags = (*old.tags, *(tag for tag in new.tags if tag not in known))
        return replace(new, tags=tags, group=old.group, pinned=old.pinned or new.pinned)

    return replace(run, cases=[filed(result) for result in run.cases])


def check_filing(baseline: Run, run: Run, removed: list[str]) -> Iterator[Check]:
    now = {result.id: result for result in run.cases}
    refiled = [old.id for old in baseline.cases if old.id in now and _filing(old) != _filing(now[old.id])]
    if refiled:
        reason = (
            f"changed for {len(refiled):,} of {len(now):,} cases. The baseline's still hold, until "
            "--accept-changes or a new baseline"
        )
        yield Check("pins, tags and groups", "skipped", reason)
    accounted_for = {*now, *removed}
    if left := [old.id for old in baseline.cases if old.id not in accounted_for and _selects(run, old)]:
        reason = (
            f"{len(left):,} retagged since the baseline, and so left out of this run. Run every case, "
            "write a new baseline, or pass --accept-changes"
        )
        yield Check("test set", "fail", reason, tuple(left[:20]))


def _filing(result: CaseResult) -> object:
    return result.pinned, set(result.tags), result.group


def _selects(run: Run, result: CaseResult) -> bool:
    """Whether the run's --tag or --smoke asks for a case with these tags."""
    tags, smoke = run.settings.tags, run.settings.smoke
    by_tag = not set(tags).isdisjoint(result.tags)
    return (by_tag or not tags) and SMOKE_TAG in result.tags if smoke else by_tag
