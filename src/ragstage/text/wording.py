"""Counts, lists and snippets, worded the same way in every message."""

from collections.abc import Collection
from itertools import islice


def count(how_many: int, noun: str, plural: str | None = None) -> str:
    return f"{how_many:,} {noun if how_many == 1 else plural or noun + 's'}"


def some(names: Collection[str], shown: int = 5) -> str:
    """Lists the first names, and counts the rest."""
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(islice(names, shown)) + more


def snippet(text: str, length: int = 60) -> str:
    line = " ".join(text.split())
    return line if len(line) <= length else line[: length - 3].rstrip() + "..."
