"""What the workbook reader does not do: show 10% and 007 as the sheet shows them, and refuse a vast grid."""

import io
import re
import zipfile
from functools import partial
from html import unescape

from ragstage.errors import InputError
from ragstage.formats.limits import MAX_SHEET_CELLS, checked_archive

_BUILT_IN = {b"9": "0%", b"10": "0.00%"}
_DECLARED = re.compile(rb'<numFmt\b(?=[^<>]*numFmtId="(\d+)")[^<>]*formatCode="([^"]*)"')
_CELL_STYLES = re.compile(rb"<cellXfs\b.*?(?:</cellXfs>|\Z)", re.DOTALL)
_STYLE = re.compile(rb'<xf\b(?:[^<>]*?numFmtId="(\d+)")?')
_PERCENT = re.compile(r"[#,0]+(?:\.(0+))?\\?( ?)%")
_PADDED = re.compile(r"0{2,}")
_NUMBER_CELL = re.compile(rb'<c (r="\w+") s="(\d+)"(?: t="n")?><v>(-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)</v>')
_FILLED_CELL = re.compile(rb'<c\b(?>[^<>]*?\br="([A-Z]+)(\d{1,9})")[^<>]*(?<!/)>')


def prepared_workbook(data: bytes, name: str) -> bytes:
    """The workbook, with the numbers that it shows as percentages or with leading zeros turned into text."""
    archive = checked_archive(name, data)
    try:
        parts = {member: archive.read(member) for member in archive.namelist()}
    except Exception as error:  # each compression method has errors of its own
        raise InputError(f"{name}: the workbook is damaged. Save it again.") from error
    sheets = [member for member in parts if member.startswith("xl/worksheets/") and member.endswith(".xml")]
    for sheet in sheets:
        _check_extent(parts[sheet], name)
    if not (formats := _formats_by_style(parts.get("xl/styles.xml", b""))):
        return data
    for sheet in sheets:
        parts[sheet] = _NUMBER_CELL.sub(partial(_as_shown, formats), parts[sheet])
    with zipfile.ZipFile(rewritten := io.BytesIO(), "w") as copy:
        for member, content in parts.items():
            copy.writestr(member, content)
    return rewritten.getvalue()


def _check_extent(sheet: bytes, name: str) -> None:
    """The reader sets memory aside for every cell up to the farthest one, filled or not."""
    rows, letters = 0, set()
    for cell in _FILLED_CELL.finditer(sheet):
        letters.add(cell[1])
        rows = max(rows, int(cell[2]))
    last = max(letters, key=lambda column: (len(column), column), default=b"")
    columns = sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(last[:9])))
    if rows * columns > MAX_SHEET_CELLS:
        raise InputError(
            f"{name}: a sheet reaches to cell {last.decode()}{rows}, past the limit of {MAX_SHEET_CELLS:,} "
            "cells. Delete the stray cells, or save the table as CSV."
        )


def _formats_by_style(styles: bytes) -> dict[int, str]:
    codes = _BUILT_IN | {
        key: unescape(code.decode(errors="replace")) for key, code in _DECLARED.findall(styles)
    }
    listed = _CELL_STYLES.search(styles)
    by_style = enumerate(codes.get(key, "") for key in _STYLE.findall(listed[0] if listed else b""))
    return {style: code for style, code in by_style if _PERCENT.fullmatch(code) or _PADDED.fullmatch(code)}


def _as_shown(formats: dict[int, str], cell: re.Match[bytes]) -> bytes:
    if (code := formats.get(int(cell[2][:9]))) is None:
        return cell[0]
    if percent := _PERCENT.fullmatch(code):
        shown = f"{100 * float(cell[3]):.{len(percent[1] or '')}f}{percent[2]}%"
    else:
        shown = f"{float(cell[3]):0{len(code)}.0f}"
    return b'<c %b t="str"><v>%b</v>' % (cell[1], shown.encode())
