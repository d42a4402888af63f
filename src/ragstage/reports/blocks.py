"""The parts that every report is made of.

A feature describes its report once, as a list of sections. `terminal.print_sections`, `markdown.to_markdown`
and the template `sections.html` render it. All text is plain text, which each renderer escapes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

Medium = Literal["terminal", "markdown", "html"]


class Bar(NamedTuple):
    """A bar from `start` to `end` with an optional interval, all in percent of the width."""

    start: float
    end: float
    kind: str = "plain"
    """plain, total, good or lost. A `change`, also `change good` or `change bad`, is a dot at `end`."""
    low: float | None = None
    high: float | None = None


class Cell(NamedTuple):
    """A table cell with extras for HTML. Other media show only its text."""

    text: str
    style: str = ""
    """strong, muted or badge; also `badge good`, `badge bad` or `badge warn`."""
    link: str = ""
    bar: Bar | None = None
    """Drawn to the left of the text."""


@dataclass(frozen=True)
class Paragraph:
    text: str
    style: Literal["", "strong", "muted", "notice"] = ""


@dataclass(frozen=True)
class Table:
    """A table. One without rows is left out."""

    columns: Sequence[str]
    """A title that starts with ">" aligns its column to the right."""
    rows: Sequence[Sequence[str | Cell]]
    title: str = ""
    shown: int | None = None
    """How many rows to show at first. The rest are counted, or folded away in HTML.

    With 0, only HTML and `--all` have the table at all.
    """
    hint: str = "add --all"
    """How to see the rest in the terminal."""
    name: str = ""
    """Its CSS class."""
    wide_only: Sequence[str] = ()
    """The columns that a phone leaves out."""

    def texts(self, limit: int | None) -> list[list[str]]:
        return [[cell if isinstance(cell, str) else cell.text for cell in row] for row in self.rows[:limit]]

    def limit(self, at_most: int) -> int:
        """Returns how many rows to show at first, in a medium with room for `at_most`."""
        return min(len(self.rows), at_most, at_most if self.shown is None else self.shown)


@dataclass(frozen=True)
class Notes:
    """A list of remarks. An empty one is left out."""

    lines: Sequence[str]


@dataclass(frozen=True)
class NextStep:
    """What to do next. A report shows only its last one, which the terminal and Markdown end with."""

    text: str
    command: str | None = None


@dataclass(frozen=True)
class Chart:
    """A drawing for HTML: a macro of `template`, called with `data`. Other media leave it out."""

    macro: str
    data: object
    template: str = "charts.html"


class Only:
    """Blocks for some media only, such as `Only("terminal markdown", table)` beside a chart."""

    def __init__(self, media: str, *blocks: "Block | None") -> None:
        self.media, self.blocks = media.split(), blocks


Block = Paragraph | Table | Notes | NextStep | Chart | Only


@dataclass(frozen=True)
class Section:
    """A titled part of a report. One whose blocks are all None or empty is left out."""

    title: str
    blocks: Sequence[Block | None]
    id: str = ""
    """Its anchor in HTML, and its entry in the report's menu."""
    terminal_title: str | None = None
    """A shorter title for the terminal, or "" for none."""
    caption: str = ""
    """A line beside the title in Markdown and HTML."""
    priority: int = 0
    """Markdown and HTML put the highest first. The terminal keeps the order, as it is read from the end."""
    half_width: bool = False


def for_medium(sections: Sequence[Section], medium: Medium) -> list[Section]:
    """Returns the sections in a medium's order, with only the blocks that it shows."""
    ordered = sections if medium == "terminal" else sorted(sections, key=lambda section: -section.priority)
    step = last_step(sections, medium)

    def blocks(section: Section) -> list[Block]:
        return [b for b in _shown(section.blocks, medium) if b is step or not isinstance(b, NextStep)]

    kept = (replace(section, blocks=blocks(section)) for section in ordered)
    return [section for section in kept if section.blocks]


def last_step(sections: Sequence[Section], medium: Medium) -> NextStep | None:
    blocks = [block for section in sections for block in _shown(section.blocks, medium)]
    return next((block for block in reversed(blocks) if isinstance(block, NextStep)), None)


def _shown(blocks: Sequence[Block | None], medium: Medium) -> Iterator[Block]:
    for block in blocks:
        match block:
            case Only():
                yield from _shown(block.blocks if medium in block.media else (), medium)
            case None | Table(rows=[]) | Notes(lines=[]) | Paragraph(text=""):
                pass
            case Chart() if medium != "html":
                pass
            case Table(shown=0) if medium == "markdown":
                pass
            case _:
                yield block
