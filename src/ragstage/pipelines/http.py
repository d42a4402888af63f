"""A pipeline behind a URL that speaks ragstage's protocol, and the connection that any URL is called over."""

import json
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx2

from ragstage.errors import InputError
from ragstage.pipelines import wire
from ragstage.pipelines.protocol import Abilities, Pipeline, StepError
from ragstage.redaction import redact_message, redact_url, remember, remember_headers
from ragstage.text.headers import UNSENDABLE, first_unsendable
from ragstage.text.hosts import proxy_exemptions

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_LONGEST_SEARCHED = 4096


class Connection:
    """An HTTP client for one URL. Its credentials and expanded variables are redacted from output."""

    def __init__(self, url: str, headers: dict[str, str]) -> None:
        url = _expanded(url)
        shown = redact_url(url)
        try:
            self.url = httpx2.URL(url)
        except httpx2.InvalidURL as error:
            # The parser quotes the part that it stopped at, which may be a piece of the password.
            cause = "write / ? and # in its password as %2F, %3F and %23" if "@" in shown else error
            raise InputError(f"--url is not valid: {cause}.") from None
        if self.url.scheme not in ("http", "https") or not self.url.host:
            raise InputError("--url must start with http:// or https://.")
        self.name = re.sub(r"(?<=://)\*\*\*@|\?.*", "", shown)
        headers = {name: _expanded(value) for name, value in headers.items()}
        remember_headers(headers)
        if header := first_unsendable(headers):
            raise InputError(f"The endpoint's header {header!r} {UNSENDABLE}. Check it, and its variables.")
        self._client = httpx2.AsyncClient(
            headers=headers,
            timeout=None,  # the step's own time-out applies
            limits=httpx2.Limits(max_connections=None),
            mounts=proxy_exemptions(self.url.host),
        )

    @asynccontextmanager
    async def send(
        self, method: str, body: bytes | None, query: dict[str, Any] | None = None
    ) -> AsyncIterator[httpx2.Response]:
        url = self.url.copy_merge_params(query) if query else self.url
        headers = {"content-type": "application/json"} if body else {}
        try:
            async with self._client.stream(method, url, content=body, headers=headers) as response:
                if not response.is_success:
                    raise StepError(f"HTTP {response.status_code}: {_start(await whole_body(response), 300)}")
                yield response
        except httpx2.HTTPError as error:
            raise StepError(redact_message(f"{type(error).__name__}: {error}".removesuffix(": "))) from None
        except StepError as error:
            raise StepError(redact_message(str(error))) from None

    async def aclose(self) -> None:
        await self._client.aclose()


def _expanded(text: str) -> str:
    def value(found: re.Match[str]) -> str:
        if not (secret := os.environ.get(found[1], "").strip()):
            raise InputError(f"The endpoint needs the environment variable {found[1]}, which is not set.")
        remember(secret)
        return secret

    return _VARIABLE.sub(value, text)


def _start(body: bytes | str, length: int) -> str:
    """Returns the start of a reply on one line. It is redacted before the cut, which could split a key."""
    start = body[:_LONGEST_SEARCHED]
    text = start.decode(errors="replace") if isinstance(start, bytes) else start
    return " ".join(redact_message(text).split())[:length]


def check_size(response: httpx2.Response, size: int) -> None:
    if max(size, response.num_bytes_downloaded) > wire.LARGEST_REPLY:
        raise StepError(f"the reply is longer than {wire.LARGEST_REPLY >> 20} MiB")


async def whole_body(response: httpx2.Response) -> bytes:
    body = bytearray()
    async for part in response.aiter_bytes():
        body += part
        check_size(response, len(body))
    return bytes(body)


def decoded(body: bytes | str) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        raise StepError(f"the reply is not JSON: {_start(body, 80)!r}") from None


class HttpPipeline(Pipeline):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def start(self) -> Abilities:
        advice = (
            "If the service is running and has an API of its own, map it under [endpoint] in ragstage.toml: "
            "see docs/pipelines.md."
        )
        reply = self.call(wire.DESCRIBE, {}, {})
        return await wire.describe(self._connection.name, reply, concurrent=True, advice=advice)

    async def call(self, step: str, arguments: dict[str, Any], extras: dict[str, Any]) -> Any:
        async with self._connection.send("POST", wire.request(1, step, arguments | extras)) as response:
            return wire.result_of(decoded(await whole_body(response)))

    async def aclose(self) -> None:
        await self._connection.aclose()
