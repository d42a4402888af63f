"""Error analysis: the taxonomy, and the cases that people filed into it."""

import sqlite3
from datetime import datetime

from ragstage.errors import InputError
from ragstage.records.base import now
from ragstage.run.worst_cases import FailureKind
from ragstage.store.database import Database, Tables
from ragstage.triage.records import Category, Filing

_FILINGS = """
    SELECT run_id, case_id, coalesce(merged_into, category), note, rater, filed
    FROM filings JOIN categories ON categories.number = category JOIN runs ON runs.id = run_id
    WHERE filings.number IN (SELECT max(number) FROM filings GROUP BY run_id, case_id, rater)
"""


def last_review(database: Database) -> datetime | None:
    """Returns when somebody last filed a case, in UTC."""
    filed = database.value("SELECT max(filed) FROM filings")
    return None if filed is None else datetime.fromisoformat(filed)


class TriageStore(Tables):
    def categories(self) -> list[Category]:
        rows = self._database.rows(
            "SELECT number, name, meaning, owner, fix FROM categories WHERE merged_into IS NULL "
            "ORDER BY number"
        )
        return [Category(*row) for row in rows]

    def successors(self) -> dict[int, int]:
        """Maps each category, merged or not, to the one that holds its cases now."""
        return dict(self._database.rows("SELECT number, coalesce(merged_into, number) FROM categories"))

    def add_category(self, name: str) -> int:
        with self._database.transaction() as connection:
            added = connection.execute(
                "INSERT INTO categories (name) VALUES (?)", (_unused_name(connection, name),)
            )
            return added.lastrowid or 0

    def edit_category(
        self,
        number: int,
        *,
        name: str | None = None,
        meaning: str | None = None,
        owner: str | None = None,
        fix: str | None = None,
    ) -> None:
        """Changes only the fields that are given, so that two people can edit one category at once."""
        with self._database.transaction() as connection:
            _require(connection, number)
            connection.execute(
                "UPDATE categories SET name = coalesce(?, name), meaning = coalesce(?, meaning), "
                "owner = coalesce(?, owner), fix = coalesce(?, fix) WHERE number = ?",
                (
                    None if name is None else _unused_name(connection, name, number),
                    meaning,
                    owner,
                    fix,
                    number,
                ),
            )

    def merge_category(self, number: int, into: int) -> None:
        if FailureKind.JUDGE_ERROR in (number, into):
            raise InputError("Judge errors each carry a label, so their category merges with no other.")
        if number == into:
            raise InputError("A category cannot merge into itself. Pick another.")
        with self._database.transaction() as connection:
            _require(connection, number)
            _require(connection, into)
            connection.execute(
                "UPDATE categories SET merged_into = ?1 WHERE ?2 IN (number, merged_into)", (into, number)
            )

    def file(self, run_id: str, case_id: str, category: int, *, rater: str, note: str = "") -> None:
        with self._database.transaction() as connection:
            _require(connection, category)
            connection.execute(
                "INSERT INTO filings VALUES (NULL, ?, ?, ?, ?, ?, ?)",
                (run_id, case_id, category, note, rater, now()),
            )

    def change_note(self, run_id: str, case_id: str, rater: str, note: str) -> None:
        """Repeats the rater's last filing of the case with another note."""
        self._database.write(
            "INSERT INTO filings SELECT NULL, run_id, case_id, category, ?, rater, ? FROM filings "
            "WHERE (run_id, case_id, rater) = (?, ?, ?) ORDER BY number DESC LIMIT 1",
            (note, now(), run_id, case_id, rater),
        )

    def filings(self, run_id: str) -> dict[str, list[Filing]]:
        """Returns each reviewer's last filing of each case in a run, the newest last."""
        by_case: dict[str, list[Filing]] = {}
        for row in self._database.rows(f"{_FILINGS} AND run_id = ? ORDER BY filings.number", (run_id,)):
            by_case.setdefault(row[1], []).append(Filing(*row))
        return by_case

    def filings_up_to(self, run_id: str) -> list[Filing]:
        """Returns each reviewer's last filings in this run and the earlier ones, the newest last."""
        rows = self._database.rows(
            f"{_FILINGS} AND place <= (SELECT place FROM runs WHERE id = ?) ORDER BY place, filings.number",
            (run_id,),
        )
        return [Filing(*row) for row in rows]


def _require(connection: sqlite3.Connection, number: int) -> None:
    query = "SELECT 1 FROM categories WHERE number = ? AND merged_into IS NULL"
    if not connection.execute(query, (number,)).fetchone():
        raise InputError("That category does not exist, or was merged into another. Reload the page.")


def _unused_name(connection: sqlite3.Connection, typed: str, own_number: int = 0) -> str:
    name = " ".join(typed.split())
    if not name:
        raise InputError("A category needs a name.")
    others = connection.execute(
        "SELECT name FROM categories WHERE merged_into IS NULL AND number != ?", (own_number,)
    )
    if any(other.casefold() == name.casefold() for (other,) in others):
        raise InputError(f"There is a category '{name}' already. Pick another name, or merge the two.")
    return name
