"""Limits on the size and depth of files. They are far above real use, and are checked early."""

import io
import zipfile

from ragstage.errors import InputError

MEGABYTE = 1 << 20
MAX_RECORD_BYTES = 32 * MEGABYTE
MAX_DEPTH = 64
"""Levels of lists and objects inside one another."""
FREE_UNPACKED_BYTES = 256 * MEGABYTE
MAX_PACKING_RATIO = 100
"""Past `FREE_UNPACKED_BYTES`, a file may unpack to this many times its size. Real text reaches about ten."""
MAX_SHEET_CELLS = 20_000_000
"""Rows times columns, up to the last cell of a sheet that is filled."""
MAX_ALIAS_VALUES = 1_000_000
"""Values that the aliases of a YAML file may stand for."""

TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep, which is the limit. Flatten it"


def unpacked_allowance(packed_bytes: int) -> int:
    return max(FREE_UNPACKED_BYTES, MAX_PACKING_RATIO * packed_bytes)


def too_large_unpacked(name: str, allowance: int) -> InputError:
    return InputError(
        f"{name}: unpacks to more than {allowance // MEGABYTE:,} MB, the limit for a file of its size. "
        "If it really is that large, save it uncompressed or split it."
    )


def too_large_record(place: str) -> InputError:
    return InputError(
        f"{place}: the record is larger than {MAX_RECORD_BYTES // MEGABYTE} MB, which is the limit. "
        "Split it, or leave out what is not needed."
    )


def checked_archive(name: str, data: bytes) -> zipfile.ZipFile:
    """Opens a zip-based file, such as a workbook or a Word document, and refuses one that is too large."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
    except zipfile.BadZipFile as error:
        raise InputError(
            f"{name}: the file is damaged, or is not what its name says. Save it again."
        ) from error
    if sum(member.file_size for member in archive.infolist()) > (allowance := unpacked_allowance(len(data))):
        raise too_large_unpacked(name, allowance)
    return archive
