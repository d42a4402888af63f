"""Classifies a server's errors by what to do about them."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Literal, NamedTuple

import msgspec

FaultKind = Literal[
    "key",  # these four end the run
    "option",
    "model",
    "billing",
    "rate",  # all requests pause
    "overloaded",  # likewise
    "transient",  # this request is tried again
    "lost",  # likewise, but it may have been billed
    "unreachable",
    "truncated",  # the limit on the reply is too low
    "malformed",  # the server found that the reply does not fit the schema
    "max_tokens",  # the limit on the reply is too high for the model
    "length",  # the prompt is too long
    "rejected",  # the request, or one of its parameters, is invalid
]

_BILLING = re.compile(
    r"insufficient_quota|spend(?:ing)?[_ ]limit|billing_(?:hard_limit|not_active|error)|credit[_ ]balance"
    r"|reached your [\w ]{0,60}usage limit|usage_limit_|budget_exceeded"
)
# Whole phrases, since a server may quote the prompt, and a prompt may be about API keys.
_KEY = re.compile(r"api key (?:not valid|expired)|api_key_invalid|invalid_api_key|pass a valid api key")
_MODEL = re.compile(
    r"model_not_found|deploymentnotfound|(?:invalid|unknown) model|not a valid model|not a chat model"
    r"|model \S+ (?:is |was )?(?:not found|does not exist)"
)
_LENGTH = re.compile(
    r"context[_ ](?:length|size|window|limit)|too long|too large|too many tokens|token count|max_model_len"
)
_TRUNCATED = re.compile(r"output limit was reached|higher max_tokens|max completion tokens reached")
_QUOTA = re.compile(r"limit:? (\d+), requested:? ~?(\d+)")
_REPLY_LIMIT = re.compile(r"max_(?:completion_)?tokens|in the completion|output tokens")


class Fault(NamedTuple):
    kind: FaultKind
    message: str
    retry_after: float | None = None
    error_text: str = ""
    """The whole error in lower case. It is searched, and never shown."""
    excess: int | None = None
    """By how many tokens the request is too large, if the server says so."""


def fault_from(status: int, headers: Mapping[str, str], text: str) -> Fault:
    message = text
    with suppress(msgspec.DecodeError, RecursionError):
        message = _message(msgspec.json.decode(text)) or text
    if 300 <= status < 400:
        message = f"it redirects to {headers.get('location', 'another address').partition('?')[0]}"
    error_text = text.lower()
    kind, quota = _kind(status, error_text, "retry-after" in headers), _QUOTA.search(error_text)
    excess = int(quota[2]) - int(quota[1]) if quota else None
    return Fault(kind, f"HTTP {status}: {message}", _retry_after(headers), error_text, excess)


def fault_in_body(headers: Mapping[str, str], text: str) -> Fault:
    """Classifies a 200 that is no completion. OpenRouter puts the real status in its body."""
    with suppress(msgspec.DecodeError, RecursionError):
        match msgspec.json.decode(text):
            case {"error": {"code": code}} if re.fullmatch(r"[45]\d\d", str(code)):
                return fault_from(int(code), headers, text)
    return Fault("lost", f"the response is not a chat completion: {text}")


def _kind(status: int, error_text: str, says_when: bool) -> FaultKind:
    if status == 402 and (says_when or "in_flight_budget" in error_text):
        return "rate"  # OpenRouter holds credit for the requests in flight
    if status == 400 and (_TRUNCATED.search(error_text) or "json_validate_failed" in error_text):
        return "truncated" if _TRUNCATED.search(error_text) else "malformed"
    if status == 402 or (status in (400, 403, 422, 429) and _BILLING.search(error_text)):
        return "billing"
    if status in (404, 405) or status < 400 or (status in (400, 403) and _MODEL.search(error_text)):
        return "model"
    if status == 403 and "flagged" in error_text:  # a gateway's moderation, of this one prompt
        return "rejected"
    if status in (401, 403, 407) or (status == 400 and _KEY.search(error_text)):
        return "key"
    if (status == 429 and "request too large" in error_text) or (status == 413 and "per min" in error_text):
        return "max_tokens"  # the prompt and the cap together are over a minute's quota
    if status == 429:
        return "rate"
    if status in (503, 529):
        return "overloaded"
    if status in (408, 409) or status >= 500:
        return "length" if re.search(r"exceeds? the \w* ?context", error_text) else "transient"
    if _REPLY_LIMIT.search(error_text):
        return "max_tokens"
    return "length" if status == 413 or _LENGTH.search(error_text) else "rejected"


def _message(error: Any) -> str | None:
    match error:
        case [first, *_]:  # Gemini
            return _message(first)
        case {"error": inner} | {"message": inner} | {"detail": inner}:
            return _message(inner)
    return error if isinstance(error, str) else None


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if (seconds := float(headers[name]) / unit) >= 0:
                return seconds
    with suppress(KeyError, ValueError):
        return max(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(), 0)
    return None
