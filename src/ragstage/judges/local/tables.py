"""Reads tables of figures, whose scale stands in a header and whose cells a PDF reader may have scattered."""

import re
from collections.abc import Iterator

from ragstage.judges.local.amounts import stated_scale
from ragstage.text.markup import PlainLine, document_lines
from ragstage.text.quantities import DIGITS, SCALES

YEAR = re.compile(r"(?:FY ?)?(?:19|20)\d\d")
_CELL = re.compile(rf"[$€£]?\(?[$€£-]?{DIGITS}\)?%?|FY\d{{4}}|[—–-]")
_FIGURE = re.compile(rf"(?<= )[$€£]?(?:\([$€£]?{DIGITS}\)|-?{DIGITS})(?=\.?$)")
_NOT_SCALED = re.compile(
    r"\bper\b|%|\b(?:EPS|percent|margin|ratio|rate|employees|staff|headcount)\b", re.IGNORECASE
)
_SCALE_NAMES = {factor: name for name, factor in SCALES.items()}


def lines_of(chunk: str) -> Iterator[PlainLine]:
    """The chunk's lines, with the scale of a table's caption, row or column written after each figure."""
    caption = None
    for line in document_lines(_with_rows_rebuilt(chunk)):
        if line.kind == "row":
            label, *cells = line.plain.split(", ")
            cells = [_scaled(cell, _scale(cell, _scale(label, caption))) for cell in cells]
            yield line._replace(plain=", ".join([label, *cells]))
        else:
            caption = stated_scale(line.plain) or caption
            yield line


def _scale(label: str, inherited: int | None) -> int | None:
    return stated_scale(label) or (None if _NOT_SCALED.search(label) else inherited)


def _scaled(cell: str, scale: int | None) -> str:
    def with_scale(found: re.Match[str]) -> str:
        if not scale or YEAR.fullmatch(found[0]):
            return found[0]
        return re.sub(r"\d(?=\)?$)", rf"\g<0> {_SCALE_NAMES[scale]}", found[0])

    return _FIGURE.sub(with_scale, cell)


def _with_rows_rebuilt(chunk: str) -> str:
    """Writes a sentence for each figure in rows that follow a row of years, or have a cell to a line."""
    rows: list[tuple[list[str], str, list[str]]] = []
    for line in chunk.splitlines(keepends=True):
        parts, cells = re.sub(r"([$€£]) +", r"\1", line).split(), list[str]()
        while parts and (_CELL.fullmatch(parts[-1]) or parts[-1] in "$€£%"):
            cells.append(parts.pop())
        cells = [cell for cell in reversed(cells) if cell not in "$€£%"]
        if parts or not rows:
            rows.append(([line], " ".join(parts), cells))
        else:
            rows[-1][0].append(line)
            rows[-1][2].extend(cells)
    rebuilt, years, caption = [], list[str](), None
    for lines, label, cells in rows:
        text = "".join(lines)
        figures = [_scaled(f" {cell}", _scale(label, caption)) for cell in cells]
        if len(cells) > 1 and all(map(YEAR.fullmatch, cells)):
            years, caption = cells, stated_scale(label) or caption
            text = f"{label} {' '.join(cells)}\n\n"
        elif years and len(cells) == len(years):
            text = "".join(
                f"\n{label} in {year} was{one}.\n" for year, one in zip(years, figures, strict=True)
            )
        elif caption and label and lines[1:] and cells:
            text = f"\n{label}:{','.join(figures)}.\n"
        else:
            caption = stated_scale(label) or caption
        rebuilt.append(text)
    return "".join(rebuilt)
