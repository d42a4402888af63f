"""Writes CSV whose text a spreadsheet neither runs as a formula nor converts."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

LONGEST_CELL = 32_000
"""Excel holds 32,767 characters in a cell, and spills what is longer into the rows below."""

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# Text that would come back as something else: 007 as 7, 1e5 as 100000, 3-4 and MAR1 as dates.
_CONVERTED = re.compile(
    rf"\s*(?:true|false|(?![1-9]\d{{0,10}}$|0$)(?=.*\d)(?:[\d\s.,:/%$€£()-]|e[+-]?(?=\d)|[ap]m|{_MONTH})++)\s*",
    re.IGNORECASE,
)

Cell = str | float | None


def csv_bytes(rows: Iterable[Sequence[Cell]]) -> bytes:
    """Encodes rows as CSV, with the byte order mark that tells Excel that it is UTF-8."""
    text = io.StringIO(newline="")
    # Text is always quoted, so that a semicolon in it starts no new cell where that is the separator.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([defused(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    return text.getvalue().encode("utf-8-sig", "replace")


def defused(text: str) -> str:
    """Puts an apostrophe before text that a spreadsheet would run or convert."""
    return f"'{text}" if _is_risky(text.lstrip("'")) else text


def restored(cell: str) -> str:
    """Undoes `defused`."""
    return cell[1:] if cell.startswith("'") and _is_risky(cell.lstrip("'")) else cell


def _is_risky(text: str) -> bool:
    return bool(_FORMULA.match(text) or (len(text) < 100 and _CONVERTED.fullmatch(text)))
