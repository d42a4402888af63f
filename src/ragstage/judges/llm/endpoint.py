"""Which model is asked, where, and with what key."""

import os
import re
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from ragstage.errors import InputError, JudgeUnavailableError
from ragstage.records.settings import JudgeSettings
from ragstage.redaction import remember
from ragstage.text.hosts import is_loopback

_SECRET_PARAMETER = re.compile(r"key|token|secret|password|sig|code", re.IGNORECASE)
NO_KEY = "none"
"""Sent in place of a key, since the SDKs insist on one."""


class Provider(NamedTuple):
    package: str
    sdk_class: str
    url: str
    """For a cloud, only its name: the SDK finds the address from the region."""
    url_variable: str
    key_variable: str
    price_list: str
    key_argument: str = "api_key"
    login: str = ""
    """For a cloud, how to set it up. Without a key, its SDK looks for the cloud's usual credentials."""


PROVIDERS = {
    "openai": Provider(
        "openai", "AsyncOpenAI", "https://api.openai.com/v1", "OPENAI_BASE_URL", "OPENAI_API_KEY", "openai"
    ),
    "anthropic": Provider(
        "anthropic",
        "AsyncAnthropic",
        "https://api.anthropic.com",
        "ANTHROPIC_BASE_URL",
        "ANTHROPIC_API_KEY",
        "anthropic",
    ),
    "bedrock": Provider(
        "anthropic",
        "AsyncAnthropicBedrock",
        "Amazon Bedrock",
        "ANTHROPIC_BEDROCK_BASE_URL",
        "AWS_BEARER_TOKEN_BEDROCK",
        "aws",
        login="Set AWS_REGION. Then set AWS_BEARER_TOKEN_BEDROCK, or sign in to AWS and run: "
        "pip install 'anthropic[bedrock]'",
    ),
    "vertex": Provider(
        "anthropic",
        "AsyncAnthropicVertex",
        "Vertex AI",
        "ANTHROPIC_VERTEX_BASE_URL",
        "CLOUDSDK_AUTH_ACCESS_TOKEN",
        "google",
        "access_token",
        "Set CLOUD_ML_REGION and ANTHROPIC_VERTEX_PROJECT_ID. Then set CLOUDSDK_AUTH_ACCESS_TOKEN, or sign "
        "in to Google Cloud and run: pip install 'anthropic[vertex]'",
    ),
}


@dataclass(frozen=True)
class LlmEndpoint:
    protocol: str
    model: str
    url: str
    query: tuple[tuple[str, str], ...] = ()

    @property
    def provider(self) -> Provider:
        return PROVIDERS[self.protocol]

    @property
    def is_official(self) -> bool:
        return self.url == self.provider.url

    @property
    def key_variable(self) -> str:
        return self.provider.key_variable

    @property
    def is_exposed(self) -> bool:
        """Whether requests cross a network unencrypted."""
        parts = urlsplit(self.url)
        return parts.scheme == "http" and not is_loopback(parts.hostname or "")

    def read_key(self, named: str | None = None) -> str | None:
        """Reads the key from the named variable, or from the usual one if the connection is safe.

        Returns None to have a cloud's SDK look for its usual credentials.
        """
        if self.is_exposed and not named:
            return NO_KEY
        variable = named or self.key_variable
        key = os.environ.get(variable, "").strip()
        if not key and named:  # the name is not repeated, since it may be the key itself
            raise JudgeUnavailableError(
                "--key-variable takes the name of an environment variable that holds the judge's key, and "
                "none of that name is set."
            )
        if not key and self.protocol == "anthropic":
            key = os.environ.get("ANTHROPIC_AUTH_TOKEN", "").strip()
        if not key and self.provider.login:
            return None
        if not key and self.is_official:
            raise JudgeUnavailableError(
                f"{self.protocol}:{self.model} needs a key. Set {variable} in the environment, "
                "or give --base-url for a server of your own."
            )
        if not (key.isascii() and key.isprintable()):
            raise JudgeUnavailableError(
                f"{variable} holds a line break or another character that no key has. Set it again."
            )
        remember(key)
        return key or NO_KEY

    def key_advice(self, named: str | None) -> str:
        """What to do when the server asks for a key, or for another one."""
        if self.is_exposed and not named:
            return (
                "No key was sent, since plain HTTP would show it to the network. Use an https:// address, or "
                f"name the key to send, as in --key-variable {self.key_variable}."
            )
        if self.provider.login and not named:
            return self.provider.login
        return f"Set {named or self.key_variable} to a key for this server that may use '{self.model}'."


def endpoint_from(settings: JudgeSettings) -> LlmEndpoint:
    protocol, _, model = (part.strip() for part in settings.name.partition(":"))
    protocol = protocol.lower().rpartition("+")[2].strip()  # the LLM of a cascade
    if protocol not in PROVIDERS:
        raise InputError(f"'{settings.name}' is not an LLM. Give openai:MODEL or anthropic:MODEL.")
    if not model:
        raise InputError(f"Name the model, as in {protocol}:MODEL. There is no default model.")
    provider = PROVIDERS[protocol]
    source = "--base-url" if settings.base_url else provider.url_variable
    if not (address := settings.base_url or os.environ.get(provider.url_variable)):
        return LlmEndpoint(protocol, model, provider.url)
    # No message repeats the address, which may hold a secret.
    try:
        parts = urlsplit(address.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError(f"{source} must be an address such as http://localhost:11434/v1.")
    query = tuple(parse_qsl(parts.query))
    if "@" in parts.netloc or any(_SECRET_PARAMETER.search(name) for name, _ in query):
        raise InputError(
            f"{source} holds a key or a password, which would be stored with the run. Take it out, and set "
            f"{provider.key_variable}."
        )
    path = parts.path.rstrip("/")
    if protocol == "anthropic":  # its SDK adds the version itself
        path = path.removesuffix("/messages").removesuffix("/v1")
    url = f"{parts.scheme}://{parts.netloc}{path.removesuffix('/chat/completions')}"
    return LlmEndpoint(protocol, model, url, query)
