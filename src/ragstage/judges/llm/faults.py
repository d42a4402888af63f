"""Classifies a server's errors by what to do about them."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Literal, NamedTuple

import msgspec

FaultKind = Literal[
    "key",  # these three end the run
    "model",
    "billing",
    "rate",  # all requests pause
    "transient",  # this request is tried again
    "lost",  # likewise, but it may have been billed
    "unreachable",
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
_REPLY_LIMIT = re.compile(r"max_(?:completion_)?tokens|in the completion|output tokens")


class Fault(NamedTuple):
    kind: FaultKind
    message: str
    retry_after: float | None = None
    error_text: str = ""
    """The whole error in lower case. It is searched, and never shown."""


def fault_from(status: int, headers: Mapping[str, str], text: str) -> Fault:
    message = text
    with suppress(msgspec.DecodeError, RecursionError):
        message = _message(msgspec.json.decode(text)) or text
    if 300 <= status < 400:
        message = f"it redirects to {headers.get('location', 'another address').partition('?')[0]}"
    error_text = text.lower()
    return Fault(_kind(status, error_text), f"HTTP {status}: {message}", _retry_after(headers), error_text)


def _kind(status: int, error_text: str) -> FaultKind:
    if status == 402 or (status in (400, 403, 429) and _BILLING.search(error_text)):
        return "billing"
    if status in (404, 405) or status < 400 or (status in (400, 403) and _MODEL.search(error_text)):
        return "model"
    if status == 403 and "flagged" in error_text:  # a gateway's moderation, of this one prompt
        return "rejected"
    if status in (401, 403, 407) or (status == 400 and _KEY.search(error_text)):
        return "key"
    if status == 429:
        # One request that is larger than a minute's allowance of tokens never gets through.
        return "length" if "request too large" in error_text else "rate"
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
