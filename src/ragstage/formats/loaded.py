"""A test set as it was read."""

from dataclasses import dataclass
from pathlib import Path

from ragstage.records.trace import Chunk, Entry


@dataclass(frozen=True)
class TestSet:
    __test__ = False  # pytest would collect it by its name

    entries: list[Entry]
    notices: list[str]
    """Messages for the user, such as the layout that was found or a column that looks misspelt."""
    corpus: Path | list[Chunk] | None = None
    """The corpus that came with the test set, to pass to `read_corpus`."""
    layout: str = "ragstage"
