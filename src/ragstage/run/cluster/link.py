"""A worker's calls to the coordinator, sent through Dask queues, and the stand-ins that make them.

Dask sends tasks from a client to its workers, but gives a worker no way to call the client.
"""

# mypy: allow-untyped-calls

import asyncio
import pickle
import secrets
import threading
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import count
from typing import Any

from distributed import Queue

from ragstage.errors import IncompleteError, RagstageError
from ragstage.judges.protocol import Judge
from ragstage.records.judgement import Assessment, JudgeInfo, Sample

ENDED = "The job ended on a worker before it was done. Finished cases are saved."
_SECONDS_TO_SEND = 5


class Link:
    """Calls reach the coordinator in the order in which they were made. Any thread may make them."""

    def __init__(self, client: Any, job_name: str) -> None:
        self._calls, self._replies = Queue(job_name, client), Queue(secrets.token_hex(16), client)
        self._sender = ThreadPoolExecutor(1)
        self._awaited: dict[int, Future[Any]] = {}
        self._numbers = count(1)
        self._lock, self._closed = threading.Lock(), False
        threading.Thread(target=self._receive, daemon=True).start()

    def tell(self, method: str, *arguments: Any, number: int = 0) -> None:
        """Makes a call without waiting. The coordinator replies only to a call that has a `number`."""
        with suppress(RuntimeError):  # the link is closed
            self._sender.submit(
                self._calls.put, pickle.dumps((self._replies.name, number, method, arguments))
            )

    def ask(self, method: str, *arguments: Any) -> Future[Any]:
        reply: Future[Any] = Future()
        reply.set_running_or_notify_cancel()
        with self._lock:
            if self._closed:
                raise IncompleteError(ENDED)
            self._awaited[number := next(self._numbers)] = reply
        self.tell(method, *arguments, number=number)
        return reply

    def close(self) -> None:
        with self._lock:
            self._closed, awaited, self._awaited = True, self._awaited, {}
        for reply in awaited.values():
            reply.set_exception(IncompleteError(ENDED))
        with suppress(RuntimeError):  # closed before
            # This ends `_receive`. It is sent last, so waiting for it waits for all calls.
            wait([self._sender.submit(self._replies.put, b"")], _SECONDS_TO_SEND)
        self._sender.shutdown(wait=False)

    def _receive(self) -> None:
        with suppress(Exception):  # the scheduler is gone
            while message := self._replies.get():
                number, value = pickle.loads(message)
                with self._lock:
                    reply = self._awaited.pop(number, None)
                if reply:
                    (reply.set_exception if isinstance(value, RagstageError) else reply.set_result)(value)
            self._calls.close()
            self._replies.close()
        self.close()


class LinkedCache:
    def __init__(self, link: Link) -> None:
        self._link = link

    def get(self, key: str) -> bytes | None:
        value: bytes | None = self._link.ask("cache_get", key).result()
        return value

    def put(self, key: str, value: bytes) -> None:
        self._link.tell("cache_put", key, value)


class LinkedJudge(Judge):
    """Stands in for a judge that runs in the coordinator."""

    def __init__(self, link: Link, info: JudgeInfo, criteria: Collection[str]) -> None:
        self.info, self.criteria = info, criteria
        self._link = link

    async def assess(self, criterion: str, sample: Sample) -> Assessment:
        assessment: Assessment = await asyncio.wrap_future(self._link.ask("assess", criterion, sample))
        return assessment


class LinkedJournal:
    """A case's journal. Only a case that was `begun_before`, in any run or on any worker, has entries."""

    def __init__(self, link: Link, case_id: str, begun_before: bool) -> None:
        self._link, self._case_id, self._begun_before = link, case_id, begun_before

    def recall(self, call: str) -> tuple[bytes, float] | None:
        return self._link.ask("recall", self._case_id, call).result() if self._begun_before else None

    def record(self, call: str, result: bytes, seconds: float) -> None:
        self._link.tell("record", self._case_id, call, result, seconds)
