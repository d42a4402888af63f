"""Finds which retrieved text stands in a prompt, and which of a request's prompts led to its answer."""

import html
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_ESCAPE = re.compile(r"\\{1,4}(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|[nrt])")
_WORD = re.compile(r"[^\W_]+")
_VERDICT = re.compile(r"(binaryscore|score|grade)?(yes|no|true|false|(not|ir)?relevant)")
_SHORTEST_PART = 30
"""Letters and digits. Unrelated texts share shorter runs by chance."""


class TextInPrompt(NamedTuple):
    """The part of a text that stands in a prompt."""

    number: int
    """The text's index."""
    text: str


def letters(text: str) -> str:
    """The text without what formatting changes: case, spaces, punctuation, and JSON, repr or HTML escapes."""
    return "".join(_WORD.findall(_unescaped(text))).lower()


def _unescaped(text: str) -> str:
    plain = _ESCAPE.sub(lambda found: chr(int(found[1] or found[2] or "20", 16)), text)
    return html.unescape(plain)


def standing_texts(
    texts: Sequence[str], prompt: str, *, others: Sequence[str] = (), ignored: Iterable[str] = ()
) -> list[TextInPrompt]:
    """What the prompt holds of each text, in the prompt's order.

    `others` are numbered after `texts`, and get only what those leave. `ignored` texts, such as the
    question, are in the prompt for another reason.
    """
    left, found = letters(prompt), []
    for group, first in ((texts, 0), (others, len(texts))):
        keys = dict(enumerate(map(letters, group), first))
        whole = {number: at for number, key in keys.items() if key and (at := left.find(key)) >= 0}
        found += [(at, TextInPrompt(number, group[number - first])) for number, at in whole.items()]
        # Neighbouring chunks overlap, and what one of them explains is no part of another.
        for key in sorted([*map(keys.__getitem__, whole), *map(letters, ignored)], key=len, reverse=True):
            left = left.replace(key, " " * len(key))
        for number, key in keys.items():
            if number not in whole and (parts := _shared_parts(key, left)):
                found.append((parts[0][0], TextInPrompt(number, _excerpt(group[number - first], parts))))
                for _, start, end in parts:
                    left = left.replace(key[start:end], " " * (end - start))
    return [standing for _, standing in sorted(found)]


def _shared_parts(key: str, prompt: str) -> list[tuple[int, int, int]]:
    """Each long run of `key` that the prompt has, as (place in the prompt, start, end)."""
    parts, seed, start, done = [], _SHORTEST_PART * 2 // 3, 0, 0
    while start + seed <= len(key):
        if (at := prompt.find(key[start : start + seed])) >= 0:
            shift, first, end = at - start, start, start + seed
            while first > max(done, -shift) and key[first - 1] == prompt[first - 1 + shift]:
                first -= 1
            while end < len(key) and prompt.startswith(key[end], end + shift):
                end += 1
            if end - first >= _SHORTEST_PART:
                parts.append((first + shift, first, end))
                start = done = end
                continue
        start += _SHORTEST_PART - seed
    return parts


def _excerpt(text: str, parts: Sequence[tuple[int, int, int]]) -> str:
    text = _unescaped(text)
    places = [at for at, letter in enumerate(text) if letter.isalnum() for _ in letter.lower()]
    return " … ".join(text[places[start] : places[end - 1] + 1] for _, start, end in parts)


def answering_prompts(calls: Sequence[tuple[str, str | None]], answer: str | None) -> list[str]:
    """Of model calls as (prompt, reply), the prompts that the answer was written from.

    Those are the one whose reply is the answer, and the ones whose replies were passed on to it, as in
    refining or map-reduce. A grader's prompt is not among them.
    """
    said = letters(answer or "")
    replies = [letters(reply or "") for _, reply in calls]
    replies = ["" if reply != said and _VERDICT.fullmatch(reply) else reply for reply in replies]
    writers = [at for at, reply in enumerate(replies) if reply and said and (reply in said or said in reply)]
    last = len(calls) - 1
    if writers and calls[last][1] is not None:  # a streamed reply may be unknown
        last = max(writers, key=lambda at: (replies[at] == said, at))
    # An answer may be several replies put together.
    prompts, read = [], said if calls and replies[last] and replies[last] != said else ""
    for at in range(last, -1, -1):
        if at == last or (replies[at] and replies[at] in read):
            prompts.append(calls[at][0])
            read += f" {letters(calls[at][0])}" if at else ""
    return prompts[::-1]
