"""Opening a run together with what the labels in the store say of it."""

from ragstage.calibration.status import with_current_status
from ragstage.records.run import Run
from ragstage.run.loading import RunSource, load_saved_run
from ragstage.store.database import Database


def load_run(source: RunSource, database: Database, *, details: bool = False) -> Run:
    """Loads a run, and adds its judge's calibration and its corrected means as they stand now."""
    return with_current_status(load_saved_run(source, database, details=details), database)
