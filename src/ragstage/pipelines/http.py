"""A pipeline behind a URL that speaks ragstage's protocol, and the connection that any URL is called over."""

import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx2
import msgspec

from ragstage.errors import InputError
from ragstage.pipelines import wire
from ragstage.pipelines.protocol import Abilities, StepError
from ragstage.text.headers import UNSENDABLE, first_unsendable

_VARIABLE = re.compile(r"\$\{(\w+)\}")


class Connection:
    """Values from the environment are secrets: they are taken out of every error."""

    def __init__(self, url: str, headers: dict[str, str]) -> None:
        self._secrets: list[str] = []
        try:
            self.url = httpx2.URL(self._expanded(url))
        except httpx2.InvalidURL as error:
            raise InputError(self._scrubbed(f"--url is not valid: {error}.")) from None
        if self.url.scheme not in ("http", "https") or not self.url.host:
            raise InputError("--url must start with http:// or https://.")
        self.name = str(self.url.copy_with(userinfo=b"", query=None))
        headers = {name: self._expanded(value) for name, value in headers.items()}
        if header := first_unsendable(headers):
            raise InputError(f"The endpoint's header {header!r} {UNSENDABLE}. Check it, and its variables.")
        self._client = httpx2.AsyncClient(
            headers=headers,
            timeout=None,  # the step's own time-out applies
            limits=httpx2.Limits(max_connections=None),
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
                    text = self._scrubbed((await whole_body(response)).decode(errors="replace"))
                    raise StepError(f"HTTP {response.status_code}: {' '.join(text.split())[:300]}")
                yield response
        except httpx2.HTTPError as error:
            raise StepError(self._scrubbed(f"{type(error).__name__}: {error}".removesuffix(": "))) from None
        except StepError as error:
            raise StepError(self._scrubbed(str(error))) from None

    async def aclose(self) -> None:
        await self._client.aclose()

    def _expanded(self, text: str) -> str:
        def value(found: re.Match[str]) -> str:
            if not (secret := os.environ.get(found[1], "").strip()):
                raise InputError(f"The endpoint needs the environment variable {found[1]}, which is not set.")
            self._secrets.append(secret)
            return secret

        return _VARIABLE.sub(value, text)

    def _scrubbed(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text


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
        return wire.parsed(body)
    except (ValueError, RecursionError):
        raise StepError(f"the reply is not JSON: {body[:80]!r}") from None


class HttpPipeline:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def start(self) -> Abilities:
        try:
            description = await self.call(wire.DESCRIBE, {}, {})
            return wire.described(self._connection.name, description, concurrent_unless_told=True)
        except StepError as error:
            raise InputError(
                f"{self._connection.name} did not answer the '{wire.DESCRIBE}' request: {error}. If "
                "the service "
                "is running and has an API of its own, map it under [endpoint] in ragstage.toml: see "
                "docs/pipelines.md."
            ) from None

    async def call(self, step: str, arguments: dict[str, Any], extras: dict[str, Any]) -> Any:
        async with self._connection.send("POST", wire.request(1, step, arguments | extras)) as response:
            reply = decoded(await whole_body(response))
            if not isinstance(reply, dict):
                raise StepError("the reply is not a JSON object")
            return wire.Reply(None, reply.get("result", msgspec.UNSET), reply.get("error")).unwrapped()

    async def aclose(self) -> None:
        await self._connection.aclose()
