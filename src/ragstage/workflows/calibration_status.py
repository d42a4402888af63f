"""What can change after a run has ended: its judge's calibration, and its means corrected by labels."""

from ragstage.records.run import Run
from ragstage.store.database import Database


def with_current_status(run: Run, database: Database) -> Run:
    return run
