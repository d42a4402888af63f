"""The reply cache as one file, for CI to keep between jobs: gzipped JSON Lines after a header."""

import gzip
import io
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from ragstage.errors import InputError
from ragstage.formats.outputs import SAVED_CACHE, write_output

_HEADER = b'{"ragstage_cache":1}\n'
_LONGEST_LINE = 50_000_000


def write_cache_file(path: Path, items: Iterable[tuple[str, bytes]]) -> int:
    """Returns how many were written. The same items give the same bytes, so CI can key on a hash."""
    packed, written = io.BytesIO(), 0
    with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=6, mtime=0) as file:
        file.write(_HEADER)
        for key, value in items:
            file.write(msgspec.json.encode((key, value.decode())) + b"\n")
            written += 1
    write_output(path, packed.getvalue(), SAVED_CACHE)
    return written


def read_cache_file(path: Path) -> Iterator[tuple[str, bytes]]:
    if not _is_cache_file(path):
        raise InputError(f"{path} is no file that this version of 'ragstage cache save' writes.")
    decoder = msgspec.json.Decoder(tuple[str, str])
    try:
        with gzip.open(path) as file:
            file.readline()
            while line := file.readline(_LONGEST_LINE):
                key, value = decoder.decode(line)
                yield key, value.encode()
    except (OSError, EOFError, zlib.error, ValueError) as error:
        raise InputError(
            f"{path} is damaged ({error}). Nothing was restored. Delete it, and save again."
        ) from None


def _is_cache_file(path: Path) -> bool:
    try:
        with gzip.open(path) as file:
            return file.read(len(_HEADER)) == _HEADER
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return False
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None
