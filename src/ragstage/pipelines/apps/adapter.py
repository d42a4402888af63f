"""What a framework's adapter offers, and the choices that all adapters make in the same way."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from importlib import import_module
from typing import Any, NamedTuple, Protocol

from ragstage.errors import InputError, did_you_mean
from ragstage.pipelines.apps.patches import Patches

FRAMEWORKS = {"langchain_core": "langchain", "llama_index.core": "llamaindex", "haystack": "haystack"}
"""The module that shows a framework to be in use, and its adapter in this package."""
QUESTION_NAMES = ("question", "input", "query", "user_input", "user_query", "query_str", "message", "text")
ANSWER_NAMES = ("answer", "result", "output", "response", "generation", "final_answer", "output_text", "text")
HISTORY_NAMES = ("chat_history", "history", "messages")
_ROLES = {"user": "user", "human": "user", "system": "system", "developer": "system"}


class Keys(NamedTuple):
    """The user's --input-key and --answer-key."""

    input: str | None = None
    answer: str | None = None


class UnclearKeyError(InputError):
    """The app's input or answer cannot be found. That holds for every case, so it ends the run."""


class App(ABC):
    """A framework's object, as something to ask."""

    answers = True
    """False for a retriever, which only searches."""
    is_agent = False
    """Whether it may choose not to search. In other apps, no search seen means one that was not watched."""

    @abstractmethod
    def ask(self, question: str, history: list[dict[str, str]], inputs: dict[str, Any]) -> Any:
        """Runs the app with no memory of other cases, and returns its answer as text, or an awaitable of it.

        `history` has a `role` and a `content` for each turn. An app that does not answer returns None.
        """


class Framework(Protocol):
    """The module of an adapter."""

    def app_from(self, source: Any, keys: Keys) -> App | None:
        """Returns None if `source` is not this framework's."""

    def watch(self, patches: Patches) -> None:
        """Watches the framework's classes. It is called before every case, as apps may import more."""


def frameworks_in_use() -> Iterator[Framework]:
    for module, adapter in FRAMEWORKS.items():
        if module in sys.modules:
            yield import_module(f"{__package__}.{adapter}")


def chat_turns(history: list[dict[str, str]]) -> list[tuple[str, str]]:
    """Each turn as (role, text), with the three roles that every framework knows."""
    return [(_ROLES.get(turn["role"].lower(), "assistant"), turn["content"]) for turn in history]


def chosen_key(keys: Collection[str], given: str | None, usual: Sequence[str], option: str) -> str:
    """Chooses the key for --input-key or --answer-key: the given one, the only one, or the only usual one."""
    if given:
        if keys and given not in keys:
            raise UnclearKeyError(
                f"{option} {given}: the app has only {', '.join(keys)}.{did_you_mean(given, keys)}"
            )
        return given
    likely = [key for key in keys if key in usual] or list(keys)
    if len(likely) == 1:
        return likely[0]
    what = "takes the question" if option == "--input-key" else "holds the answer"
    among = f" of {', '.join(likely)}" if likely else " key"
    raise UnclearKeyError(f"It is not clear which{among} {what}. Name it with {option} KEY.")
