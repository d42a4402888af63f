"""What the two wire protocols have in common."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple, Protocol

import msgspec

from ragstage.judges.llm.prices import Tokens

Count = Annotated[int, msgspec.Meta(ge=0, le=10**9)] | None
Ending = Literal["finished", "truncated", "declined", "overflowed", "broken"]


class Request(NamedTuple):
    system: str
    user: str
    schema: dict[str, Any]
    room: int
    """The most tokens that the reply may have, hidden reasoning included."""


class Completion(NamedTuple):
    text: str
    ending: Ending
    model: str | None
    tokens: Tokens | None


class Wire(Protocol):
    path: str
    header_variables: str
    """The environment variables from which its SDK makes headers, the key aside."""
    sdk_class: str
    sdk_options: Mapping[str, Any]

    def body(self, request: Request) -> dict[str, Any]: ...

    def adapt(self, sent: dict[str, Any], complaint: str) -> bool:
        """Remembers what the server rejected in this body. False if there is no other way to say it."""

    def read(self, content: bytes) -> Completion:
        """Raises ValueError."""
