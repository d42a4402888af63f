"""Anthropic's Messages protocol. It has no temperature: repeatability comes from the cache."""

import re
from typing import Any, ClassVar

import msgspec

from ragstage.judges.llm.prices import Tokens
from ragstage.judges.llm.wire import ChatApi, ChatRequest, Completion, ContentBlock, Count, Ending, text_of

_SCHEMA = re.compile(r"output_config|output.format|structured output")
_ENDINGS: dict[str | None, Ending] = {
    "end_turn": "finished",
    "max_tokens": "truncated",
    "refusal": "declined",
    "model_context_window_exceeded": "overflowed",
}


class _AnthropicUsage(msgspec.Struct):
    input_tokens: Count = None
    output_tokens: Count = None
    cache_read_input_tokens: Count = None
    cache_creation_input_tokens: Count = None


class _AnthropicResponse(msgspec.Struct):
    content: list[ContentBlock]
    stop_reason: str | None = None
    model: str | None = None
    usage: _AnthropicUsage | None = None


class AnthropicMessages(ChatApi):
    path = "/v1/messages"
    header_variables = "ANTHROPIC_CUSTOM_HEADERS"
    sdk_options: ClassVar[dict[str, Any]] = {"open_telemetry": False}

    def body(self, request: ChatRequest) -> dict[str, Any]:
        body: dict[str, Any] = {
            "model": self._model,
            "system": request.system,
            "messages": [{"role": "user", "content": request.user}],
            "max_tokens": request.max_tokens,
        }
        if "output_config" not in self._rejected:
            body["output_config"] = {"format": {"type": "json_schema", "schema": request.schema}}
        return body

    def blamed(self, sent: dict[str, Any], error_text: str) -> set[str]:
        return sent.keys() & {"output_config"} if _SCHEMA.search(error_text) else set()

    def read(self, content: bytes) -> Completion:
        response = msgspec.json.decode(content, type=_AnthropicResponse)
        usage = response.usage or _AnthropicUsage()
        read, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
        tokens = Tokens((usage.input_tokens or 0) + read + written, usage.output_tokens or 0, read, written)
        ending = _ENDINGS.get(response.stop_reason, "broken")
        return Completion(text_of(response.content), ending, response.model, tokens if tokens.input else None)
