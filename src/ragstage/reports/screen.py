"""Building blocks for terminal screens. Users' text stays text: no markup, no escape sequences."""

import re
import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_WIDEST = 100


def printable(text: str) -> str:
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


class Screen:
    """Reads well at 80 columns and without colour."""

    def __init__(self) -> None:
        self._console = Console(file=sys.stdout, markup=False, highlight=False, emoji=False)
        self._console.width = min(self._console.width, _WIDEST)

    def line(self, text: str = "", *, indent: int = 0, style: str = "") -> None:
        for wrapped in Text(printable(text), style).wrap(self._console, self._console.width - indent):
            wrapped.rstrip()
            self._console.print(Text(" " * indent) + wrapped, soft_wrap=True)

    def unwrapped(self, text: str, *, style: str = "") -> None:
        self._console.print(Text(printable(text), style), soft_wrap=True)

    def heading(self, text: str) -> None:
        self.line()
        self.line(text, style="bold")

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        """A header that starts with ">" aligns its column to the right."""
        has_titles = any(header.strip(">") for header in headers)
        table = Table(box=None, pad_edge=False, header_style="dim", show_header=has_titles)
        for header in headers:
            title = Text(printable(header.removeprefix(">")))
            table.add_column(title, justify="right" if header.startswith(">") else "left", overflow="fold")
        for row in rows:
            table.add_row(*(Text(printable(cell)) for cell in row))
        for segments in self._console.render_lines(Padding.indent(table, 2)):
            line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
            line.rstrip()
            self._console.print(line, soft_wrap=True)

    def next_step(self, advice: str, command: str | None = None) -> None:
        """Every screen ends with this. The command is never wrapped, so that it can be copied."""
        self.line()
        self.line(f"Next: {advice[:1].upper()}{advice[1:]}", style="bold")
        if command:
            self.unwrapped(f"  {command}", style="cyan")
