"""Asking a model for a reply of a given shape, with the cache, the limits and the retries around it."""

import asyncio
import math
import random
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Generic

from ragstage.errors import IncompleteError, InputError, JudgeUnavailableError, RagstageError
from ragstage.judges.caching import Turns
from ragstage.judges.llm import window
from ragstage.judges.llm.endpoint import endpoint_from
from ragstage.judges.llm.faults import Fault
from ragstage.judges.llm.limits import Limits, Ticket
from ragstage.judges.llm.prices import Price, Tokens
from ragstage.judges.llm.prompt import CHARACTERS_PER_TOKEN, Outcome, Prompt
from ragstage.judges.llm.replies import CONFIRMED_FOR, KeptReply, Replies
from ragstage.judges.llm.server import Server
from ragstage.judges.llm.shapes import Reply, fence, schema_of
from ragstage.judges.llm.wire import Completion, Request
from ragstage.judges.protocol import Cache
from ragstage.records.base import digest
from ragstage.records.judgement import Usage
from ragstage.records.settings import JudgeSettings

ATTEMPTS = 4
_MOST_RATE_LIMITS = 20
_SPARE_ROOM, _THINKING_ROOM, _MOST_ROOM = 768, 8192, 32768
_FRAMING_TOKENS = 400  # a chat template, and what a provider adds to enforce a schema
_LONGEST_WAIT = 60
_PROBE_ROOM = 16  # the model's name comes with a reply that is cut short, too


@dataclass
class _Exchange(Generic[Reply]):
    """The state of one prompt from attempt to attempt."""

    prompt: Prompt[Reply]
    room: int
    most_room: int = _MOST_ROOM
    usage: Usage = field(default_factory=Usage)
    attempts: int = 0
    rate_limits: int = 0
    note: str = ""
    unpadded_count: int = 0
    """The server's count of the prompt's tokens, once that is in doubt."""
    last: Completion | None = None

    @property
    def request(self) -> Request:
        system = self.prompt.system + self.note + (window.PADDING if self.unpadded_count else "")
        return Request(system, self.prompt.user, schema_of(self.prompt.reply_type), self.room)

    def ended(self, reply: Reply | None = None, failure: str = "", too_long: bool = False) -> Outcome[Reply]:
        raw, model = (self.last.text, self.last.model) if self.last else (None, None)
        return Outcome(self.usage, reply, failure, too_long, raw, model)

    def spend_attempt(self, cause: str) -> Outcome[Reply] | None:
        self.attempts += 1
        return self.ended(failure=f"{cause}, in {ATTEMPTS} attempts") if self.attempts >= ATTEMPTS else None


