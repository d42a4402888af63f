"""The finished pipeline calls of an unfinished case.

Results are pickled, because a resumed step must be handed the same objects that the step before it returned.
They are read only by --resume, which runs the pipeline's code in any case.
"""

import pickle
from typing import Any

from ragstage.store.database import Database
from ragstage.store.runs import RUN_NUMBER


class CaseJournal:
    def __init__(self, database: Database, run_id: str, case_id: str) -> None:
        self._database = database
        self._key = (run_id, case_id)
        rows = database.rows(
            f"SELECT call, result, seconds FROM journal WHERE run = {RUN_NUMBER} AND case_id = ?", self._key
        )
        self._earlier = {call: (result, seconds) for call, result, seconds in rows}

    def recall(self, call: str) -> tuple[Any, float] | None:
        if call not in self._earlier:
            return None
        result, seconds = self._earlier[call]
        try:
            return pickle.loads(result), seconds
        except Exception:  # its class has gone or changed, so the call is made again
            return None

    def record(self, call: str, result: Any, seconds: float) -> None:
        try:
            pickled = pickle.dumps(result)
        except Exception:  # it holds a connection or the like, so a resumed run has to make the call again
            return
        with self._database.transaction() as connection:
            connection.execute(
                f"INSERT OR REPLACE INTO journal VALUES ({RUN_NUMBER}, ?, ?, ?, ?)",
                (*self._key, call, pickled, seconds),
            )
