"""Limits on requests: concurrency, requests a minute, pauses while the server refuses, and the budget."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from ragstage.errors import IncompleteError, RagstageError
from ragstage.judges.llm.faults import Fault
from ragstage.judges.protocol import BudgetSpentError

_RESUME = "Replies so far are kept: run the same command again to go on."
_MOST_PAUSES_IN_A_ROW = 20  # together two minutes, which outlasts a limit that is counted by the minute
_LONGEST_BACKOFF, _LONGEST_PAUSE = 8, 300
_OUTAGE_SECONDS = 120


@dataclass
class Permit:
    """A permit for one request."""

    cost: float
    """The highest possible cost, until the sender sets the actual one."""
    sent: float


class Limits:
    def __init__(self, concurrency: int, rpm: float | None = None, budget: float | None = None) -> None:
        self.budget = budget
        self.spent = 0.0
        self._slots = asyncio.Semaphore(concurrency)
        self._queue = asyncio.Lock()
        self._settled = asyncio.Event()
        self._gap = 60 / rpm if rpm else 0.0
        self._in_flight: dict[int, float] = {}
        self._next_start = 0.0
        self._paused_at = 0.0
        self._pauses_in_a_row = 0
        self._first_pause = 0.0
        self._stopped: RagstageError | None = None

    @asynccontextmanager
    async def admit(self, most: float) -> AsyncIterator[Permit]:
        """Waits until a request that costs at most `most` dollars may be sent."""
        async with self._slots:
            async with self._queue:
                await self._wait_for_budget(most)
                while not self._stopped and (wait := self._next_start - time.monotonic()) > 0:
                    await asyncio.sleep(min(wait, 1))
                if self._stopped:
                    raise self.stop(self._stopped)
                permit = Permit(most, time.monotonic())
                self._next_start = permit.sent + self._gap
                self._in_flight[id(permit)] = most
            try:
                yield permit
            finally:
                del self._in_flight[id(permit)]
                self.spent += permit.cost
                self._settled.set()

    def stop(self, cause: RagstageError) -> RagstageError:
        """Blocks all further requests, and returns the first cause for the caller to raise."""
        self._stopped = self._stopped or cause
        return type(self._stopped)(*self._stopped.args)

    def answered(self) -> None:
        self._pauses_in_a_row = 0

    def pause(self, permit: Permit, fault: Fault) -> None:
        """Pauses every request. Those that were in flight together count as one refusal."""
        now, is_outage = time.monotonic(), fault.kind != "rate"
        if not self._pauses_in_a_row:
            self._first_pause = now
        if permit.sent >= self._paused_at:
            self._paused_at = now
            self._pauses_in_a_row += 1
        wait = min(0.25 * 2 ** max(self._pauses_in_a_row - 1, 0), _LONGEST_BACKOFF)
        if fault.retry_after is not None:
            wait = fault.retry_after if self._pauses_in_a_row <= 1 else max(wait, fault.retry_after)
        has_lasted = is_outage and now - self._first_pause > _OUTAGE_SECONDS
        if has_lasted or self._pauses_in_a_row > _MOST_PAUSES_IN_A_ROW or wait > _LONGEST_PAUSE:
            cause = (
                f"The judge has kept failing for minutes ({fault.message})."
                if is_outage
                else f"The judge's rate limit does not lift ({fault.message}). Wait, or set --rpm."
            )
            raise self.stop(IncompleteError(f"{cause} {_RESUME}"))
        self._next_start = max(self._next_start, now + wait)

    async def _wait_for_budget(self, most: float) -> None:
        # Stopping only with nothing in flight means that every reply paid for is in the cache.
        while self.budget is not None and self.spent + sum(self._in_flight.values()) + most > self.budget:
            if not self._in_flight:
                raise self.stop(
                    BudgetSpentError(
                        f"The budget of ${self.budget:g} ran out: ${self.spent:.4f} is spent, and the next "
                        f"request could cost up to ${most:.4f}. Replies so far are kept: run again, with the "
                        "same --budget or a larger one, to go on."
                    )
                )
            self._settled.clear()
            await self._settled.wait()
