"""Errors that the user can fix. Each message says what, where and how to fix it."""

import shlex
from collections.abc import Iterable
from difflib import get_close_matches

INTERRUPTED = 130
"""The exit status after Ctrl-C."""


class RagstageError(Exception):
    """Shown without a traceback; the command exits with `exit_status`."""

    exit_status = 2

    def __init__(self, message: str = "") -> None:
        from ragstage.redaction import redact_message

        super().__init__(redact_message(message))


class InputError(RagstageError, ValueError):
    """A file, an option or an argument cannot be used."""


class JudgeUnavailableError(RagstageError):
    """This judge cannot score anything: a wrong key, an unknown model, no model files."""


class NotFoundError(InputError):
    """There is no such run or case."""


class IncompleteError(RagstageError):
    """The work stopped early and can be resumed: the budget ran out, or billing stopped."""

    exit_status = 3


class MissingExtraError(RagstageError):
    def __init__(self, extra: str, needed_for: str) -> None:
        from importlib.metadata import requires

        # By their own names, so that the command works however ragstage was installed.
        listed = (line.partition(";") for line in requires("ragstage") or ())
        packages = [name.strip() for name, _, marker in listed if extra in marker]
        command = shlex.join(["pip", "install", *packages])
        super().__init__(f"{needed_for} needs the extra ragstage[{extra}]. To add it: {command}")


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Returns a sentence that names the nearest known word, with a leading space, or nothing."""
    nearest = get_close_matches(word.lower(), list(known), n=1, cutoff=0.7)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""
