"""Opening a file, gzipped or not, and turning its bytes into text."""

import gzip
import io
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from ragstage.errors import InputError
from ragstage.formats.limits import MAX_PACKING_RATIO, MEGABYTE, too_large_unpacked, unpacked_allowance

_GZIP_MAGIC = b"\x1f\x8b"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_MOST_MESS = 0.3
"""Russian, Greek or Chinese that is read as Windows-1252 looks messier than this."""


class _Unpacking(io.RawIOBase):
    def __init__(self, file: BinaryIO, name: str) -> None:
        self._packed = gzip.GzipFile(fileobj=file)
        self._file, self._name = file, name
        self._may_skim = file.seekable()
        self._allowance = unpacked_allowance(os.fstat(file.fileno()).st_size)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._packed.readinto(buffer)
        reached = position = self._packed.tell()
        if self._may_skim and position > MEGABYTE + MAX_PACKING_RATIO * self._file.tell():
            # This packs like a bomb. Finding its end takes a second; parsing up to the limit takes minutes.
            self._may_skim = False
            reached = self._packed.seek(self._allowance + 1)
            self._packed.seek(position)
        if reached > self._allowance:
            raise too_large_unpacked(self._name, self._allowance)
        return size


@contextmanager
def open_bytes(path: str | os.PathLike[str]) -> Iterator["io.BufferedReader[Any]"]:
    """The file's bytes, unpacked within the limit if they are gzipped. Any trouble is an `InputError`."""
    try:
        with io.BufferedReader(io.FileIO(path), MEGABYTE) as file:
            packed = file.peek().startswith(_GZIP_MAGIC)
            yield io.BufferedReader(_Unpacking(file, str(path)), MEGABYTE) if packed else file
    except FileNotFoundError:
        raise InputError(f"{path}: no such file.") from None
    except IsADirectoryError:
        raise InputError(f"{path} is a folder. Name a file in it.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: the gzip data is damaged or cut short. Copy the file again.") from error
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from error


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    with open_bytes(path) as file:
        return file.read()


def read_text(path: str | os.PathLike[str], *, to_change: bool = False) -> str:
    return decode(read_bytes(path), str(path), to_change=to_change)


def decode(data: bytes, name: str, *, to_change: bool = False) -> str:
    """Windows-1252 is a guess, which is never saved over the user's own bytes."""
    import logging

    from charset_normalizer import from_bytes
    from charset_normalizer.md import mess_ratio

    # With no sample to rank them by, the first that decodes wins. Ranked, sound UTF-8 loses now and then,
    # and among more code pages Spanish passes for Windows-1250.
    match = from_bytes(
        data, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None or (match.encoding == "cp1252" and mess_ratio(str(match)[:MEGABYTE], 1) > _MOST_MESS):
        raise InputError(f"{name}: is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    if match.encoding == "cp1252":
        if to_change:
            raise InputError(f"{name}: is not UTF-8, so a change could garble its letters. Save it as UTF-8.")
        logging.getLogger("ragstage").warning(
            "%r is not UTF-8, and was read as Windows-1252. That garbles text in any other encoding, "
            "such as Czech or Polish from Windows. Save it as UTF-8.",
            name,
        )
    return str(match)


def suffix_of(path: str | os.PathLike[str]) -> str:
    """The ending that tells a file's format: ".csv" for "Cases.CSV.gz"."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix
