"""What all records have in common."""

import hashlib
from datetime import UTC, datetime
from typing import Any

import msgspec


class Record(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Immutable, and written without the fields that hold their default."""


def now() -> str:
    """The present time, as records hold it."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def digest(*parts: Any) -> str:
    """A short hash of JSON-like values that does not depend on the order of keys."""
    encoded = msgspec.json.encode(parts, order="deterministic", enc_hook=str)
    return hashlib.sha256(encoded).hexdigest()[:24]
