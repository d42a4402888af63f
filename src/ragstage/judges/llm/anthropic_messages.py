"""Anthropic's Messages protocol. It has no temperature: repeatability comes from the cache."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from ragstage.judges.llm.prices import Tokens
from ragstage.judges.llm.wire import Completion, Count, Ending, Request

_SCHEMA = re.compile(r"output_config|output.format|structured output")
_ENDINGS: dict[str | None, Ending] = {
    "end_turn": "finished",
    "max_tokens": "truncated",
    "refusal": "declined",
    "model_context_window_exceeded": "overflowed",
}


class _Block(msgspec.Struct):
    type: str
    text: str = ""


class _Usage(msgspec.Struct):
    input_tokens: Count = None
    output_tokens: Count = None
    cache_read_input_tokens: Count = None
    cache_creation_input_tokens: Count = None


class _Response(msgspec.Struct):
    content: list[_Block]
    stop_reason: str | None = None
    model: str | None = None
    usage: _Usage | None = None


class AnthropicMessages:
    path = "/v1/messages"
    header_variables = "ANTHROPIC_CUSTOM_HEADERS"
    sdk_class = "AsyncAnthropic"
    sdk_options: Mapping[str, Any] = {"open_telemetry": False}

    def __init__(self, model: str) -> None:
        self._model = model
        self._takes_schema = True

    def body(self, request: Request) -> dict[str, Any]:
        body: dict[str, Any] = {
            "model": self._model,
            "system": request.system,
            "messages": [{"role": "user", "content": request.user}],
            "max_tokens": request.room,
        }
        if self._takes_schema:
            body["output_config"] = {"format": {"type": "json_schema", "schema": request.schema}}
        return body

    def adapt(self, sent: dict[str, Any], complaint: str) -> bool:
        if "output_config" in sent and _SCHEMA.search(complaint):
            self._takes_schema = False
            return True
        return False

    def read(self, content: bytes) -> Completion:
        response = msgspec.json.decode(content, type=_Response)
        text = "".join(block.text for block in response.content if block.type == "text")
        usage = response.usage or _Usage()
        read, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
        tokens = Tokens((usage.input_tokens or 0) + read + written, usage.output_tokens or 0, read, written)
        ending = _ENDINGS.get(response.stop_reason, "broken")
        return Completion(text, ending, response.model, tokens if tokens.input else None)
