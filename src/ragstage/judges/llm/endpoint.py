"""Which model is asked, where, and with what key."""

import os
import re
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

from ragstage.errors import InputError, JudgeUnavailableError
from ragstage.records.settings import JudgeSettings
from ragstage.redaction import remember
from ragstage.text.hosts import is_loopback

_OFFICIAL_URLS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
_SECRET_PARAMETER = re.compile(r"key|token|secret|password|sig|code", re.IGNORECASE)
NO_KEY = "none"
"""Sent in place of a key, since the SDKs insist on one."""


@dataclass(frozen=True)
class LlmEndpoint:
    protocol: str
    model: str
    url: str
    query: tuple[tuple[str, str], ...] = ()

    @property
    def is_official(self) -> bool:
        return self.url == _OFFICIAL_URLS[self.protocol]

    @property
    def key_variable(self) -> str:
        return f"{self.protocol.upper()}_API_KEY"

    @property
    def is_exposed(self) -> bool:
        """Whether requests cross a network unencrypted."""
        parts = urlsplit(self.url)
        return parts.scheme != "https" and not is_loopback(parts.hostname or "")

    def read_key(self, named: str | None = None) -> str:
        """Reads the key from the named variable, or from the usual one if the connection is safe."""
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
        return f"Set {named or self.key_variable} to a key for this server that may use '{self.model}'."


def endpoint_from(settings: JudgeSettings) -> LlmEndpoint:
    protocol, _, model = (part.strip() for part in settings.name.partition(":"))
    protocol = protocol.lower()
    if protocol not in _OFFICIAL_URLS:
        raise InputError(f"'{settings.name}' is not an LLM. Give openai:MODEL or anthropic:MODEL.")
    if not model:
        raise InputError(f"Name the model, as in {protocol}:MODEL. There is no default model.")
    variable = f"{protocol.upper()}_BASE_URL"
    source = "--base-url" if settings.base_url else variable
    # No message repeats the address, which may hold a secret.
    try:
        parts = urlsplit((settings.base_url or os.environ.get(variable) or _OFFICIAL_URLS[protocol]).strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError(f"{source} must be an address such as http://localhost:11434/v1.")
    query = tuple(parse_qsl(parts.query))
    if "@" in parts.netloc or any(_SECRET_PARAMETER.search(name) for name, _ in query):
        raise InputError(
            f"{source} holds a key or a password, which would be stored with the run. Take it out, and set "
            f"{protocol.upper()}_API_KEY."
        )
    path = parts.path.rstrip("/")
    if protocol == "anthropic":  # its SDK adds the version itself
        path = path.removesuffix("/messages").removesuffix("/v1")
    url = f"{parts.scheme}://{parts.netloc}{path.removesuffix('/chat/completions')}"
    return LlmEndpoint(protocol, model, url, query)
