"""One request to a model's server through the official SDK. No key gets past this file."""

import asyncio
from importlib import import_module
from typing import Any

import httpx2
import msgspec

from ragstage.errors import JudgeUnavailableError
from ragstage.judges.llm.anthropic_messages import AnthropicMessages
from ragstage.judges.llm.endpoint import NO_KEY, Endpoint
from ragstage.judges.llm.faults import Fault, fault_from
from ragstage.judges.llm.openai_chat import OpenAiChat
from ragstage.judges.llm.wire import Completion, Request, Wire
from ragstage.redaction import is_secret_name, redact_message, redact_text, remember_headers
from ragstage.text.headers import UNSENDABLE, first_unsendable
from ragstage.text.hosts import proxy_exemptions

_LONGEST_MESSAGE = 300


class Server:
    def __init__(self, endpoint: Endpoint, timeout: float, key_variable: str | None = None) -> None:
        self._key_variable = key_variable
        self._endpoint = endpoint
        self._timeout = timeout
        self._wire: Wire = (OpenAiChat if endpoint.protocol == "openai" else AnthropicMessages)(
            endpoint.model
        )
        self._sdk: Any = None
        self._withheld: dict[str, Any] = {}
        self._connecting = asyncio.Lock()

    async def connect(self) -> None:
        """Left until a reply is not in the cache: an SDK takes a second to import, and needs the key."""
        async with self._connecting:
            if self._sdk is None:
                key = self._endpoint.read_key(self._key_variable)
                try:
                    sdk = await asyncio.to_thread(self._new_sdk_client, key)
                except (ImportError, OSError, ValueError, httpx2.InvalidURL) as error:
                    raise JudgeUnavailableError(
                        f"No connection to the judge can be set up: {str(error).rstrip('.')}. Check "
                        "--base-url, and HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE in the environment."
                    ) from None
                if header := first_unsendable(sdk.default_headers):
                    await sdk.close()
                    raise JudgeUnavailableError(
                        f"The judge's header {header!r} {UNSENDABLE}. Check {self._wire.header_variables}."
                    )
                # The SDKs add headers from the environment, which may hold keys of their own.
                keys = {
                    name: value
                    for name, value in sdk.default_headers.items()
                    if isinstance(value, str) and is_secret_name(name) and value.split()[-1:] != [NO_KEY]
                }
                remember_headers(keys)
                if self._endpoint.is_exposed and not self._key_variable:
                    self._withheld = dict.fromkeys(keys, import_module(self._endpoint.protocol).Omit())
                self._sdk = sdk

    async def send(self, request: Request) -> Completion | Fault | None:
        """None if the server rejected a parameter, which is left out from now on."""
        body = self._wire.body(request)
        result = await self._post(body)
        if isinstance(result, Completion):
            model = result.model and redact_text(result.model)
            return result._replace(text=redact_text(result.text), model=model)
        if result.kind in ("rejected", "room") and self._wire.adapt(body, result.complaint):
            return None
        message = " ".join(redact_message(result.message).split())
        return result._replace(message=message[:_LONGEST_MESSAGE].rstrip(".: "), complaint="")

    async def aclose(self) -> None:
        if self._sdk is not None:
            await self._sdk.close()
            self._sdk = None

    def _new_sdk_client(self, key: str) -> Any:
        """Its own retries and time-out are off, since `Client` has both."""
        package, url = import_module(self._endpoint.protocol), self._endpoint.url
        http = package.DefaultAsyncHttpxClient(mounts=proxy_exemptions(httpx2.URL(url).host))
        return getattr(package, self._wire.sdk_class)(
            api_key=key, base_url=url, max_retries=0, timeout=None, http_client=http, **self._wire.sdk_options
        )

    async def _post(self, body: dict[str, Any]) -> Completion | Fault:
        # A redirect would take the user's text to a server that they did not name.
        options = {"follow_redirects": False, "params": dict(self._endpoint.query), "headers": self._withheld}
        # Its typed methods cost more CPU than all else, and pass on a reply of any shape unchecked.
        # A whole address and ready bytes spare it more.
        url, content = self._endpoint.url + self._wire.path, msgspec.json.encode(body)
        try:
            # The SDK's own time-out starts again with each byte that arrives.
            async with asyncio.timeout(self._timeout):
                response = await self._sdk.post(
                    url, content=content, cast_to=httpx2.Response, options=options
                )
        except TimeoutError:
            return Fault("lost", f"no reply within {self._timeout:g} s, the --judge-timeout")
        except import_module(self._endpoint.protocol).APIError as error:
            if (refusal := getattr(error, "response", None)) is not None:
                return fault_from(refusal.status_code, refusal.headers, refusal.text)
            cause = error.__cause__ or error
            unsent = isinstance(cause, httpx2.ConnectError)
            return Fault("unreachable" if unsent else "lost", f"{type(cause).__name__}: {cause}")
        try:
            return self._wire.read(response.content)
        except (ValueError, RecursionError):
            return Fault("lost", f"the server sent no completion, but: {response.text}")
