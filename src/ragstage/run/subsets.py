"""Choosing the cases of a test set that a run covers."""

from collections import defaultdict
from itertools import zip_longest

from ragstage.errors import InputError, did_you_mean
from ragstage.records.base import digest
from ragstage.records.settings import RunSettings
from ragstage.records.trace import Entry

SMOKE_TAG = "smoke"
SMOKE_SIZE = 20


def chosen_entries(entries: list[Entry], settings: RunSettings) -> list[Entry]:
    if settings.tags:
        known = {tag for entry in entries for tag in entry.case.tags}
        for tag in (tag for tag in settings.tags if tag not in known):
            tags = f"Its tags are {', '.join(sorted(known)[:20])}." if known else "It has no tags."
            raise InputError(f"No case in the test set has the tag '{tag}'.{did_you_mean(tag, known)} {tags}")
        entries = [entry for entry in entries if not set(settings.tags).isdisjoint(entry.case.tags)]
    if settings.smoke:
        return [entry for entry in entries if SMOKE_TAG in entry.case.tags] or _stratified(entries)
    return entries


def _stratified(entries: list[Entry]) -> list[Entry]:
    """Draws from each first tag in turn, pinned cases first. Hashing ids keeps the draw stable."""
    strata = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: (not entry.case.pinned, digest(entry.case.id))):
        strata[entry.case.tags[:1]].append(entry.case.id)
    in_turn = [case_id for turn in zip_longest(*strata.values()) for case_id in turn if case_id is not None]
    chosen = set(in_turn[:SMOKE_SIZE])
    return [entry for entry in entries if entry.case.id in chosen]
