"""Caches replies. A reply is valid only while the server reports the model that gave it."""

import time

import msgspec

from ragstage.judges.caching import read_cached
from ragstage.judges.protocol import Cache
from ragstage.records.base import digest

CONFIRMED_FOR = 600
"""For how many seconds a reported model name is trusted. A monitor keeps one judge for days."""


class CachedReply(msgspec.Struct):
    text: str
    model: str | None


class ModelReplyCache:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._reported_at: dict[str | None, float] = {}

    def note_model(self, model: str | None) -> None:
        """Records that the server has just replied as this model."""
        self._reported_at[model] = time.monotonic()

    @property
    def current_models(self) -> list[str | None]:
        """The models that replied recently. A gateway may serve several under one name."""
        since = time.monotonic() - CONFIRMED_FOR
        return [model for model, at in self._reported_at.items() if at > since]

    def get(self, key: str) -> CachedReply | None:
        """Returns a current model's reply, or the latest reply while no model is known."""
        latest, models = read_cached(self._cache, key, CachedReply), self.current_models
        if latest is None or not models or latest.model in models:
            return latest
        others = (read_cached(self._cache, digest(key, model), CachedReply) for model in models)
        return next(filter(None, others), None)

    def put(self, key: str, reply: CachedReply) -> None:
        """Stores the reply, and keeps another model's earlier reply in case that model returns."""
        if (latest := read_cached(self._cache, key, CachedReply)) and latest.model != reply.model:
            self._cache.put(digest(key, latest.model), msgspec.json.encode(latest))
        self._cache.put(key, msgspec.json.encode(reply))
