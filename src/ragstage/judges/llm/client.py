"""Gets a validated reply from a model, with caching, rate limits, a budget and retries."""

import asyncio
import math
import random
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Generic

from ragstage.errors import IncompleteError, InputError, JudgeUnavailableError, RagstageError
from ragstage.judges.caching import KeyedLocks
from ragstage.judges.llm import answers, window
from ragstage.judges.llm.endpoint import endpoint_from
from ragstage.judges.llm.faults import Fault
from ragstage.judges.llm.limits import Limits, Permit
from ragstage.judges.llm.model_options import ModelOptions
from ragstage.judges.llm.prices import PriceList, Tokens
from ragstage.judges.llm.prompt import CHARACTERS_PER_TOKEN, Prompt, PromptResult
from ragstage.judges.llm.replies import CONFIRMED_FOR, CachedReply, ModelReplyCache
from ragstage.judges.llm.server import Server
from ragstage.judges.llm.shapes import Reply, fence, schema_of
from ragstage.judges.llm.wire import ChatRequest, Completion
from ragstage.judges.protocol import Cache
from ragstage.records.base import digest
from ragstage.records.judgement import Usage
from ragstage.records.settings import JudgeSettings

ATTEMPTS = 4
_MOST_PAUSES = 60
_SPARE_TOKENS, _THINKING_TOKENS, _MAX_TOKENS = 768, 8192, 32768
_FRAMING_TOKENS = 400  # a chat template, and what a provider adds to enforce a schema
_LONGEST_WAIT = 60
_PROBE_TOKENS = 16  # even a truncated reply names its model
_PROBE = Prompt(answers.REFUSAL, {"question": "Ready?", "answer": "Yes."}, answers.RefusalReply)
_NO_ANSWER = ("transient", "lost", "unreachable")


@dataclass
class _Attempts(Generic[Reply]):
    """The state of one prompt from attempt to attempt."""

    prompt: Prompt[Reply]
    max_tokens: int
    token_ceiling: int = _MAX_TOKENS
    usage: Usage = field(default_factory=Usage)
    attempts: int = 0
    unanswered: int = 0
    """Counted apart from bad replies, so that an outage leaves a prompt all its attempts."""
    pauses: int = 0
    outages: int | None = None
    """How many the client had seen when this prompt last found the server working."""
    note: str = ""
    unpadded_count: int = 0
    """The server's token count for the prompt, if it suggests that the prompt was cut."""
    last: Completion | None = None

    @property
    def request(self) -> ChatRequest:
        system = self.prompt.system + self.note + (window.PADDING if self.unpadded_count else "")
        return ChatRequest(system, self.prompt.user, schema_of(self.prompt.reply_type), self.max_tokens)

    def ended(
        self, reply: Reply | None = None, failure: str = "", too_long: bool = False
    ) -> PromptResult[Reply]:
        raw, model = (self.last.text, self.last.model) if self.last else (None, None)
        return PromptResult(self.usage, reply, failure, too_long, raw, model)

    def spend_attempt(self, cause: str) -> PromptResult[Reply] | None:
        self.attempts += 1
        return (
            self.ended(failure=f"{cause}, in {self.attempts} attempts") if self.attempts >= ATTEMPTS else None
        )

    def reject(self, problem: str) -> PromptResult[Reply] | None:
        # At temperature 0 the same request would get the same reply.
        self.note = f"\nReply {self.attempts + 1} was rejected with this error: {fence(problem[:200])}"
        return self.spend_attempt(f"the reply was malformed ({problem[:200]})")


