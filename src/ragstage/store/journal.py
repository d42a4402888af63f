"""The finished pipeline calls of an unfinished case, as JSON."""

from ragstage.redaction import holds_secret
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

    def recall(self, call: str) -> tuple[bytes, float] | None:
        return self._earlier.get(call)

    def record(self, call: str, result: bytes, seconds: float) -> None:
        if holds_secret(result):  # a redacted copy would change the next step's input, so it is called again
            return
        self._database.write(
            f"INSERT OR REPLACE INTO journal VALUES ({RUN_NUMBER}, ?, ?, ?, ?)",
            (*self._key, call, result, seconds),
        )


def carry_journal_over(database: Database, source: str, target: str, without: list[str]) -> None:
    """Hands a run's journal to the run that resumes it. The cases in `without` start afresh."""
    with database.transaction() as connection:
        connection.executemany(
            f"DELETE FROM journal WHERE run = {RUN_NUMBER} AND case_id = ?",
            [(source, one) for one in without],
        )
        connection.execute(
            f"UPDATE journal SET run = {RUN_NUMBER} WHERE run = {RUN_NUMBER}", (target, source)
        )
