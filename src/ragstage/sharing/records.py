"""What the sender of a run and its receiver agree on."""

from typing import Literal

from ragstage.formats.limits import MEGABYTE
from ragstage.records.base import Record

PATH = "/v1/runs"
MOST_RUN_BYTES = 256 * MEGABYTE
"""Of a pushed run, unpacked."""
TOO_LARGE = (
    f"A pushed run may hold {MOST_RUN_BYTES // MEGABYTE} MB at most. Push it with --no-details, or copy its "
    "file to the server and use 'ragstage import' there."
)


class ImportedRun(Record, frozen=True):
    """What importing or pushing a run did."""

    id: str
    change: Literal["added", "updated", "unchanged"]
    """A run is updated when it comes again with more of its details."""
    cases: int
    details: bool
    """Whether the store has each case's labels, chunks and claims."""
