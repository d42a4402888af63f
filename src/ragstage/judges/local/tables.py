"""Reads tables of figures, whose scale stands in a header and whose cells a PDF reader may have scattered."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ragstage.judges.local.amounts import stated_currency, stated_scale
from ragstage.text.markup import PlainLine, document_lines
from ragstage.text.quantities import CURRENCIES, DIGITS, SCALES

YEAR = re.compile(r"(?:FY ?)?(?:19|20)\d\d|FY\d\d")
_CELL = re.compile(rf"[{CURRENCIES}]?\(?[{CURRENCIES}-]?{DIGITS}%?\)?%?|FY\d{{2,4}}|[—–-]")
_FIGURE = re.compile(rf"(?:^|(?<= ))[{CURRENCIES}]?(?:\([{CURRENCIES}]?{DIGITS}\)|-?{DIGITS})(?=\.?$)")
# A figure in brackets is negative where it is all of its cell, and no year.
_NEGATIVE = re.compile(
    rf"(^ ?| is )([{CURRENCIES}]?)\(([{CURRENCIES}]?)(?!(?:19|20)\d\d\))({DIGITS})(%?)\)(?=%?\.?$)"
)
# From "the 2024 is 5, 2023 is 4" the model cannot tell which figure is which year's.
_DATED = re.compile(
    rf"^(?:the )?((?:[QH]\d )?(?:{YEAR.pattern}))(?: \([^()]*\))? is (.+?)(?=\.?$)", re.IGNORECASE
)
_LOOSE_SPACE = re.compile(rf"(?<=[{CURRENCIES}]) +|(?<=\d) +(?=\))")
_LONGEST_LABEL = 8
_NOT_SCALED = re.compile(
    r"\bper\b|%|\b(?:EPS|percent|pct|margin|ratio|rate|employees|staff|headcount)\b", re.IGNORECASE
)
_SCALE_NAMES = {factor: name for name, factor in SCALES.items()}


class _Unit(NamedTuple):
    scale: int | None = None
    currency: str = ""


def lines_of(chunk: str, before: str = "") -> Iterator[PlainLine]:
    """The chunk's lines, with the scale and currency of a table's caption, row or column on each figure.

    A note that ends the chunk counts as a caption, and so does `before`: one that was cut off from it.
    """
    note = chunk.rstrip().rpartition("\n")[2]
    caption = _caption(note if is_caption(note) else before, _Unit())
    for line in document_lines(_with_rows_rebuilt(chunk, caption)):
        if line.kind == "row":
            label, *cells = line.plain.split(", ")
            cells = [_in_unit(cell, _unit(cell, _unit(label, caption))) for cell in cells]
            yield line._replace(
                plain=", ".join([label, *(_DATED.sub(r"it was \2 in \1", cell) for cell in cells)])
            )
        else:
            caption = _caption(line.plain, caption)
            yield line


def is_caption(text: str) -> bool:
    """Whether the text states a scale and holds no figures, so that it must be about figures elsewhere."""
    if not stated_scale(text) or re.search(r"[1-9|\t]|\S[,;]\S", YEAR.sub("", text)):
        return False
    return bool(stated_currency(text) or re.search(r"(?i)\b(?:amounts|figures|values|numbers)\b", text))


def _caption(text: str, earlier: _Unit) -> _Unit:
    return _Unit(scale, stated_currency(text)) if (scale := stated_scale(text)) else earlier


def _unit(label: str, inherited: _Unit) -> _Unit:
    inherited = _Unit() if _NOT_SCALED.search(label) else inherited
    return _Unit(stated_scale(label) or inherited.scale, stated_currency(label) or inherited.currency)


def _in_unit(cell: str, unit: _Unit) -> str:
    def written(found: re.Match[str]) -> str:
        # In a year's own column, 2000 is an amount.
        if YEAR.fullmatch(figure := found[0]) and not _DATED.match(cell):
            return figure
        if unit.scale:
            figure = re.sub(r"\d(?=\)?$)", rf"\g<0> {_SCALE_NAMES[unit.scale]}", figure)
        return figure if stated_currency(figure) else re.sub(r"(?=-?\d)", unit.currency, figure, count=1)

    return _FIGURE.sub(written, _NEGATIVE.sub(r"\1\2\3-\4\5", cell))


def _with_rows_rebuilt(chunk: str, caption: _Unit) -> str:
    """Writes a sentence for each figure in rows that follow a row of years, or have a cell to a line."""
    rows: list[tuple[list[str], str, list[str]]] = []
    for line in chunk.splitlines(keepends=True):
        parts, cells = _LOOSE_SPACE.sub("", line).split(), list[str]()
        while parts and (_CELL.fullmatch(parts[-1]) or parts[-1] in f"{CURRENCIES}%"):
            cells.append(parts.pop())
        cells = [cell for cell in reversed(cells) if cell not in f"{CURRENCIES}%"]
        if parts or not rows:
            rows.append(([line], " ".join(parts), cells))
        else:
            rows[-1][0].append(line)
            rows[-1][2].extend(cells)
    rebuilt, years = [], list[str]()
    for lines, label, cells in rows:
        text = "".join(lines)
        figures = [_in_unit(f" {cell}", _unit(label, caption)) for cell in cells]
        if len(cells) > 1 and all(map(YEAR.fullmatch, cells)):
            years, caption = cells, _caption(label, caption)
            text = f"{label} {' '.join(cells)}\n\n"
        elif years and len(cells) == len(years):
            text = "".join(
                f"\n{label} in {year} was{one}.\n" for year, one in zip(years, figures, strict=True)
            )
        elif caption.scale and label and cells and (lines[1:] or len(label.split()) <= _LONGEST_LABEL):
            text = f"\n{label.rstrip(' .:|')}:{','.join(figures)}.\n"
        else:
            caption = _caption(label, caption)
        rebuilt.append(text)
    return "".join(rebuilt)
