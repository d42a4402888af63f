"""Opening a file, gzipped or not."""

import gzip
import io
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeGuard

from ragstage.errors import InputError
from ragstage.formats.encoding import decode
from ragstage.formats.limits import MAX_PACKING_RATIO, MEGABYTE, too_large_unpacked, unpacked_allowance

_GZIP_MAGIC = b"\x1f\x8b"


class _LimitedGzipReader(io.RawIOBase):
    def __init__(self, file: BinaryIO, name: str) -> None:
        self._packed = gzip.GzipFile(fileobj=file)
        self._file, self._name = file, name
        self._may_look_ahead = file.seekable()
        self._allowance = unpacked_allowance(os.fstat(file.fileno()).st_size)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._packed.readinto(buffer)
        reached = position = self._packed.tell()
        if self._may_look_ahead and position > MEGABYTE + MAX_PACKING_RATIO * self._file.tell():
            # This may be a gzip bomb. Finding its end takes a second; parsing up to the limit takes minutes.
            self._may_look_ahead = False
            reached = self._packed.seek(self._allowance + 1)
            self._packed.seek(position)
        if reached > self._allowance:
            raise too_large_unpacked(self._name, self._allowance)
        return size


@contextmanager
def open_bytes(path: str | os.PathLike[str]) -> Iterator["io.BufferedReader[Any]"]:
    """Opens a file, and unpacks it within the limit if it is gzipped. Any failure is an `InputError`."""
    try:
        with io.BufferedReader(io.FileIO(path), MEGABYTE) as file:
            packed = file.peek().startswith(_GZIP_MAGIC)
            yield io.BufferedReader(_LimitedGzipReader(file, str(path)), MEGABYTE) if packed else file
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


def read_text(path: str | os.PathLike[str], *, unicode_only: bool = False) -> str:
    return decode(read_bytes(path), str(path), unicode_only=unicode_only)


def is_path(source: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(source, str | os.PathLike)


def name_of(source: object, otherwise: str) -> str:
    """Returns what messages call a source: its path, or `otherwise` for an object in Python."""
    return str(source) if is_path(source) else otherwise


def suffix_of(path: str | os.PathLike[str]) -> str:
    """Returns the suffix that gives a file's format: ".csv" for "Cases.CSV.gz"."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix
