"""Sends one request through the official SDK. Keys are redacted from everything that it returns."""

import asyncio
from collections.abc import Callable
from types import ModuleType
from typing import Any

import httpx2
import msgspec

from ragstage.errors import JudgeUnavailableError
from ragstage.judges.llm.anthropic_messages import AnthropicMessages
from ragstage.judges.llm.endpoint import NO_KEY, LlmEndpoint
from ragstage.judges.llm.faults import Fault, fault_from, fault_in_body
from ragstage.judges.llm.model_options import ModelOptions
from ragstage.judges.llm.openai_chat import OpenAiChat
from ragstage.judges.llm.wire import ChatApi, ChatRequest, Completion
from ragstage.redaction import is_secret_name, redact_message, redact_text, remember_headers
from ragstage.text.headers import UNSENDABLE, first_unsendable
from ragstage.text.hosts import proxy_exemptions

_APIS: dict[str, Callable[[str], ChatApi]] = {"openai": OpenAiChat, "anthropic": AnthropicMessages}
_LONGEST_MESSAGE = 300


def _sdk_package(name: str) -> ModuleType:
    """Imports only the SDK that is used, since each takes a second."""
    if name == "openai":
        import openai

        return openai
    import anthropic

    return anthropic


class Server:
    def __init__(
        self, endpoint: LlmEndpoint, model_options: ModelOptions, timeout: float, key_variable: str | None
    ) -> None:
        self._model_options = model_options
        self._has_answered = False
        self._key_variable = key_variable
        self._endpoint = endpoint
        self._timeout = timeout
        self._api = _APIS[endpoint.provider.package](endpoint.model)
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
        result = await self._post(self._model_options.added_to(body))
        if isinstance(result, Completion):
            self._has_answered = True
            model = result.model and redact_text(result.model)
            return result._replace(text=redact_text(result.text), model=model)
        if result.kind in ("rejected", "max_tokens"):
            if self._api.adapt(body, result.error_text):
                return None
            if not self._has_answered and self._model_options.named_in(result.error_text):
                result = result._replace(kind="option")
        message = " ".join(redact_message(result.message).split())
        return result._replace(message=message[:_LONGEST_MESSAGE].rstrip(".: "), error_text="")

    async def aclose(self) -> None:
        if self._sdk is not None:
            await self._sdk.close()
            self._sdk = None

    def _new_sdk_client(self) -> Any:
        """The SDK's own retries and time-out are off, since `Client` has both."""
        endpoint, provider = self._endpoint, self._endpoint.provider
        key = endpoint.read_key(self._key_variable)
        url = None if provider.login and endpoint.is_official else endpoint.url
        try:
            package = _sdk_package(provider.package)
            http = package.DefaultAsyncHttpxClient(mounts=proxy_exemptions(httpx2.URL(url or "").host))
            options = {"max_retries": 0, "timeout": None, "http_client": http, **self._api.sdk_options}
            sdk = getattr(package, provider.sdk_class)(
                base_url=url, **{provider.key_argument: key}, **options
            )
        except (ImportError, OSError, ValueError, httpx2.InvalidURL) as error:
            usual = "Check --base-url, and HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE in the environment."
            advice = provider.login or usual
            raise JudgeUnavailableError(
                f"No connection to the judge can be set up: {str(error).rstrip('.')}. {advice}"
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
        provider = self._endpoint.provider
        request: dict[str, Any] = (
            {"path": self._api.path, "body": body}  # a cloud's SDK rewrites both
            if provider.login
            else {"path": self._endpoint.url + self._api.path, "content": msgspec.json.encode(body)}
        )
        try:
            # The SDK's own time-out starts again with each byte that arrives.
            async with asyncio.timeout(self._timeout):
                response = await self._sdk.post(**request, cast_to=httpx2.Response, options=self._options)
        except TimeoutError:
            return Fault("lost", f"no reply within {self._timeout:g} s, the --judge-timeout")
        except _sdk_package(provider.package).APIError as error:
            if (refusal := getattr(error, "response", None)) is not None:
                return fault_from(refusal.status_code, refusal.headers, refusal.text)
            cause = error.__cause__ or error
            unsent = isinstance(cause, httpx2.ConnectError)
            return Fault("unreachable" if unsent else "lost", f"{type(cause).__name__}: {cause}")
        except Exception as error:  # each cloud's library has its own errors for missing credentials
            if not provider.login:
                raise
            return Fault("key", f"{type(error).__name__}: {error}")
        try:
            return self._api.read(response.content)
        except (ValueError, RecursionError):
            return fault_in_body(response.headers, response.text)
