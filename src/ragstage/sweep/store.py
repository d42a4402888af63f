"""Sweeps in the store. Their trials are kept as runs."""

import msgspec

from ragstage.errors import NotFoundError
from ragstage.store.database import Tables
from ragstage.sweep.records import Sweep

LATEST = "sweep"
"""The name of the newest sweep, wherever a command takes a run's."""


class SweepStore(Tables):
    def save(self, sweep: Sweep, request: str) -> None:
        self._database.write(
            "INSERT INTO sweeps (id, request, record) VALUES (?, ?, ?) "
            "ON CONFLICT (id) DO UPDATE SET record = excluded.record",
            (sweep.id, request, msgspec.json.encode(sweep)),
        )

    def newest(self, limit: int) -> list[Sweep]:
        return self._read("ORDER BY number DESC LIMIT ?", limit)

    def last_for(self, request: str) -> Sweep | None:
        return next(iter(self._read("WHERE request = ? ORDER BY number DESC LIMIT 1", request)), None)

    def find(self, name: str) -> Sweep | None:
        return next(iter(self.newest(1) if name == LATEST else self._read("WHERE id = ?", name)), None)

    def require(self, name: str) -> Sweep:
        if sweep := self.find(name):
            return sweep
        raise NotFoundError(
            f"There is no sweep '{name}' in the store. 'ragstage show sweep' shows the last one."
        )

    def _read(self, condition: str, value: object) -> list[Sweep]:
        rows = self._database.rows(f"SELECT record FROM sweeps {condition}", (value,))
        with self._database.explained():
            return [msgspec.json.decode(record, type=Sweep) for (record,) in rows]
