"""Reading the public data, and keeping the models' outputs on disk so that no pair is run twice."""

import gzip
import hashlib
import json
import random
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from rich.console import Console
from rich.progress import track

from ragstage.judges.local.models import Entailment, shared_models


def load(folder, name):
    plain = folder / f"{name}.jsonl"
    with plain.open("rb") if plain.exists() else gzip.open(f"{plain}.gz") as file:
        return [json.loads(line) for line in file]


def grouped_sample(rows, size):
    """The rows of groups drawn with a fixed seed, up to `size`. A larger sample holds every smaller one."""
    groups = sorted({str(row["group"]) for row in rows})
    random.Random(0).shuffle(groups)
    place = {group: index for index, group in enumerate(groups)}
    return sorted(rows, key=lambda row: place[str(row["group"])])[:size]


def each(function, rows, description):
    """The function of every row, a few at once so that every core has a pair to read."""
    with ThreadPoolExecutor(4) as pool:
        return list(track(pool.map(function, rows), description, len(rows), console=Console(stderr=True)))


class KeptModels:
    """Stands in for `Models`. Delete its file after a change to the models or their graphs."""

    def __init__(self, path):
        self.models = shared_models(None, False)
        self.lock = threading.Lock()
        self.database = sqlite3.connect(path or "", timeout=60, isolation_level=None, check_same_thread=False)
        self.database.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF;"
            "CREATE TABLE IF NOT EXISTS kept (key PRIMARY KEY, value)"
        )

    def read(self, pairs):
        def compute(new):
            return [np.append(*reading) for reading in self.models.read(new)]

        return [Entailment(row[:3], row[3:].reshape(-1, 768)) for row in self._kept(b"read", pairs, compute)]

    def rank(self, pairs):
        return [float(row[0]) for row in self._kept(b"rank", pairs, self.models.rank)]

    def _kept(self, kind, pairs, compute):
        keys = [kind + hashlib.md5(repr(pair).encode()).digest() for pair in pairs]
        with self.lock:
            found = {
                key: value
                for key in keys
                for (value,) in self.database.execute("SELECT value FROM kept WHERE key = ?", (key,))
            }
        new = {key: pair for key, pair in zip(keys, pairs, strict=True) if key not in found}
        for key, value in zip(new, compute(list(new.values())), strict=True):
            found[key] = np.asarray(value, np.float32).tobytes()
            with self.lock:
                self.database.execute("INSERT OR REPLACE INTO kept VALUES (?, ?)", (key, found[key]))
        return [np.frombuffer(found[key], np.float32) for key in keys]
