"""The result of the checklist."""

from typing import Literal

from ragstage.records.base import Record


class SetupCheck(Record, frozen=True):
    name: str
    status: Literal["ok", "miss", "n/a"]
    finding: str
    command: str | None = None


class Checklist(Record, frozen=True):
    run: str
    trusted: bool
    checks: list[SetupCheck]
