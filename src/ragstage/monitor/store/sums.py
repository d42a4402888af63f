"""Each signal's sums by hour and tag. They hold no text but the tags, and outlive the traces."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from ragstage.monitor.records import TraceSignals
from ragstage.monitor.signals import JUDGED, SIGNALS
from ragstage.store.database import Tables

ALL = ""
"""The tag under which every trace counts."""
EVERY_TRACE = "error_rate"
"""A signal that every trace has a value for, so that its count is the count of traces."""
MOST_TAGS = 200
"""Later ones are not summed: a tag for each user or session would make the sums as large as the log."""

LAST_HOUR = 2**62

_LONGEST_TAG = 100


class Totals(NamedTuple):
    scored: int = 0
    skipped: int = 0
    failed: int = 0
    total: float = 0.0
    squares: float = 0.0


ByJudge = dict[str, dict[str, Totals]]
"""Totals by a judge's identity, and then by signal. The signals that need no judge are under an empty one."""


class HourOfJudging(NamedTuple):
    hour: int
    tried: int
    failed: int


class JudgeHours(NamedTuple):
    identity: str
    first: int
    last: int


def add_to_sums(connection: sqlite3.Connection, changes: Iterable[tuple[TraceSignals, int]]) -> None:
    """Updates the sums. Each trace comes with 1 to add it, or -1 to remove it."""
    sums: dict[tuple[str, str, str, int], list[float]] = defaultdict(lambda: [0, 0, 0, 0, 0])
    admitted = {ALL: True}
    for counted, sign in changes:
        for tag in {ALL, *counted.tags}:
            if tag not in admitted:
                admitted[tag] = _admit(connection, tag)
            for signal, value in counted.values.items() if admitted[tag] else ():
                row = sums[tag, signal, counted.judge if signal in JUDGED else "", counted.hour]
                if isinstance(value, str):
                    row[1 if value == "skipped" else 2] += sign
                else:
                    row[0] += sign
                    row[3] += sign * value
                    row[4] += sign * value * value
    connection.executemany(
        "INSERT INTO hours VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET "
        + ", ".join(f"{name} = {name} + excluded.{name}" for name in Totals._fields),
        [(*key, *row) for key, row in sums.items()],
    )


def _admit(connection: sqlite3.Connection, tag: str) -> bool:
    if len(tag) <= _LONGEST_TAG:
        connection.execute(
            "INSERT OR IGNORE INTO watched_tags SELECT ? WHERE (SELECT count(*) FROM watched_tags) < ?",
            (tag, MOST_TAGS),
        )
    return bool(connection.execute("SELECT 1 FROM watched_tags WHERE tag = ?", (tag,)).fetchone())


class HourlySums(Tables):
    def newest_hour(self, not_after: int = LAST_HOUR) -> int | None:
        newest: int | None = self._database.value(
            "SELECT max(hour) FROM hours WHERE tag = ? AND signal = ? AND judge = '' AND hour <= ? "
            "AND scored > 0",
            (ALL, EVERY_TRACE, not_after),
        )
        return newest

    def start_of_last(self, tag: str, periods: int, step: int, end: int) -> int:
        """Returns the first hour of the last `periods` of `step` hours that have traces before `end`."""
        rows = self._database.rows(
            "SELECT DISTINCT hour / ?1 * ?1 FROM hours WHERE tag = ?2 AND signal = ?3 AND judge = '' "
            "AND scored > 0 AND hour < ?5 ORDER BY hour DESC LIMIT ?4",
            (step, tag, EVERY_TRACE, min(periods, 2**31), end),
        )
        return int(rows[-1][0]) if rows else 0

    def tags(self, hours: tuple[int, int] = (0, LAST_HOUR)) -> dict[str, int]:
        """Returns the number of traces for each tag, the largest first."""
        return dict(
            self._database.rows(
                "SELECT tag, sum(scored) FROM hours WHERE tag IN watched_tags AND signal = ? AND judge = '' "
                "AND hour >= ? AND hour < ? GROUP BY tag HAVING sum(scored) > 0 ORDER BY 2 DESC, tag",
                (EVERY_TRACE, *hours),
            )
        )

    def traffic(self, last: int, hours: int) -> dict[int, int]:
        """Returns the number of traces in each hour that has some, for `hours` up to the `last`."""
        return dict(
            self._database.rows(
                "SELECT hour, scored FROM hours WHERE tag = ? AND signal = ? AND hour > ? AND hour <= ? "
                "AND scored > 0 ORDER BY hour",
                (ALL, EVERY_TRACE, last - hours, last),
            )
        )

    def judges(self, hours: tuple[int, int], tag: str = ALL) -> list[JudgeHours]:
        """Returns the judges of these hours. The last is the one in use."""
        rows = self._database.rows(
            f"SELECT judge, min(hour), max(hour) FROM hours WHERE tag = ? AND signal IN {JUDGED} "
            "AND hour >= ? AND hour < ? AND scored + skipped + failed > 0 GROUP BY judge ORDER BY 3, 2, "
            "(SELECT rowid FROM monitor_state WHERE name = 'judge.' || judge)",
            (tag, *hours),
        )
        return [JudgeHours(*row) for row in rows]

    def attempts(self, judge: str, hours: tuple[int, int]) -> dict[str, list[HourOfJudging]]:
        """Returns each judged signal's hours, the latest first."""
        found = defaultdict(list)
        for signal, *counts in self._database.rows(
            f"SELECT signal, hour, scored + failed, failed FROM hours WHERE tag = ? AND signal IN {JUDGED} "
            "AND hour >= ? AND hour < ? AND judge = ? AND scored + failed > 0 ORDER BY hour DESC",
            (ALL, *hours, judge),
        ):
            found[signal].append(HourOfJudging(*counts))
        return found

    def series(self, tag: str, signal: str, since: int) -> dict[str, list[tuple[int, int, float, float]]]:
        """Returns each judge's hours that have values, with their count, sum and sum of squares."""
        found = defaultdict(list)
        for row in self._database.rows(
            "SELECT judge, hour, scored, total, squares FROM hours "
            "WHERE tag = ? AND signal = ? AND hour >= ? AND scored > 0 ORDER BY hour",
            (tag, signal, since),
        ):
            found[row[0]].append(row[1:])
        return found

    def totals(self, tag: str, hours: tuple[int, int], step: int | None = None) -> dict[int, ByJudge]:
        """Returns the totals for each period of `step` hours, keyed by its first hour."""
        found: dict[int, ByJudge] = defaultdict(lambda: defaultdict(dict))
        for start, judge, signal, *sums in self._database.rows(
            "SELECT coalesce(hour / ?1 * ?1, ?2), judge, signal, sum(scored), sum(skipped), sum(failed), "
            f"sum(total), sum(squares) FROM hours WHERE tag = ?4 AND signal IN {tuple(SIGNALS)} "
            "AND hour >= ?2 AND hour < ?3 GROUP BY 1, 2, 3 ORDER BY 1",
            (step, *hours, tag),
        ):
            if any(sums[:3]):
                found[start][judge][signal] = Totals(*sums)
        return found
