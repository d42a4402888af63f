"""The monitor's loop: it scores waiting traces, tests for drift, sends alerts and deletes old traces."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import Self

from ragstage.errors import IncompleteError, InputError, RagstageError
from ragstage.monitor.alerts import update_alerts
from ragstage.monitor.outages import update_outages
from ragstage.monitor.records import HOUR, Alert, Notify, Source
from ragstage.monitor.scoring import TraceScorer
from ragstage.monitor.settings import MonitorSettings
from ragstage.monitor.store.state import MonitorState
from ragstage.monitor.store.sums import HourlySums
from ragstage.monitor.store.traces import WatchedTraces
from ragstage.monitor.webhook import Webhook
from ragstage.run.cluster import require_dask
from ragstage.store.database import Database, StoreError

_SECONDS_IDLE = 0.25
_LONGEST_PAUSE = 60
_SECONDS_BETWEEN_EXPIRIES = 600
_SECONDS_BETWEEN_ANNOUNCEMENTS = 30
_TESTING_SHARE = 0.05
"""Of the time, at most, goes to testing for drift."""
_SECONDS_TO_BACKFILL = 900
_NOT_TAKEN = "The webhook did not take an alert ({}). It will be sent again."


def expire(database: Database) -> None:
    state = MonitorState(database)
    examples = [key for alert in state.alerts() for key in alert.example_keys]
    WatchedTraces(database).expire(state.retention(), examples)


def remember(settings: MonitorSettings, database: Database) -> None:
    """Keeps the choices that must hold for a command that is started without them."""
    state = MonitorState(database)
    state.choose("retention.days", settings.retention)
    state.choose("silence.hours", settings.silence)


def _is_caught_up(database: Database) -> bool:
    """Tells whether no trace waits. Scores may be untested even so, if their command was stopped."""
    return not WatchedTraces(database).backlog("files", "receiver")


def settle_without_scoring(settings: MonitorSettings, database: Database, notify: Notify) -> None:
    """Does what is due though no trace came: it tests, sends alerts and deletes old traces."""

    async def announce(webhook: Webhook) -> None:
        try:
            if cause := await webhook.announce():
                notify(_NOT_TAKEN.format(cause))
        finally:
            await webhook.aclose()

    remember(settings, database)
    if _is_caught_up(database):
        update_alerts(database)
    update_outages(database)
    if settings.webhook:
        asyncio.run(announce(Webhook(settings.webhook, database)))
    expire(database)


class MonitorLoop:
    def __init__(self, settings: MonitorSettings, database: Database, source: Source, notify: Notify) -> None:
        if settings.sample > 1:
            raise InputError(f"--sample is a share up to 1, such as 0.05, not {settings.sample:g}.")
        if settings.scheduler:
            require_dask()
        remember(settings, database)
        self.scorer = TraceScorer(settings, database, source, notify)
        self.problem: str | None = None
        """Why nothing is being scored."""
        self._webhook_failure: str | None = None
        self._settings, self._database, self._source, self._notify = settings, database, source, notify
        self._traces = WatchedTraces(database)
        self._webhook = Webhook(settings.webhook, database) if settings.webhook else None
        self._untested = source == "files" or _is_caught_up(database)
        self._tested = time.monotonic()
        self._next_test = self._next_expiry = self._next_announcement = -math.inf

    async def __aenter__(self) -> Self:
        self.scorer.requeue_unjudged(all_of_them=self._settings.catch_up)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.scorer.aclose()
        if self._webhook:
            await self._webhook.aclose()

    async def settle(self) -> list[Alert]:
        changed = await self._test()
        await self._announce(changed.append)
        await self._expire()
        return changed

    async def forever(self, on_alert: Callable[[Alert], None], *, retry_all: bool = False) -> None:
        """Scores until it is cancelled, and waits out outages. With `retry_all`, any error is retried."""
        pause = 1.0
        while True:
            try:
                busy = await self._step(on_alert)
                self.problem, pause = None, 1.0
                await asyncio.sleep(0 if busy else _SECONDS_IDLE)
            except RagstageError as error:
                # Once it has worked, a server that cannot be reached is in an outage, and not misspelt.
                if not (retry_all or self.scorer.statuses or isinstance(error, IncompleteError | StoreError)):
                    raise
                if str(error) != self.problem:
                    self._notify(f"Scoring waits, and will be tried again: {error}")
                self.problem, pause = str(error), min(2 * pause, _LONGEST_PAUSE)
                await asyncio.sleep(pause)

    async def _step(self, on_alert: Callable[[Alert], None]) -> bool:
        if time.monotonic() >= self._next_expiry:
            await self._expire()
        if time.monotonic() >= self._next_announcement:
            await self._announce(on_alert)
        busy = bool(await self.scorer.score_round(time.time()))
        self._untested |= busy
        if self._untested and time.monotonic() >= self._next_test and not self._is_backfilling():
            for alert in await self._test():
                on_alert(alert)
                self._next_announcement = -math.inf
        return busy

    def _is_backfilling(self) -> bool:
        """Tells whether older traces are being scored. A test would then pick the wrong reference days."""
        oldest, newest = self._traces.oldest_waiting(self._source), HourlySums(self._database).newest_hour()
        behind = oldest is not None and newest is not None and oldest.time < (newest - 24) * HOUR
        return behind and time.monotonic() < self._tested + _SECONDS_TO_BACKFILL

    async def _test(self) -> list[Alert]:
        began = time.monotonic()
        changed = await asyncio.to_thread(update_alerts, self._database)
        self._untested, self._tested = False, time.monotonic()
        self._next_test = began + (self._tested - began) / _TESTING_SHARE
        return changed

    async def _announce(self, on_alert: Callable[[Alert], None]) -> None:
        """Looks for an outage, which needs no new trace to begin, and tells the webhook what it lacks."""
        self._next_announcement = time.monotonic() + _SECONDS_BETWEEN_ANNOUNCEMENTS
        for alert in await asyncio.to_thread(update_outages, self._database):
            on_alert(alert)
        cause = await self._webhook.announce() if self._webhook else None
        if cause and cause != self._webhook_failure:
            self._notify(_NOT_TAKEN.format(cause))
        self._webhook_failure = cause

    async def _expire(self) -> None:
        self._next_expiry = time.monotonic() + _SECONDS_BETWEEN_EXPIRIES
        await asyncio.to_thread(expire, self._database)
