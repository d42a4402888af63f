"""Finds kept traces for the Production page."""

from typing import Any, NamedTuple

import msgspec

from ragstage.monitor.records import HOUR, TraceSignals, TraceVerdict
from ragstage.records.trace import Entry
from ragstage.store.database import Tables

MOST_SEARCHED = 20_000
"""A list takes the newest so many traces of its range, since the store serves one query at a time."""

_SEARCHED_TEXT = (
    "lower(id || ' ' || json_extract(CAST(entry AS TEXT), '$.case.question', '$.trace.answer', "
    "'$.trace.error') || json_extract(coalesce(CAST(verdict AS TEXT), '{}'), '$.result.outcome', "
    "'$.result.stage', '$.result.detail', '$.result.reason'))"
)
_KEY_MARK = "~"


class KeptTrace(NamedTuple):
    name: str
    """Its id, and its key too where other traces have that id."""
    entry: Entry
    counted: TraceSignals
    verdict: TraceVerdict | None


class TraceBrowser(Tables):
    def find(
        self, hours: tuple[int, int], tag: str | None, text: str, order: tuple[str, bool] | None
    ) -> list[int]:
        """Returns keys, the newest first, or by a signal and whether its lowest values come first."""
        conditions, ordering = ["true"], ""
        values: dict[str, Any] = {"start": hours[0] * HOUR, "end": float(hours[1] * HOUR)}
        if tag:
            conditions.append(":tag IN (SELECT value FROM json_each(signals, '$.tags'))")
            values["tag"] = tag
        for at, word in enumerate(text.split()[:20]):
            conditions.append(f"instr({_SEARCHED_TEXT}, lower(:word{at}))")
            values[f"word{at}"] = msgspec.json.encode(word).decode()[1:-1]
        if order:
            conditions.append("json_type(signals, :signal) = 'real'")
            ordering = f"json_extract(signals, :signal) {'ASC' if order[1] else 'DESC'}, "
            values["signal"] = f"$.values.{order[0]}"
        rows = self._database.rows(
            "SELECT key FROM (SELECT key, id, time, entry, verdict, CAST(counted AS TEXT) AS signals "
            "FROM watched "
            f"WHERE time >= :start AND time < :end AND counted IS NOT NULL "
            f"ORDER BY time DESC LIMIT {MOST_SEARCHED}) "
            f"WHERE {' AND '.join(conditions)} ORDER BY {ordering}time DESC, key",
            values,  # type: ignore[arg-type]
        )
        return [key for (key,) in rows]

    def named(self, name: str) -> list[int]:
        """Returns the keys of the traces with this id, or of the one that `name_of` called so."""
        query = "SELECT key FROM watched WHERE id = ? AND counted IS NOT NULL ORDER BY time DESC"
        if keys := [key for (key,) in self._database.rows(query, (name,))]:
            return keys
        trace_id = name.rpartition(_KEY_MARK)[0]
        return [key for (key,) in self._database.rows(query, (trace_id,)) if _keyed(trace_id, key) == name]

    def name_of(self, key: int, trace_id: str) -> str:
        others = self._database.value("SELECT 1 FROM watched WHERE id = ? AND key != ?", (trace_id, key))
        return _keyed(trace_id, key) if others else trace_id

    def load(self, keys: list[int]) -> list[KeptTrace]:
        query = "SELECT id, entry, counted, verdict FROM watched WHERE key = ? AND counted IS NOT NULL"
        with self._database.explained():
            return [
                KeptTrace(
                    self.name_of(key, trace_id),
                    msgspec.json.decode(entry, type=Entry),
                    msgspec.json.decode(counted, type=TraceSignals),
                    verdict and msgspec.json.decode(verdict, type=TraceVerdict),
                )
                for key in keys
                for trace_id, entry, counted, verdict in self._database.rows(query, (key,))
            ]


def _keyed(trace_id: str, key: int) -> str:
    return f"{trace_id}{_KEY_MARK}{key % 2**32:08x}"