class Client:
    """With a `probe`, a short prompt, the server is asked which model it serves before the cache is used."""

    def __init__(self, settings: JudgeSettings, cache: Cache, probe: Prompt[Any] | None = None) -> None:
        self.endpoint = endpoint_from(settings)
        if settings.price and not all(0 <= part < math.inf for part in settings.price):
            raise InputError("--price takes two numbers that are 0 or more, such as 0.4,1.6.")
        if settings.budget is not None and not settings.budget >= 0:
            raise InputError("--budget takes a number of US dollars that is 0 or more.")
        self.price = Price(self.endpoint, settings.price)
        if settings.budget is not None and not self.price.known:
            raise InputError(
                f"--budget cannot be kept, since the price of '{self.endpoint.model}' is unknown. Give it as "
                "--price IN,OUT, in US dollars per million tokens."
            )
        self.limits = Limits(settings.concurrency, settings.rpm, settings.budget)
        self.reported_models: set[str] = set()
        self.offline = False
        self._replies = Replies(cache)
        self._probe = probe
        self._probing = asyncio.Lock()
        self._probe_failed_at = -math.inf
        self._timeout = settings.timeout
        self._server = Server(self.endpoint, settings.timeout, settings.key_variable)
        self._key_advice = self.endpoint.key_advice(settings.key_variable)
        self._turns = Turns()
        self._spare_room = _SPARE_ROOM
        self._responses = 0

    def key(self, prompt: Prompt[Reply]) -> str:
        """Covers all that is sent, but for what changes from one attempt to the next."""
        return digest(self.endpoint, prompt.system, prompt.user, prompt.schema_text)

    def cached(self, prompt: Prompt[Reply]) -> Outcome[Reply] | None:
        if kept := self._replies.get(self.key(prompt)):
            with suppress(ValueError):  # no longer good enough
                return Outcome(Usage(cached=1), prompt.parse(kept.text), raw=kept.text, model=kept.model)
        return None

    def may_serve(self, model: str | None) -> bool:
        """False once the server is known to serve another."""
        return model in (self._replies.current_models or [model])

    async def confirm_model(self, known: Prompt[Any] | None = None) -> Usage:
        """Asks the server which model it serves, unless a reply has just told.

        `known` is a prompt that it has answered before, which is sent if the probe fails.
        """
        async with self._probing:
            just_failed = time.monotonic() < self._probe_failed_at + CONFIRMED_FOR
            if self._probe is None or self._replies.current_models or just_failed:
                return Usage()
            exchange = _Exchange(self._probe, _PROBE_ROOM)
            # With no key, budget or server, a run that is all in the cache still goes through.
            with suppress(RagstageError):
                await self._send_probe(exchange, known or self._probe)
            if not self._replies.current_models:
                self._probe_failed_at = time.monotonic()
            return exchange.usage

    async def ask(self, prompt: Prompt[Reply]) -> Outcome[Reply]:
        """Trouble with this prompt is an outcome with no reply. A `RagstageError` ends the run."""
        key = self.key(prompt)
        async with self._turns.at(key):
            usage = Usage()
            if (outcome := self.cached(prompt)) and not self._replies.current_models:
                usage = await self.confirm_model(prompt)
                outcome = self.cached(prompt)
            if outcome:
                self.offline |= not self._replies.current_models
                self.reported_models.update(filter(None, [outcome.model]))
                return replace(outcome, usage=outcome.usage + usage)
            await self._server.connect()
            room = min(2 * prompt.expected_tokens + self._spare_room, _MOST_ROOM)
            exchange = _Exchange(prompt, room, usage=usage)
            responses = self._responses
            while outcome is None:
                result = await self._send(exchange)
                if isinstance(result, Completion):
                    outcome = self._after_completion(exchange, result)
                elif result:
                    outcome = await self._after_fault(exchange, result, alone=responses == self._responses)
            if outcome.reply is not None:
                self._replies.put(key, KeptReply(outcome.raw or "", outcome.model))
            return outcome

    async def aclose(self) -> None:
        await self._server.aclose()

    async def _send_probe(self, exchange: _Exchange[Any], fallback: Prompt[Any]) -> None:
        await self._server.connect()
        deadline = time.monotonic() + self._timeout
        while not self._replies.current_models and time.monotonic() < deadline:
            fault = await self._send(exchange)
            if isinstance(fault, Fault) and fault.kind != "rate":
                exchange.prompt, exchange.room = fallback, _SPARE_ROOM  # a thinking model may refuse less
                if exchange.spend_attempt(fault.message):
                    return
                await asyncio.sleep(_backoff(exchange, fault))

    async def _send(self, exchange: _Exchange[Reply]) -> Completion | Fault | None:
        request = exchange.request
        most = 0.0
        if self.limits.budget is not None:
            # No tokenizer makes more tokens than the text has bytes.
            size = len((request.system + request.user + exchange.prompt.schema_text).encode())
            most = self.price.of(Tokens(size + _FRAMING_TOKENS, request.room)) or 0.0
        async with self.limits.admit(most) as ticket:
            result = await self._server.send(request)
            self._responses += not (isinstance(result, Fault) and result.kind == "unreachable")
            exchange.usage += self._settle(ticket, result, exchange.prompt)
            if isinstance(result, Fault):
                self._hold_back_others(ticket, result)
            return result

    def _settle(self, ticket: Ticket, result: Completion | Fault | None, prompt: Prompt[Reply]) -> Usage:
        """Where the server gives no count, the budget is charged the most that the request can have cost."""
        if not isinstance(result, Completion):
            if result is None or result.kind != "lost":
                ticket.cost = 0
            return Usage(calls=1)
        self.limits.answered()
        self._replies.note_model(result.model)
        self.reported_models.update(filter(None, [result.model]))
        tokens = result.tokens or Tokens(prompt.estimated_tokens, len(result.text) // CHARACTERS_PER_TOKEN)
        cost = self.price.of(tokens)
        if result.tokens:
            ticket.cost = cost or 0.0
        return Usage(1, tokens.input, tokens.output, cost=cost)

    def _hold_back_others(self, ticket: Ticket, fault: Fault) -> None:
        url, model = self.endpoint.url, self.endpoint.model
        cause: RagstageError
        match fault.kind:
            case "rate":
                return self.limits.rate_limited(ticket, fault.retry_after, fault.message)
            case "passing" | "lost":
                return self.limits.faulted(fault.message)
            case "key":
                cause = JudgeUnavailableError(
                    f"{url} did not accept the key ({fault.message}). {self._key_advice}"
                )
            case "model":
                hint = (
                    " and --base-url, which mostly ends in /v1" if self.endpoint.protocol == "openai" else ""
                )
                cause = JudgeUnavailableError(
                    f"{url} does not serve '{model}' ({fault.message}). Check the model's name{hint}."
                )
            case "billing":
                cause = IncompleteError(
                    f"{url} stopped for billing ({fault.message}). Add credit or raise the account's limit. "
                    "Replies so far are kept: run the same command again to go on."
                )
            case _:
                return None
        raise self.limits.stop(cause)

    async def _after_fault(
        self, exchange: _Exchange[Reply], fault: Fault, *, alone: bool
    ) -> Outcome[Reply] | None:
        """`alone`: the server has responded to no request since this prompt was first sent."""
        match fault.kind:
            case "rate":
                exchange.rate_limits += 1
                return (
                    exchange.ended(failure=fault.message)
                    if exchange.rate_limits > _MOST_RATE_LIMITS
                    else None
                )
            case "room" if exchange.room // 2 >= exchange.prompt.expected_tokens:
                exchange.room = exchange.most_room = exchange.room // 2
                return None
            case "room" | "length":
                return exchange.ended(failure=fault.message, too_long=True)
            case "rejected":
                return exchange.ended(failure=f"the server rejected the request ({fault.message})")
        outcome = exchange.spend_attempt(fault.message)
        if outcome is None:
            await asyncio.sleep(_backoff(exchange, fault))
        elif fault.kind == "unreachable" and alone:
            error = IncompleteError if self._responses else JudgeUnavailableError
            raise self.limits.stop(
                error(
                    f"{self.endpoint.url} cannot be reached ({fault.message}). Check --base-url and that the "
                    "server runs, then run the same command again."
                )
            )
        return outcome

    def _after_completion(self, exchange: _Exchange[Reply], completion: Completion) -> Outcome[Reply] | None:
        exchange.last = completion
        counted = completion.tokens.input if completion.tokens and not self.endpoint.is_makers else 0
        if window.is_cut(counted, exchange.prompt) or window.did_not_grow(exchange.unpadded_count, counted):
            cause = f"the server read only {counted:,} tokens; for Ollama, raise OLLAMA_CONTEXT_LENGTH"
            return exchange.ended(failure=cause, too_long=True)
        if not exchange.unpadded_count and window.may_be_cut(counted, exchange.prompt):
            exchange.unpadded_count = counted
            return None
        match completion.ending:
            case "declined":
                return exchange.ended(failure="the model declined, or a content filter stopped it")
            case "overflowed":
                return exchange.ended(failure="the reply filled the model's window", too_long=True)
            case "truncated":
                return self._after_truncation(exchange, completion)
            case "broken":
                return exchange.spend_attempt("the server broke off the reply")
        try:
            return exchange.ended(exchange.prompt.parse(completion.text))
        except ValueError as error:
            # At temperature 0 the same request would get the same reply.
            problem = str(error)[:200]
            exchange.note = f"\nReply {exchange.attempts + 1} was rejected with this error: {fence(problem)}"
            return exchange.spend_attempt(f"the reply was malformed ({problem})")

    def _after_truncation(self, exchange: _Exchange[Reply], completion: Completion) -> Outcome[Reply] | None:
        cause = f"the reply was truncated at {exchange.room:,} tokens"
        if exchange.room >= exchange.most_room and exchange.most_room < _MOST_ROOM:
            return exchange.ended(failure=f"{cause}, all that the model has room for", too_long=True)
        if not completion.text.strip() or completion.text.lstrip().startswith("<think"):
            self._spare_room = _THINKING_ROOM  # this model thinks first, so other prompts need more as well
        exchange.room = min(max(3 * exchange.room, self._spare_room), exchange.most_room)
        return exchange.spend_attempt(cause)


def _backoff(exchange: _Exchange[Any], fault: Fault) -> float:
    """Seconds to wait before the next attempt."""
    if fault.retry_after is not None:
        return min(fault.retry_after, _LONGEST_WAIT)
    return 0.125 * 2.0**exchange.attempts * random.uniform(0.75, 1.25)
