"""What monitoring remembers besides traces and sums: counters, spending, choices and alerts."""

import sqlite3
import time
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from ragstage.monitor.records import DAY, HOUR, Alert, Intake, ReferenceChoice, Source, iso_time
from ragstage.store.database import Tables

DEFAULT_RETENTION = 30

SET_VALUE = "INSERT OR REPLACE INTO monitor_state VALUES (?, ?)"
_ADD = "INSERT INTO monitor_state VALUES (?, ?) ON CONFLICT DO UPDATE SET value = value + excluded.value"


def add_intake(connection: sqlite3.Connection, intake: Intake) -> None:
    connection.executemany(
        _ADD, [(f"intake.{name}", count) for name, count in asdict(intake).items() if count]
    )


def today() -> str:
    return iso_time(time.time())[:10]


class MonitorState(Tables):
    def intake(self) -> Intake:
        return Intake(**self._under("intake."))

    def reasons(self) -> dict[str, str]:
        """Returns why each signal last had no value."""
        return self._under("reason.")

    def spent_today(self) -> float:
        return float(self._under("spent.").get(today(), 0))

    def add_spending(self, dollars: float) -> None:
        self._database.write(_ADD, (f"spent.{today()}", dollars))

    def reference(self) -> ReferenceChoice:
        return ReferenceChoice(**self._under("reference."))

    def choose(self, name: str, value: float | str | None) -> None:
        """Remembers a setting, such as "retention.days". None leaves it as it was."""
        if value is not None:
            self._database.write(SET_VALUE, (name, value))

    def retention(self) -> float:
        """Returns the retention period in days."""
        return float(self._under("retention.").get("days", DEFAULT_RETENTION))

    def silence(self) -> float | None:
        """Returns the seconds without a trace that raise an alert, if the user chose them."""
        hours = self._under("silence.").get("hours")
        return hours and float(hours) * HOUR

    def judge_name(self, identity: str) -> str:
        """The start of the identity tells two versions of one judge apart."""
        return f"{self._under('judge.').get(identity, 'an earlier judge')} ({identity[:6]})"

    def problems(self) -> dict[str, str]:
        """Returns, by source, why its traces could not be scored at the last try."""
        return self._under("problem.")

    def last_scored(self, source: Source) -> float:
        return float(self._under("scored.").get(source, 0))

    def note_round(self, source: Source, problem: str) -> None:
        """Notes how a round of scoring ended. The problem is empty if it went well."""
        notes = {f"problem.{source}": problem} | ({} if problem else {f"scored.{source}": time.time()})
        with self._database.transaction() as connection:
            connection.executemany(SET_VALUE, notes.items())

    def alerts(self) -> list[Alert]:
        return _decoded(self._database.rows("SELECT id, alert FROM alerts ORDER BY id"))

    def save_alert(self, alert: Alert) -> Alert:
        """Saves an alert. One with id 0 is new, and is given an id."""
        with self._database.transaction() as connection:
            ((number,),) = connection.execute(
                "INSERT INTO alerts (id, alert, recorded) VALUES (?, ?, ?) "
                "ON CONFLICT DO UPDATE SET alert = excluded.alert RETURNING id",
                (alert.id or None, msgspec.json.encode(alert), time.time()),
            ).fetchall()
        return replace(alert, id=number)

    def unannounced(self) -> list[Alert]:
        """Returns the alerts whose state the webhook lacks, except old ones that it never got."""
        rows = self._database.rows("SELECT id, alert, announced, recorded FROM alerts ORDER BY id")
        return [
            alert
            for alert, (_, _, announced, recorded) in zip(_decoded(rows), rows, strict=True)
            if announced != alert.state and (announced or not alert.ended or recorded > time.time() - DAY)
        ]

    def mark_announced(self, alert: Alert) -> None:
        self._database.write("UPDATE alerts SET announced = ? WHERE id = ?", (alert.state, alert.id))

    def _under(self, prefix: str) -> dict[str, Any]:
        rows = self._database.rows("SELECT name, value FROM monitor_state WHERE name GLOB ?", (prefix + "*",))
        return {name.removeprefix(prefix): value for name, value in rows}


def _decoded(rows: Iterable[Any]) -> list[Alert]:
    return [replace(msgspec.json.decode(row[1], type=Alert), id=row[0]) for row in rows]
