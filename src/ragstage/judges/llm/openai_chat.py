"""OpenAI's Chat Completions protocol, which Azure, Gemini, Ollama, vLLM and llama.cpp also speak."""

import re
from typing import Annotated, Any

import msgspec

from ragstage.judges.llm.prices import Tokens
from ragstage.judges.llm.wire import ChatApi, ChatRequest, Completion, ContentBlock, Count, Ending, text_of

_UNSUPPORTED = re.compile(r"unsupported|not supported|unknown|unrecognized|not permitted|instead")
_SCHEMA = re.compile(r"response_?format|json_?schema|json_object|response_?schema|structured output")
_ENDINGS: dict[str | None, Ending] = {"length": "truncated", "content_filter": "declined"}


class _Message(msgspec.Struct):
    content: str | list[ContentBlock] | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct):
    message: _Message | None = None
    finish_reason: str | None = None


class _PromptDetails(msgspec.Struct):
    cached_tokens: Count = None
    cache_write_tokens: Count = None


class _OpenAiUsage(msgspec.Struct):
    prompt_tokens: Count = None
    completion_tokens: Count = None
    total_tokens: Count = None
    prompt_tokens_details: _PromptDetails | None = None


class _OpenAiResponse(msgspec.Struct):
    choices: Annotated[list[_Choice], msgspec.Meta(min_length=1)]
    model: str | None = None
    usage: _OpenAiUsage | None = None


class OpenAiChat(ChatApi):
    """Starts with the parameters that Ollama needs, and drops those that a server rejects."""

    path = "/chat/completions"
    header_variables = "OPENAI_ORG_ID, OPENAI_PROJECT_ID and OPENAI_CUSTOM_HEADERS"

    def body(self, request: ChatRequest) -> dict[str, Any]:
        messages = [{"role": "system", "content": request.system}, {"role": "user", "content": request.user}]
        cap = "max_completion_tokens" if "max_tokens" in self._rejected else "max_tokens"
        body: dict[str, Any] = {"model": self._model, "messages": messages, cap: request.max_tokens}
        if "temperature" not in self._rejected:
            body["temperature"] = 0
        if "json_schema" not in self._rejected:
            described = {"name": "reply", "strict": True, "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": described}
        elif "json_object" not in self._rejected:
            body["response_format"] = {"type": "json_object"}
        return body

    def blamed(self, sent: dict[str, Any], error_text: str) -> set[str]:
        named = set()
        if "max_tokens" in sent and "max_tokens" in error_text and _UNSUPPORTED.search(error_text):
            named.add("max_tokens")
        if "temperature" in sent and "temperature" in error_text:
            named.add("temperature")
        if "response_format" in sent and _SCHEMA.search(error_text):
            named.add(sent["response_format"]["type"])
        return named

    def read(self, content: bytes) -> Completion:
        response = msgspec.json.decode(content, type=_OpenAiResponse)
        choice = response.choices[0]
        message = choice.message or _Message()
        text = text_of(message.content) if isinstance(message.content, list) else message.content or ""
        reason = (choice.finish_reason or "").partition(":")[0]  # Gemini adds the filter's name
        if reason == "error":  # as a gateway reports its provider's outage
            raise ValueError("the server broke off the reply")
        ending = "declined" if message.refusal else _ENDINGS.get(reason, "finished")
        return Completion(message.refusal or text, ending, response.model, _tokens(response.usage))


def _tokens(usage: _OpenAiUsage | None) -> Tokens | None:
    if not (usage and usage.prompt_tokens):
        return None
    # Gemini counts its thinking, which is billed as output, in the total alone.
    output = max(usage.completion_tokens or 0, (usage.total_tokens or 0) - usage.prompt_tokens)
    details = usage.prompt_tokens_details or _PromptDetails()
    return Tokens(usage.prompt_tokens, output, details.cached_tokens or 0, details.cache_write_tokens or 0)
