"""Reads runs a little at a time, so that a large run does not hold up other requests."""

from collections.abc import Iterator
from typing import NamedTuple

from ragstage.records.run import CaseResult
from ragstage.store.database import Database
from ragstage.store.runs import RUN_NUMBER, decode_result

_PAGE = 100
"""So few results stay in the processor's cache while they are worked on."""


class RunName(NamedTuple):
    id: str
    note: str | None


def run_names(database: Database) -> list[RunName]:
    """Lists the runs, the newest first."""
    query = "SELECT id, json_extract(CAST(header AS TEXT), '$.note') FROM listed_runs ORDER BY place DESC"
    return [RunName(*row) for row in database.rows(query)]


def count_results(database: Database, run_id: str) -> int:
    return int(database.value(f"SELECT count(*) FROM results WHERE run = {RUN_NUMBER}", (run_id,)))


def pages_of_results(database: Database, run_id: str) -> Iterator[list[CaseResult]]:
    """Yields results without their details, in the order of the test set."""
    query = (
        f"SELECT position, verdict FROM results WHERE run = {RUN_NUMBER} AND position > ? "
        "ORDER BY position LIMIT ?"
    )
    after = -1
    while rows := database.rows(query, (run_id, after, _PAGE)):
        with database.explained():
            page = [decode_result(verdict) for _, verdict in rows]
        yield page
        after = rows[-1][0]
