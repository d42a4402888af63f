"""What monitoring remembers besides traces and sums: counters, spending, choices and alerts."""

import sqlite3
import time
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from ragstage.monitor.records import DAY, Alert, Intake, ReferenceChoice, moment
from ragstage.store.database import Database

DEFAULT_RETENTION = 30

_ADD = "INSERT INTO monitor_state VALUES (?, ?) ON CONFLICT DO UPDATE SET value = value + excluded.value"


def set_value(connection: sqlite3.Connection, name: str, value: Any) -> None:
    connection.execute("INSERT OR REPLACE INTO monitor_state VALUES (?, ?)", (name, value))


def add_intake(connection: sqlite3.Connection, intake: Intake) -> None:
    connection.executemany(
        _ADD, [(f"intake.{name}", count) for name, count in asdict(intake).items() if count]
    )


def today() -> str:
    return moment(time.time())[:10]


class MonitorState:
    def __init__(self, database: Database) -> None:
        self._database = database

    def intake(self) -> Intake:
        return Intake(**self._under("intake."))

    def reasons(self) -> dict[str, str]:
        """By signal, why it last had no value."""
        return self._under("reason.")

    def spent_today(self) -> float:
        return float(self._under("spent.").get(today(), 0))

    def add_spending(self, dollars: float) -> None:
        with self._database.transaction() as connection:
            connection.execute(_ADD, (f"spent.{today()}", dollars))

    def reference(self) -> ReferenceChoice:
        return ReferenceChoice(**self._under("reference."))

    def choose_reference(self, days: int | None, since: str | None) -> None:
        """What is not given stays as it was."""
        with self._database.transaction() as connection:
            for name, value in (("days", days), ("since", since)):
                if value is not None:
                    set_value(connection, f"reference.{name}", value)

    def retention(self) -> float:
        """Days."""
        return float(self._under("retention.").get("days", DEFAULT_RETENTION))

    def choose_retention(self, days: float) -> None:
        with self._database.transaction() as connection:
            set_value(connection, "retention.days", days)

    def alerts(self) -> list[Alert]:
        return _decoded(self._database.rows("SELECT id, alert FROM alerts ORDER BY id"))

    def save_alert(self, alert: Alert) -> Alert:
        """An alert with id 0 is new, and is given one."""
        with self._database.transaction() as connection:
            ((number,),) = connection.execute(
                "INSERT INTO alerts (id, alert, recorded) VALUES (?, ?, ?) "
                "ON CONFLICT DO UPDATE SET alert = excluded.alert RETURNING id",
                (alert.id or None, msgspec.json.encode(alert), time.time()),
            ).fetchall()
        return replace(alert, id=number)

    def unannounced(self) -> list[Alert]:
        """Those whose state the webhook has not taken, but for old ones that it never heard of."""
        rows = self._database.rows("SELECT id, alert, announced, recorded FROM alerts ORDER BY id")
        return [
            alert
            for alert, (_, _, announced, recorded) in zip(_decoded(rows), rows, strict=True)
            if announced != alert.state and (announced or not alert.ended or recorded > time.time() - DAY)
        ]

    def mark_announced(self, alert: Alert) -> None:
        with self._database.transaction() as connection:
            connection.execute("UPDATE alerts SET announced = ? WHERE id = ?", (alert.state, alert.id))

    def _under(self, prefix: str) -> dict[str, Any]:
        rows = self._database.rows("SELECT name, value FROM monitor_state WHERE name GLOB ?", (prefix + "*",))
        return {name.removeprefix(prefix): value for name, value in rows}


def _decoded(rows: Iterable[Any]) -> list[Alert]:
    return [replace(msgspec.json.decode(row[1], type=Alert), id=row[0]) for row in rows]
