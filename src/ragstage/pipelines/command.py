"""A pipeline in another process, spoken to in JSON Lines on its standard input and output."""

import asyncio
import json
import os
import shutil
import sys
import threading
from contextlib import suppress
from itertools import count
from typing import Any

from ragstage.errors import InputError
from ragstage.pipelines import wire
from ragstage.pipelines.protocol import Abilities, Pipeline, StepError
from ragstage.redaction import redact_command, redact_message, split_command

_SECONDS_TO_EXIT = 2
_LONGEST_LOG_LINE = 2**20


class _ProcessExitedError(StepError):
    pass


def _forward_log(descriptor: int) -> None:
    """Copies a program's standard error to ours, a line at a time and without secrets."""
    with open(descriptor, errors="replace", newline="") as log:
        while line := log.readline(_LONGEST_LOG_LINE):
            with suppress(OSError, ValueError):  # the program must be able to write even if nobody reads
                print(redact_message(line), end="", file=sys.stderr, flush=True)


class _Process:
    def __init__(self, process: asyncio.subprocess.Process, log: threading.Thread) -> None:
        self._log = log
        self._process = process
        self._pending: dict[int, asyncio.Future[Any]] = {}
        self._numbers = count(1)
        self._reader = asyncio.create_task(self._read())
        self.usable = True

    async def ask(self, step: str, arguments: dict[str, Any]) -> Any:
        assert self._process.stdin
        number = next(self._numbers)
        reply = self._pending[number] = asyncio.get_running_loop().create_future()
        try:
            self._process.stdin.write(wire.request(number, step, arguments) + b"\n")
            return wire.result_of(await reply)
        except asyncio.CancelledError:
            self.usable = False  # it may be stuck for good
            raise
        finally:
            del self._pending[number]
            if not self.usable and not self._pending:
                self._kill()

    async def close(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        await asyncio.wait([self._reader], timeout=_SECONDS_TO_EXIT)
        self._kill()
        self._reader.cancel()
        # A child of its own may keep the log open.
        await asyncio.to_thread(self._log.join, _SECONDS_TO_EXIT / 4)

    def _kill(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()

    async def _read(self) -> None:
        assert self._process.stdout
        try:
            async for line in self._process.stdout:
                self._deliver(line)
            self.usable = False
            cause = f"the process exited with status {await self._process.wait()}"
        except ValueError:
            self.usable = False
            cause = f"a reply is longer than {wire.LARGEST_REPLY >> 20} MiB"
        for reply in self._pending.values():
            if not reply.done():
                reply.set_exception(_ProcessExitedError(cause))

    def _deliver(self, line: bytes) -> None:
        waiting = None
        with suppress(ValueError, RecursionError, LookupError, TypeError):
            reply = json.loads(line)
            waiting = self._pending[reply["id"]] if type(reply["id"]) is int else None
        if waiting is None:  # the program's own logging
            sys.stderr.write(redact_message(line.decode(errors="replace")))
        elif not waiting.done():
            waiting.set_result(reply)


def program_and_arguments(command: str) -> list[str]:
    """The words to start a command with. Left to itself, Windows would find npx.exe but not npx.cmd."""
    words = split_command(command)
    if not words:
        raise ValueError("it names no program")
    return [shutil.which(words[0]) or words[0], *words[1:]]


class CommandPipeline(Pipeline):
    def __init__(self, command: str) -> None:
        self._command = command
        self._name = redact_command(command)
        self._started: list[_Process] = []
        self._current: dict[str, _Process] = {}
        self._starting = asyncio.Lock()
        self._one_at_a_time = asyncio.Lock()

    async def start(self) -> Abilities:
        reply = (await self._process("shared")).ask(wire.DESCRIBE, {})
        advice = "docs/pipelines.md describes the protocol."
        self.abilities = await wire.describe(f"'{self._name}'", reply, concurrent=False, advice=advice)
        return self.abilities

    async def call(self, step: str, arguments: dict[str, Any], extras: dict[str, Any]) -> Any:
        try:
            return await (await self._process("shared")).ask(step, arguments | extras)
        except _ProcessExitedError:
            if self.abilities.serial:
                raise
        # Any request in flight may have killed it. Asking again alone fails only the one that did.
        async with self._one_at_a_time:
            return await (await self._process("alone")).ask(step, arguments | extras)

    async def aclose(self) -> None:
        await asyncio.gather(*(process.close() for process in self._started))

    async def _process(self, role: str) -> _Process:
        async with self._starting:
            if role not in self._current or not self._current[role].usable:
                reading, writing = os.pipe()
                log = threading.Thread(target=_forward_log, args=(reading,), daemon=True)
                log.start()
                try:
                    process = await asyncio.create_subprocess_exec(
                        *program_and_arguments(self._command),
                        stdin=asyncio.subprocess.PIPE,
                        stdout=asyncio.subprocess.PIPE,
                        stderr=writing,
                        limit=wire.LARGEST_REPLY,
                    )
                except (OSError, ValueError) as error:
                    raise InputError(f"--command '{self._name}' cannot be started: {error}.") from None
                finally:
                    os.close(writing)
                self._current[role] = _Process(process, log)
                self._started.append(self._current[role])
            return self._current[role]
