"""Which model is asked, where, and with what key."""

import os
import re
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

from ragstage.errors import InputError, JudgeUnavailableError
from ragstage.records.settings import JudgeSettings

_MAKERS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
_SECRET_PARAMETER = re.compile(r"key|token|secret|password|sig|code", re.IGNORECASE)
_KEY_SHAPED = re.compile(r"\b(?:sk-|AIza)[\w*.-]*[\w*]")
_SHORTEST_SECRET = 8
_HIDDEN = "[key]"


@dataclass(frozen=True)
class Endpoint:
    protocol: str
    model: str
    url: str
    query: tuple[tuple[str, str], ...] = ()

    @property
    def is_makers(self) -> bool:
        return self.url == _MAKERS[self.protocol]

    @property
    def key_variable(self) -> str:
        return f"{self.protocol.upper()}_API_KEY"

    def read_key(self) -> str:
        """A stand-in where none is set and the server is the user's own, since the SDKs insist on one."""
        key = os.environ.get(self.key_variable, "").strip()
        if not key and self.protocol == "anthropic":
            key = os.environ.get("ANTHROPIC_AUTH_TOKEN", "").strip()
        if not key and self.is_makers:
            raise JudgeUnavailableError(
                f"{self.protocol}:{self.model} needs a key. Set {self.key_variable} in the environment, "
                "or give --base-url for a server of your own."
            )
        if not (key.isascii() and key.isprintable()):
            raise JudgeUnavailableError(
                f"{self.key_variable} holds a line break or another character that no key has. Set it again."
            )
        return key or "none"


def endpoint_from(settings: JudgeSettings) -> Endpoint:
    protocol, _, model = (part.strip() for part in settings.name.partition(":"))
    protocol = protocol.lower()
    if protocol not in _MAKERS:
        raise InputError(f"'{settings.name}' is no LLM. Give openai:MODEL or anthropic:MODEL.")
    if not model:
        raise InputError(f"Name the model, as in {protocol}:MODEL. There is no default: such names expire.")
    variable = f"{protocol.upper()}_BASE_URL"
    source = "--base-url" if settings.base_url else variable
    # No message repeats the address, which may hold a secret.
    try:
        parts = urlsplit((settings.base_url or os.environ.get(variable) or _MAKERS[protocol]).strip())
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
    return Endpoint(protocol, model, url, query)


def without_key(text: str, key: str) -> str:
    """A short key is a stand-in such as "ollama", and may be an ordinary word of the text."""
    return text.replace(key, _HIDDEN) if len(key) >= _SHORTEST_SECRET else text


def error_without_key(message: str, key: str) -> str:
    """Servers also echo a part of the key, or a masked one."""
    whole = re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", _HIDDEN, without_key(message, key))
    return _KEY_SHAPED.sub(_HIDDEN, message if key == "none" else whole)
