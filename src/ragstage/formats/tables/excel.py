"""Excel and OpenDocument workbooks."""

from collections.abc import Collection, Iterator

from ragstage.errors import InputError
from ragstage.formats.rows import Line, Row, find_header, rows_under
from ragstage.formats.tables.excel_cells import prepared_workbook

_MIDNIGHT = " 00:00:00"


def excel_rows(data: bytes, name: str, expected: Collection[str], sheet: str | None) -> Iterator[Row]:
    """The rows of the sheet that is named, or else of the one whose header fits best."""
    if data.startswith(b"PK"):
        data = prepared_workbook(data, name)
    sheets = {title: lines for title, lines in _sheets(data, name, sheet) if lines}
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
    yield from rows_under(header, lines, f"{name}, sheet '{best}', row")


def _sheets(data: bytes, name: str, wanted: str | None) -> Iterator[tuple[str, list[Line]]]:
    import fastexcel

    try:
        workbook = fastexcel.read_excel(data)
        if wanted and wanted not in workbook.sheet_names:
            raise InputError(f"{name}: has no sheet '{wanted}', only: {', '.join(workbook.sheet_names)}.")
        for title in [wanted] if wanted else workbook.sheet_names:
            sheet = workbook.load_sheet(title, header_row=None, skip_rows=0, dtypes="string")
            if wanted or sheet.visible == "visible":
                rows = enumerate(sheet.to_polars().iter_rows(), 1)
                yield title, [(number, list(map(_as_shown, cells))) for number, cells in rows if any(cells)]
    except fastexcel.FastExcelError as error:
        raise InputError(
            f"{name}: cannot be read as a workbook. Save it again as .xlsx, without a password."
        ) from error


def _as_shown(cell: str | None) -> str | None:
    return cell.removesuffix(_MIDNIGHT) if cell and len(cell) == len("2000-01-01" + _MIDNIGHT) else cell
