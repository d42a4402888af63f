"""Checks that what an earlier release stored opens whole."""

import gzip
import json
from pathlib import Path

import msgspec
import pytest

from ragstage.store.database import Database


def opened_store(fixtures):
    Path(".ragstage").mkdir()
    Path(".ragstage/ragstage.db").write_bytes(gzip.decompress((fixtures / "ragstage.db.gz").read_bytes()))
    return Database()


def leaves(value, path=()):
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {at: leaf for key, item in items for at, leaf in leaves(item, (*path, key)).items()}
    return {path: value}


def assert_holds_all_of(record, written, *, but=(), recomputed=None):
    """A later release may add fields to the JSON that was written, and may lose none."""
    written = json.loads(written.read_bytes() if isinstance(written, Path) else written)
    expected = leaves({field: value for field, value in written.items() if field not in but})
    expected |= recomputed or {}
    found = leaves(json.loads(msgspec.json.encode(record)))
    assert {path: found.get(path, "lost") for path in expected} == pytest.approx(expected, abs=1e-3)
