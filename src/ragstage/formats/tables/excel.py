"""Excel and OpenDocument workbooks, with each cell read as the sheet shows it."""

import io
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from decimal import ROUND_HALF_UP, Decimal, localcontext
from typing import Any

from ragstage.errors import InputError
from ragstage.formats.limits import MAX_SHEET_CELLS, checked_archive
from ragstage.formats.rows import NumberedCells, Row, column_key, find_header, rows_under

_PERCENT = re.compile(r"[#,0]+(?:\.(0+))?\\?( ?)%")
_ZERO_PADDED = re.compile(r"0{2,}")
_CONTROL_CHARACTER = re.compile(r"_x(00[01][0-9A-F])_")
_STRICT = b"purl.oclc.org/ooxml/"


class _FormulaError(str):
    """A cell that shows an error such as #REF!, as opposed to text that was typed."""


def excel_rows(data: bytes, name: str, expected: Collection[str], sheet: str | None) -> Iterator[Row]:
    """Yields the rows of the named sheet, or else of the visible sheet whose header fits best."""
    is_xlsx = data.startswith(b"PK") and "xl/workbook.xml" in checked_archive(name, data).namelist()
    try:
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns of each feature that it skips
            found = _xlsx_sheets(data) if is_xlsx else _other_sheets(data)
            if sheet and sheet not in found:
                raise InputError(f"{name}: has no sheet '{sheet}', only: {', '.join(found)}.")
            wanted = [sheet] if sheet else [title for title, (visible, _) in found.items() if visible]
            sheets = {title: lines for title in wanted if (lines := _filled_rows(found[title][1], name))}
    except InputError:
        raise
    except Exception as error:  # the parsers raise many kinds of error on a damaged file
        raise InputError(
            f"{name}: the workbook is damaged or has a password. Save it again as .xlsx, without a password."
        ) from error
    if not sheets:
        return
    headers = {title: find_header(lines, expected) for title, lines in sheets.items()}
    most = max(hits for _, hits in headers.values())
    best, *rivals = (title for title, (_, hits) in headers.items() if hits == most)
    if rivals and most:
        raise InputError(
            f"{name}: the sheets '{best}' and '{rivals[0]}' both fit. Name one, as in \"{name}#{best}\"."
        )
    header, *lines = sheets[best][headers[best][0] :]
    for row in rows_under(header, lines, f"{name}, sheet '{best}', row"):
        for column, cell in row.values.items():
            if isinstance(cell, _FormulaError):
                if column_key(column) in expected:
                    raise InputError(f"{row.place}: '{column}' shows {cell}, an error. Fix or clear it.")
                row.values[column] = None
        yield row


_Sheets = dict[str, tuple[bool, Iterator[list[str | None]]]]
"""For each sheet's title: whether it is visible, and its rows, which are read on demand."""


def _xlsx_sheets(data: bytes) -> _Sheets:
    from openpyxl import load_workbook

    def shown(cell: Any) -> str | None:
        if cell.value is None:
            return None
        return (
            _FormulaError(cell.value) if cell.data_type == "e" else _as_shown(cell.value, cell.number_format)
        )

    def rows(sheet: Any) -> Iterator[list[str | None]]:
        sheet.reset_dimensions()  # some programs record a wrong size, which would cut the table short
        yield from (list(map(shown, cells)) for cells in sheet.iter_rows())

    workbook = load_workbook(_transitional(data), read_only=True, data_only=True, keep_links=False)
    return {sheet.title: (sheet.sheet_state == "visible", rows(sheet)) for sheet in workbook.worksheets}


def _transitional(data: bytes) -> io.BytesIO:
    """Gives a workbook saved as Strict Open XML the usual namespaces, which are all that openpyxl knows."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    if _STRICT not in archive.read("xl/workbook.xml"):
        return io.BytesIO(data)
    with zipfile.ZipFile(converted := io.BytesIO(), "w") as copy:
        for member in archive.namelist():
            content = re.sub(
                _STRICT + rb"(\w+)/", rb"schemas.openxmlformats.org/\1/2006/", archive.read(member)
            )
            copy.writestr(member, content)
    return converted


def _other_sheets(data: bytes) -> _Sheets:
    """Reads .xls, .xlsb and .ods. This library does not give number formats."""
    from python_calamine import CellError, SheetVisibleEnum, load_workbook

    def rows(title: str) -> Iterator[list[str | None]]:
        for cells in workbook.get_sheet_by_name(title).to_python(False, preserve_errors=True):
            yield [
                _FormulaError(cell.value) if isinstance(cell, CellError) else _as_shown(cell)
                for cell in cells
            ]

    workbook = load_workbook(io.BytesIO(data))
    return {
        sheet.name: (sheet.visible == SheetVisibleEnum.Visible, rows(sheet.name))
        for sheet in workbook.sheets_metadata
    }


def _filled_rows(rows: Iterator[list[str | None]], name: str) -> list[NumberedCells]:
    """Returns the rows that hold anything, all padded to one width."""
    filled, width = [], 0
    for number, cells in enumerate(rows, 1):
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            filled.append((number, cells))
            width = max(width, len(cells))
        if number * (width if cells else 1) > MAX_SHEET_CELLS:
            raise InputError(
                f"{name}: a sheet reaches row {number:,} and column {width:,}, past the limit of "
                f"{MAX_SHEET_CELLS:,} cells. Delete the stray cells, or save the table as CSV."
            )
    return [(number, cells + [None] * (width - len(cells))) for number, cells in filled]


def _as_shown(value: object, number_format: str = "") -> str:
    if isinstance(value, str):
        return _CONTROL_CHARACTER.sub(lambda escape: chr(int(escape[1], 16)), value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value).lower().removesuffix(" 00:00:00")  # true, false, a date or a time
    # A spreadsheet shows 15 digits, which hides the rounding error in 0.1 + 0.2, and rounds halves up.
    number = Decimal(int(value) if value == int(value) else f"{value:.15g}")
    positive_format = number_format.partition(";")[0]
    with localcontext(rounding=ROUND_HALF_UP):
        if percent := _PERCENT.fullmatch(positive_format):
            return f"{100 * number:.{len(percent[1] or '')}f}{percent[2]}%"
        if _ZERO_PADDED.fullmatch(positive_format):
            return f"{number:0{len(positive_format)}.0f}"
    return f"{number:f}"
