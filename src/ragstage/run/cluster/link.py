"""A worker's line to the coordinator, through the scheduler's queues, and what it stands in for there."""

# mypy: allow-untyped-calls

import asyncio
import pickle
import secrets
import threading
from collections.abc import Collection
from concurrent.futures import Future
from itertools import count
from queue import SimpleQueue
from typing import Any, NamedTuple

from distributed import Queue

from ragstage.errors import IncompleteError, RagstageError
from ragstage.judges.protocol import Judge
from ragstage.records.judgement import Assessment, JudgeInfo, Sample


class Request(NamedTuple):
    number: int
    """0 where no reply is wanted."""
    what: str
    arguments: tuple[Any, ...]


class Link:
    """Requests reach the coordinator in the order in which they were made. Any thread may make them."""

    def __init__(self, client: Any, job_name: str) -> None:
        self._name = f"{job_name}-{secrets.token_hex(8)}"
        self._requests, self._replies = Queue(job_name, client), Queue(self._name, client)
        self._outbox: SimpleQueue[Request | None] = SimpleQueue()
        self._awaited: dict[int, Future[Any]] = {}
        self._numbers = count(1)
        self._lock = threading.Lock()
        self._closed = False
        for duty in (self._send, self._receive):
            threading.Thread(target=duty, daemon=True).start()

    def tell(self, what: str, *arguments: Any) -> None:
        self._outbox.put(Request(0, what, arguments))

    def ask(self, what: str, *arguments: Any) -> Future[Any]:
        reply: Future[Any] = Future()
        reply.set_running_or_notify_cancel()
        with self._lock:
            if self._closed:
                raise _cut_off()
            self._awaited[number := next(self._numbers)] = reply
        self._outbox.put(Request(number, what, arguments))
        return reply

    def close(self) -> None:
        with self._lock:
            self._closed, awaited, self._awaited = True, self._awaited, {}
        self._outbox.put(None)
        for reply in awaited.values():
            reply.set_exception(_cut_off())

    def _send(self) -> None:
        try:
            asked: list[Request | None] = []
            while None not in asked:
                asked = [self._outbox.get()]
                asked += [self._outbox.get() for _ in range(self._outbox.qsize())]
                self._requests.put(pickle.dumps((self._name, list(filter(None, asked)))))
            self._replies.put(b"")  # wakes the other thread
            self._requests.close()
        except Exception:  # the scheduler is gone
            self.close()

    def _receive(self) -> None:
        try:
            while message := self._replies.get():
                for number, value in pickle.loads(message):
                    with self._lock:
                        reply = self._awaited.pop(number, None)
                    if reply:
                        (reply.set_exception if isinstance(value, RagstageError) else reply.set_result)(value)
            self._replies.close()
        except Exception:
            self.close()


def _cut_off() -> IncompleteError:
    return IncompleteError("A worker lost its line to this process. What was done is kept.")


class LinkedCache:
    def __init__(self, link: Link) -> None:
        self._link = link

    def get(self, key: str) -> bytes | None:
        value: bytes | None = self._link.ask("get", key).result()
        return value

    def put(self, key: str, value: bytes) -> None:
        self._link.tell("put", key, value)


class LinkedJudge(Judge):
    """The coordinator's judge."""

    def __init__(self, link: Link, info: JudgeInfo, criteria: Collection[str]) -> None:
        self.info, self.criteria = info, criteria
        self._link = link

    async def assess(self, criterion: str, sample: Sample) -> Assessment:
        assessment: Assessment = await asyncio.wrap_future(self._link.ask("assess", criterion, sample))
        return assessment


class LinkedJournal:
    """`again`: whether the case was begun before, in an earlier run or on a worker that died."""

    def __init__(self, link: Link, case_id: str, again: bool) -> None:
        self._link, self._case_id, self._again = link, case_id, again

    def recall(self, call: str) -> tuple[bytes, float] | None:
        return self._link.ask("recall", self._case_id, call).result() if self._again else None

    def record(self, call: str, result: bytes, seconds: float) -> None:
        self._link.tell("record", self._case_id, call, result, seconds)
