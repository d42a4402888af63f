"""Watches the OpenAI and Anthropic clients, so that an app need not mark its call to the model."""

import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

from ragstage.formats.usage import ModelUsage, field_of
from ragstage.pipelines.apps.patches import Patches
from ragstage.pipelines.apps.steps import Arguments, Step, changed_texts, text_in
from ragstage.pipelines.apps.watch import current

_RESOURCES = {
    "openai.resources.chat.completions": "Completions",
    "openai.resources.responses": "Responses",
    "anthropic.resources.messages": "Messages",
}
_PROMPT = ("instructions", "system", "input", "messages")


class _Request(Step):
    def prompt(self, arguments: Arguments) -> str:
        return "" if _is_reported() else text_in([arguments.get(name) or "" for name in _PROMPT])

    def with_prompt(self, arguments: Arguments, change: Callable[[str], str]) -> Arguments:
        return arguments | {
            name: changed_texts(arguments[name], change) for name in _PROMPT if name in arguments
        }

    def reply(self, result: Any) -> str | None:
        message = field_of((field_of(result, "choices") or [None])[0], "message") or result
        return text_in(field_of(result, "output_text") or field_of(message, "content") or "") or None

    def usage(self, arguments: Arguments, result: Any) -> ModelUsage | None:
        return None if _is_reported() else super().usage(arguments, result)


def _is_reported() -> bool:
    """Whether this request is part of a call that a framework's callback has reported."""
    calls = place.watch.calls if (place := current.get()) else []
    return any(call.is_reported and call.reply is None for call in calls)


_REQUEST = _Request("generate")


def watch(patches: Patches) -> None:
    for module, name in _RESOURCES.items():
        if module.partition(".")[0] in sys.modules:  # a client imports its resources on first use
            with suppress(ImportError):  # an older client has fewer
                for resource in (name, f"Async{name}"):
                    patches.watch(getattr(import_module(module), resource), ("create", "parse"), _REQUEST)
