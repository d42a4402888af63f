"""A test set as it was read."""

from dataclasses import dataclass
from pathlib import Path

from ragstage.records.trace import Chunk, Entry


@dataclass(frozen=True)
class TestSet:
    __test__ = False  # pytest would collect it by its name

    entries: list[Entry]
    notices: list[str]
    """What the user should hear: the layout that was seen, a column that looks misspelt, lost traces."""
    corpus: Path | list[Chunk] | None = None
    """For `read_corpus`, where the source carries its corpus."""
    layout: str = "ragstage"
