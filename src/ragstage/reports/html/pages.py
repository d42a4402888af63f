"""The templates that the report and the web app share. Every value in them is escaped."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from ragstage import __version__
from ragstage.reports import blocks, wording

STATIC = Path(__file__).parent / "static"
MOST_ROWS = 200


def package_folders(name: str) -> list[Path]:
    """Each package keeps its own templates and static files, in a folder of this name."""
    return sorted(Path(__file__).parents[2].glob(f"*/{name}"))


def environment() -> Environment:
    templates = Environment(
        loader=FileSystemLoader([Path(__file__).parent / "templates", *package_folders("templates")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= {
        "number": wording.number,
        "two_digits": wording.two_digits,
        "percent": wording.percent,
        "count": wording.count,
        "snippet": wording.snippet,
        "thousands": "{:,}".format,
        "when": wording.when,
        "data": as_data,
    }
    templates.globals |= {"interval": wording.interval, "version": __version__, "most_rows": MOST_ROWS}
    templates.globals |= {"for_medium": blocks.for_medium, "bar_columns": _bar_columns}
    for kind in (blocks.Paragraph, blocks.Table, blocks.Notes, blocks.NextStep):
        templates.tests[kind.__name__] = _is_a(kind)
    return templates


def _is_a(kind: type) -> Callable[[object], bool]:
    return lambda value: isinstance(value, kind)


def _bar_columns(rows: Sequence[Sequence[str | blocks.Cell]]) -> set[int]:
    return {at for row in rows for at, cell in enumerate(row) if isinstance(cell, blocks.Cell) and cell.bar}


def as_data(value: Any) -> Markup:
    """JSON for a <script type="application/json">, which only a "<" could end."""
    return Markup(msgspec.json.encode(value).decode().replace("<", "\\u003c"))
