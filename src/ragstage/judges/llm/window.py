"""Detects that a server silently truncated a prompt to its window, as Ollama does."""

from typing import Any

from ragstage.judges.llm.prompt import Prompt

PADDING = "\nThis last line only makes the request longer, to see if the server counts it: " + "pad " * 16
_SMALLEST_WINDOW = 2000
_SLACK = 8


def is_cut(counted: int, prompt: Prompt[Any]) -> bool:
    """Whether the prompt has more words than the server counted tokens."""
    if not _is_low(counted, prompt):
        return False
    words = len(prompt.system.split()) + len(prompt.user.split())
    # Some gateways report a small constant, which is not a window size.
    return counted < words and (counted > _SMALLEST_WINDOW / 2 or words > _SMALLEST_WINDOW)


def may_be_cut(counted: int, prompt: Prompt[Any]) -> bool:
    """Whether the count looks like a window's size. Asking again with `PADDING` settles it."""
    sizes = [2 ** (counted + _SLACK).bit_length() // 2]
    if _is_low(counted, prompt):
        sizes += [round(counted / step) * step for step in (1000, 1024)]
    return any(size >= _SMALLEST_WINDOW and abs(counted - size) <= _SLACK for size in sizes)


def did_not_grow(unpadded: int, padded: int) -> bool:
    return unpadded > 0 and padded <= unpadded + _SLACK


def _is_low(counted: int, prompt: Prompt[Any]) -> bool:
    return 0 < counted < 0.9 * prompt.estimated_tokens