class Client:
    """With `confirms_model`, a short prompt finds out the server's model before the cache is used."""

    def __init__(self, settings: JudgeSettings, cache: Cache, *, confirms_model: bool = False) -> None:
        self.endpoint = endpoint_from(settings)
        self.options = ModelOptions(settings.options)
        if settings.price and not all(0 <= part < math.inf for part in settings.price):
            raise InputError("--price takes two numbers that are 0 or more, such as 0.4,1.6.")
        if settings.budget is not None and not settings.budget >= 0:
            raise InputError("--budget takes a number of US dollars that is 0 or more.")
        self.price = PriceList(self.endpoint, settings.price)
        if settings.budget is not None and not self.price.known:
            raise InputError(
                f"--budget cannot be kept, since the price of '{self.endpoint.model}' is unknown. Give it as "
                "--price IN,OUT, in US dollars per million tokens."
            )
        self.limits = Limits(settings.concurrency, settings.rpm, settings.budget)
        self.reported_models: set[str] = set()
        self.offline = False
        self._replies = ModelReplyCache(cache)
        self._confirms_model = confirms_model
        self._probing = asyncio.Lock()
        self._probe_failed_at = -math.inf
        self._settings = settings
        self._server = Server(self.endpoint, self.options, settings.timeout, settings.key_variable)
        self._locks = KeyedLocks()
        self._spare_tokens, self._most_spare_tokens = _SPARE_TOKENS, _THINKING_TOKENS
        self._responses = self._outages = 0
        self._answered_at = -math.inf

    def key(self, prompt: Prompt[Reply]) -> str:
        """Returns the cache key, which covers the whole request except what changes between attempts."""
        options = filter(None, [self.options.values])
        return digest(self.endpoint, prompt.system, prompt.user, prompt.schema_text, *options)

    def cached(self, prompt: Prompt[Reply]) -> PromptResult[Reply] | None:
        if kept := self._replies.get(self.key(prompt)):
            with suppress(ValueError):  # it fails today's checks
                return PromptResult(Usage(cached=1), prompt.parse(kept.text), raw=kept.text, model=kept.model)
        return None

    def may_serve(self, model: str | None) -> bool:
        """Returns False once the server is known to serve a different model."""
        return model in (self._replies.current_models or [model])

    async def confirm_model(self, known: Prompt[Any] | None = None) -> Usage:
        """Asks the server which model it serves, unless a recent reply named it.

        `known` is a prompt that it has answered before, which is sent if the probe fails.
        """
        async with self._probing:
            just_failed = time.monotonic() < self._probe_failed_at + CONFIRMED_FOR
            if not self._confirms_model or self._replies.current_models or just_failed:
                return Usage()
            state = self._new_probe()
            # A fully cached run must work without a key, a budget or a server.
            with suppress(RagstageError):
                await self._send_probe(state, known or _PROBE)
            if not self._replies.current_models:
                self._probe_failed_at = time.monotonic()
            return state.usage

    async def ask(self, prompt: Prompt[Reply]) -> PromptResult[Reply]:
        """Returns the reply, or why there is none. Raises a `RagstageError` only to end the run."""
        key = self.key(prompt)
        async with self._locks.at(key):
            usage = Usage()
            if (outcome := self.cached(prompt)) and not self._replies.current_models:
                usage = await self.confirm_model(prompt)
                outcome = self.cached(prompt)
            if outcome:
                self.offline |= not self._replies.current_models
                self.reported_models.update(filter(None, [outcome.model]))
                return replace(outcome, usage=outcome.usage + usage)
            await self._server.connect()
            max_tokens = min(2 * prompt.expected_tokens + self._spare_tokens, _MAX_TOKENS)
            state = _Attempts(prompt, self.options.max_tokens or max_tokens, usage=usage)
            while outcome is None:
                result = await self._send(state)
                if isinstance(result, Completion):
                    outcome = self._after_completion(state, result)
                elif result:
                    outcome = await self._after_fault(state, result)
            if outcome.reply is not None:
                if state.token_ceiling < _MAX_TOKENS:  # other prompts would be refused the same cap
                    spare = max(state.max_tokens - 2 * prompt.expected_tokens, _SPARE_TOKENS)
                    self._spare_tokens = self._most_spare_tokens = min(spare, self._spare_tokens)
                self._replies.put(key, CachedReply(outcome.raw or "", outcome.model))
            return outcome

    async def aclose(self) -> None:
        await self._server.aclose()

    def _new_probe(self) -> _Attempts[Any]:
        # A cap that the user set may be the least that the other options allow.
        return _Attempts(_PROBE, self.options.max_tokens or _PROBE_TOKENS)

    async def _send_probe(self, state: _Attempts[Any], fallback: Prompt[Any]) -> None:
        await self._server.connect()
        deadline = time.monotonic() + self._settings.timeout
        while not self._replies.current_models and time.monotonic() < deadline:
            fault = await self._send(state)
            if isinstance(fault, Fault) and fault.kind != "rate":
                # A thinking model may refuse a small cap.
                state.prompt, state.max_tokens = fallback, max(state.max_tokens, _SPARE_TOKENS)
                if not await _back_off(state, fault):
                    return

    async def _send(self, state: _Attempts[Reply], *, in_outage: bool = False) -> Completion | Fault | None:
        request = state.request
        most = 0.0
        if self.limits.budget is not None:
            # No tokenizer makes more tokens than the text has bytes.
            size = len((request.system + request.user + state.prompt.schema_text).encode())
            most = self.price.most(size + _FRAMING_TOKENS, request.max_tokens)
        async with self.limits.admit(most) as permit:
            result = await self._server.send(request)
            self._responses += not (isinstance(result, Fault) and result.kind == "unreachable")
            state.usage += self._record_usage(permit, result, state.prompt)
            if isinstance(result, Fault):
                if result.kind in ("rate", "overloaded") or (in_outage and result.kind in _NO_ANSWER):
                    self.limits.pause(permit, result)
                self._stop_if_fatal(result)
            return result

    def _record_usage(
        self, permit: Permit, result: Completion | Fault | None, prompt: Prompt[Reply]
    ) -> Usage:
        """Charges the budget, at the highest possible cost if the server gives no token count."""
        if not isinstance(result, Completion):
            if result is None or result.kind not in ("lost", "truncated", "malformed"):
                permit.cost = 0
            return Usage(calls=1)
        self.limits.answered()
        self._answered_at = time.monotonic()
        self._replies.note_model(result.model)
        self.reported_models.update(filter(None, [result.model]))
        tokens = result.tokens or Tokens(prompt.estimated_tokens, len(result.text) // CHARACTERS_PER_TOKEN)
        cost = self.price.of(tokens)
        if result.tokens:
            permit.cost = cost or 0.0
        return Usage(1, tokens.input, tokens.output, cost=cost)

    def _stop_if_fatal(self, fault: Fault) -> None:
        url, model = self.endpoint.url, self.endpoint.model
        cause: RagstageError
        match fault.kind:
            case "option":
                cause = JudgeUnavailableError(
                    f"{url} rejects an option of '{model}' ({fault.message}). Check --judge-option."
                )
            case "key":
                advice = self.endpoint.key_advice(self._settings.key_variable)
                cause = JudgeUnavailableError(f"{url} did not accept the key ({fault.message}). {advice}")
            case "model":
                hint = " and --base-url, which usually ends in /v1" * (self.endpoint.protocol == "openai")
                cause = JudgeUnavailableError(
                    f"{url} does not serve '{model}' ({fault.message}). Check the model's name{hint}."
                )
            case "billing":
                cause = IncompleteError(
                    f"{url} stopped for billing ({fault.message}). Add credit or raise the account's limit. "
                    "Replies so far are kept: run the same command again to go on."
                )
            case _:
                return
        raise self.limits.stop(cause)

    async def _after_fault(self, state: _Attempts[Reply], fault: Fault) -> PromptResult[Reply] | None:
        """Returns None to try again."""
        match fault.kind:
            case "rate" | "overloaded":
                state.pauses += 1
                return state.ended(failure=fault.message) if state.pauses > _MOST_PAUSES else None
            case "truncated":
                return self._after_truncation(state, "")
            case "malformed":
                return state.reject(fault.message)
            case "max_tokens":
                lowered = state.max_tokens - max(fault.excess or state.max_tokens // 2, 1)
                if lowered < state.prompt.expected_tokens:
                    return state.ended(failure=fault.message, too_long=True)
                state.max_tokens = state.token_ceiling = lowered
                return None
            case "length":
                return state.ended(failure=fault.message, too_long=True)
            case "rejected":
                return state.ended(failure=f"the server rejected the request ({fault.message})")
        if await _back_off(state, fault):
            return None
        if not self._responses:
            raise self.limits.stop(
                JudgeUnavailableError(
                    f"{self.endpoint.url} cannot be reached ({fault.message}). Check --base-url and that the "
                    "server runs, then run the same command again."
                )
            )
        # The prompt is to blame only if it failed while the server worked both before and after.
        state.usage += await self._wait_for_server()
        if state.outages == self._outages:
            return state.ended(failure=f"{fault.message}, in {state.unanswered} attempts")
        state.outages = self._outages
        return None

    async def _wait_for_server(self) -> Usage:
        """Sends a short prompt until the server answers anything. `Limits` ends a long outage."""
        since, probe = time.monotonic(), self._new_probe()
        async with self._probing:
            while self._answered_at < since:
                result = await self._send(probe, in_outage=True)
                if isinstance(result, Fault):
                    if result.kind not in (*_NO_ANSWER, "rate", "overloaded"):
                        break
                    self._outages += 1
        return probe.usage

    def _after_completion(
        self, state: _Attempts[Reply], completion: Completion
    ) -> PromptResult[Reply] | None:
        state.last = completion
        counted = completion.tokens.input if completion.tokens and not self.endpoint.is_official else 0
        if window.is_cut(counted, state.prompt) or window.did_not_grow(state.unpadded_count, counted):
            cause = f"the server read only {counted:,} tokens; for Ollama, raise OLLAMA_CONTEXT_LENGTH"
            return state.ended(failure=cause, too_long=True)
        if not state.unpadded_count and window.may_be_cut(counted, state.prompt):
            state.unpadded_count = counted
            return None
        match completion.ending:
            case "declined":
                return state.ended(failure="the model declined, or a content filter stopped it")
            case "overflowed":
                return state.ended(failure="the reply filled the model's window", too_long=True)
            case "truncated":
                return self._after_truncation(state, completion.text)
            case "broken":
                return state.spend_attempt("the server broke off the reply")
        try:
            return state.ended(state.prompt.parse(completion.text))
        except ValueError as error:
            return state.reject(str(error))

    def _after_truncation(self, state: _Attempts[Reply], text: str) -> PromptResult[Reply] | None:
        cause = f"the reply was truncated at {state.max_tokens:,} tokens"
        if state.max_tokens == self.options.max_tokens:
            return state.ended(failure=f"{cause}, the cap that --judge-option sets")
        if state.max_tokens >= state.token_ceiling and state.token_ceiling < _MAX_TOKENS:
            return state.ended(failure=f"{cause}, all that the model has room for", too_long=True)
        if not text.strip() or text.lstrip().startswith("<think"):
            # This model thinks first, so other prompts need more as well.
            self._spare_tokens = self._most_spare_tokens
        state.max_tokens = min(max(3 * state.max_tokens, self._spare_tokens), state.token_ceiling)
        return state.spend_attempt(cause)


async def _back_off(state: _Attempts[Any], fault: Fault) -> bool:
    """Waits before the next attempt. Returns False if none is left."""
    state.unanswered += 1
    if state.unanswered >= ATTEMPTS:
        return False
    usual = 0.125 * 2.0**state.unanswered * random.uniform(0.75, 1.25)
    await asyncio.sleep(usual if fault.retry_after is None else min(fault.retry_after, _LONGEST_WAIT))
    return True
