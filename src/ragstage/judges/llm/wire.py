"""What OpenAI's and Anthropic's chat APIs have in common."""

from abc import ABC, abstractmethod
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import msgspec

from ragstage.judges.llm.prices import Tokens

Count = Annotated[int, msgspec.Meta(ge=0, le=10**9)] | None
Ending = Literal["finished", "truncated", "declined", "overflowed", "broken"]


class ChatRequest(NamedTuple):
    system: str
    user: str
    schema: dict[str, Any]
    max_tokens: int
    """The longest reply allowed, including hidden reasoning."""


class Completion(NamedTuple):
    text: str
    ending: Ending
    model: str | None
    tokens: Tokens | None


class ContentBlock(msgspec.Struct):
    type: str
    text: str = ""


def text_of(blocks: list[ContentBlock]) -> str:
    return "".join(block.text for block in blocks if block.type == "text")


class ChatApi(ABC):
    path: str
    header_variables: str
    """The environment variables from which the SDK makes headers, apart from the key."""
    sdk_options: ClassVar[dict[str, Any]] = {}

    def __init__(self, model: str) -> None:
        self._model = model
        self._rejected: set[str] = set()

    @abstractmethod
    def body(self, request: ChatRequest) -> dict[str, Any]: ...

    @abstractmethod
    def read(self, content: bytes) -> Completion:
        """Parses a response, or raises ValueError."""

    @abstractmethod
    def blamed(self, sent: dict[str, Any], error_text: str) -> set[str]:
        """Returns the optional parameters of a sent body that the server's error names."""

    def adapt(self, sent: dict[str, Any], error_text: str) -> bool:
        """Leaves the blamed parameters out of later requests. Returns whether there were any."""
        blamed = self.blamed(sent, error_text)
        self._rejected |= blamed
        return bool(blamed)
