"""OpenAI's Chat Completions protocol, which Azure, Gemini, Ollama, vLLM and llama.cpp also speak."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec

from ragstage.judges.llm.prices import Tokens
from ragstage.judges.llm.wire import Completion, Count, Ending, Request

_UNSUPPORTED = re.compile(r"unsupported|not supported|unknown|unrecognized|not permitted|instead")
_SCHEMA = re.compile(r"response_?format|json_?schema|json_object|response_?schema|structured output")
_ENDINGS: dict[str | None, Ending] = {"length": "truncated", "content_filter": "declined", "error": "broken"}


class _Part(msgspec.Struct):
    type: str
    text: str = ""


class _Message(msgspec.Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct):
    message: _Message | None = None
    finish_reason: str | None = None


class _PromptDetails(msgspec.Struct):
    cached_tokens: Count = None


class _Usage(msgspec.Struct):
    prompt_tokens: Count = None
    completion_tokens: Count = None
    total_tokens: Count = None
    prompt_tokens_details: _PromptDetails | None = None


class _Response(msgspec.Struct):
    choices: Annotated[list[_Choice], msgspec.Meta(min_length=1)]
    model: str | None = None
    usage: _Usage | None = None


class OpenAiChat:
    """Starts with what Ollama needs. A model's name tells nothing, so the rest is learned from rejections."""

    path = "/chat/completions"
    header_variables = "OPENAI_ORG_ID, OPENAI_PROJECT_ID and OPENAI_CUSTOM_HEADERS"
    sdk_class = "AsyncOpenAI"
    sdk_options: Mapping[str, Any] = {}

    def __init__(self, model: str) -> None:
        self._model = model
        self._rejected: set[str] = set()

    def body(self, request: Request) -> dict[str, Any]:
        messages = [{"role": "system", "content": request.system}, {"role": "user", "content": request.user}]
        cap = "max_completion_tokens" if "max_tokens" in self._rejected else "max_tokens"
        body: dict[str, Any] = {"model": self._model, "messages": messages, cap: request.room}
        if "temperature" not in self._rejected:
            body["temperature"] = 0
        if "json_schema" not in self._rejected:
            described = {"name": "reply", "strict": True, "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": described}
        elif "json_object" not in self._rejected:
            body["response_format"] = {"type": "json_object"}
        return body

    def adapt(self, sent: dict[str, Any], complaint: str) -> bool:
        named = set()
        if "max_tokens" in sent and "max_tokens" in complaint and _UNSUPPORTED.search(complaint):
            named.add("max_tokens")
        if "temperature" in sent and "temperature" in complaint:
            named.add("temperature")
        if "response_format" in sent and _SCHEMA.search(complaint):
            named.add(sent["response_format"]["type"])
        self._rejected |= named
        return bool(named)

    def read(self, content: bytes) -> Completion:
        response = msgspec.json.decode(content, type=_Response)
        message = response.choices[0].message or _Message()
        text = message.content or ""
        if not isinstance(text, str):
            text = "".join(part.text for part in text if part.type == "text")
        ending = (
            "declined" if message.refusal else _ENDINGS.get(response.choices[0].finish_reason, "finished")
        )
        return Completion(message.refusal or text, ending, response.model, _tokens(response.usage))


def _tokens(usage: _Usage | None) -> Tokens | None:
    if not (usage and usage.prompt_tokens):
        return None
    # Gemini counts its thinking, which is billed as output, in the total alone.
    output = max(usage.completion_tokens or 0, (usage.total_tokens or 0) - usage.prompt_tokens)
    details = usage.prompt_tokens_details or _PromptDetails()
    return Tokens(usage.prompt_tokens, output, details.cached_tokens or 0)
