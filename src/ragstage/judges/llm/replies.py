"""Cached replies, each of which counts only while its server reports the model that gave it."""

import time

import msgspec

from ragstage.judges.protocol import Cache
from ragstage.records.base import digest

CONFIRMED_FOR = 600
"""Seconds for which a server's word on its model holds. A monitor keeps one judge for days."""


class KeptReply(msgspec.Struct):
    text: str
    model: str | None


class Replies:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._reported_at: dict[str | None, float] = {}

    def note_model(self, model: str | None) -> None:
        """The server has just replied as this model."""
        self._reported_at[model] = time.monotonic()

    @property
    def current_models(self) -> list[str | None]:
        """Empty until the server has replied. A gateway may serve several under one name."""
        since = time.monotonic() - CONFIRMED_FOR
        return [model for model, at in self._reported_at.items() if at > since]

    def get(self, key: str) -> KeptReply | None:
        """The reply of a current model or, while none is known, the latest."""
        latest, models = self._read(key), self.current_models
        if latest is None or not models or latest.model in models:
            return latest
        return next(filter(None, (self._read(digest(key, model)) for model in models)), None)

    def put(self, key: str, reply: KeptReply) -> None:
        """Another model's reply is set aside, in case that model comes back."""
        if (latest := self._read(key)) and latest.model != reply.model:
            self._cache.put(digest(key, latest.model), msgspec.json.encode(latest))
        self._cache.put(key, msgspec.json.encode(reply))

    def _read(self, key: str) -> KeptReply | None:
        try:
            return msgspec.json.decode(self._cache.get(key) or b"null", type=KeptReply | None)
        except ValueError:  # restored from a damaged file
            return None
