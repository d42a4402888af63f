"""Sends one request through the official SDK. Keys are redacted from everything that it returns."""

import asyncio
from collections.abc import Callable
from importlib import import_module
from typing import Any

import httpx2
import msgspec

from ragstage.errors import JudgeUnavailableError
from ragstage.judges.llm.anthropic_messages import AnthropicMessages
from ragstage.judges.llm.endpoint import NO_KEY, LlmEndpoint
from ragstage.judges.llm.faults import Fault, fault_from
from ragstage.judges.llm.openai_chat import OpenAiChat
from ragstage.judges.llm.wire import ChatApi, ChatRequest, Completion
from ragstage.redaction import is_secret_name, redact_message, redact_text, remember_headers
from ragstage.text.headers import UNSENDABLE, first_unsendable
from ragstage.text.hosts import proxy_exemptions

_APIS: dict[str, Callable[[str], ChatApi]] = {"openai": OpenAiChat, "anthropic": AnthropicMessages}
_LONGEST_MESSAGE = 300


class Server:
    def __init__(self, endpoint: LlmEndpoint, timeout: float, key_variable: str | None = None) -> None:
        self._key_variable = key_variable
        self._endpoint = endpoint
        self._timeout = timeout
        self._api = _APIS[endpoint.protocol](endpoint.model)
        self._sdk: Any = None
        # A redirect would take the user's text to a server that they did not name.
        self._options: dict[str, Any] = {"follow_redirects": False, "params": dict(endpoint.query)}
        self._connecting = asyncio.Lock()

    async def connect(self) -> None:
        """Called only on a cache miss, since an SDK takes a second to import and needs the key."""
        async with self._connecting:
            self._sdk = self._sdk or await asyncio.to_thread(self._new_sdk_client)

    async def send(self, request: ChatRequest) -> Completion | Fault | None:
        """Returns None if the server rejected a parameter, which later requests leave out."""
        body = self._api.body(request)
        result = await self._post(body)
        if isinstance(result, Completion):
            model = result.model and redact_text(result.model)
            return result._replace(text=redact_text(result.text), model=model)
        if result.kind in ("rejected", "max_tokens") and self._api.adapt(body, result.error_text):
            return None
        message = " ".join(redact_message(result.message).split())
        return result._replace(message=message[:_LONGEST_MESSAGE].rstrip(".: "), error_text="")

    async def aclose(self) -> None:
        if self._sdk is not None:
            await self._sdk.close()
            self._sdk = None

    def _new_sdk_client(self) -> Any:
        """The SDK's own retries and time-out are off, since `Client` has both."""
        key, url = self._endpoint.read_key(self._key_variable), self._endpoint.url
        try:
            package = import_module(self._endpoint.protocol)
            http = package.DefaultAsyncHttpxClient(mounts=proxy_exemptions(httpx2.URL(url).host))
            options = {"max_retries": 0, "timeout": None, "http_client": http, **self._api.sdk_options}
            sdk = getattr(package, self._api.sdk_class)(api_key=key, base_url=url, **options)
        except (ImportError, OSError, ValueError, httpx2.InvalidURL) as error:
            raise JudgeUnavailableError(
                f"No connection to the judge can be set up: {str(error).rstrip('.')}. Check "
                "--base-url, and HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE in the environment."
            ) from None
        if header := first_unsendable(sdk.default_headers):
            raise JudgeUnavailableError(
                f"The judge's header {header!r} {UNSENDABLE}. Check {self._api.header_variables}."
            )
        # The SDKs add headers from the environment, which may hold keys of their own.
        keys = {
            name: value
            for name, value in sdk.default_headers.items()
            if isinstance(value, str) and is_secret_name(name) and value.split()[-1:] != [NO_KEY]
        }
        remember_headers(keys)
        if self._endpoint.is_exposed and not self._key_variable:
            self._options["headers"] = dict.fromkeys(keys, package.Omit())
        return sdk

    async def _post(self, body: dict[str, Any]) -> Completion | Fault:
        # The SDK's typed methods cost most of the CPU time, and do not validate the reply.
        url, content = self._endpoint.url + self._api.path, msgspec.json.encode(body)
        try:
            # The SDK's own time-out starts again with each byte that arrives.
            async with asyncio.timeout(self._timeout):
                response = await self._sdk.post(
                    url, content=content, cast_to=httpx2.Response, options=self._options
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
            return self._api.read(response.content)
        except (ValueError, RecursionError):
            return Fault("lost", f"the response is not a chat completion: {response.text}")
