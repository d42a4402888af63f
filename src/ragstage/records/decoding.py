"""Reading a run's JSON, whichever release wrote it."""

from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import fields

from ragstage.records.base import Record
from ragstage.records.redacted import redact_run
from ragstage.records.run import Run
from ragstage.records.settings import JudgeSettings, RunSettings

_decode = msgspec.json.Decoder(Run).decode


def decode_run(encoded: bytes | str) -> Run:
    """Without the secrets that the first release stored in commands, addresses and errors."""
    return redact_run(_as_stored(encoded))


def _as_stored(encoded: bytes | str) -> Run:
    """The first release stored settings of any type unchecked, such as `numpy.int64(3)` as "3"."""
    try:
        return _decode(encoded)
    except msgspec.ValidationError:
        run = msgspec.json.decode(encoded, type=dict[str, Any])
    if run.get("note") is not None:
        run["note"] = str(run["note"])
    return msgspec.convert(run | {"settings": _readable(run.get("settings", {}), RunSettings)}, Run)


def _readable(stored: Any, kind: type[Record]) -> Any:
    """Each setting as its own type. One that cannot be read, such as an endless timeout, gets its default."""
    if not isinstance(stored, dict):
        return stored
    values = {}
    for field in (field for field in fields(kind) if field.name in stored):
        value = stored[field.name]
        if field.type is JudgeSettings:
            value = _readable(value, JudgeSettings)
        elif field.name == "price" and isinstance(value, str):  # a NumPy array, as it prints
            value = [part.rstrip(".") for part in value.strip("[]").split()]
        with suppress(msgspec.ValidationError):
            value = int(value) if isinstance(value, bool) else value
            values[field.name] = msgspec.to_builtins(msgspec.convert(value, field.type, strict=False))
    return values
