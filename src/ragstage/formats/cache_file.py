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
    """Writes the items and returns their count. The same items give the same bytes, so CI can hash it."""
    packed, written = io.BytesIO(), 0
    with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=6, mtime=0) as file:
        file.write(_HEADER)
        for key, value in items:
            file.write(msgspec.json.encode((key, value.decode())) + b"\n")
            written += 1
    write_output(path, packed.getvalue(), SAVED_CACHE)
    return written


def read_cache_file(path: Path) -> Iterator[tuple[str, bytes]]:
    decoder = msgspec.json.Decoder(tuple[str, str])
    try:
        with gzip.open(path) as file:
            if file.read(len(_HEADER)) != _HEADER:
                raise ValueError("it has another header")
            while line := file.readline(_LONGEST_LINE):
                key, value = decoder.decode(line)
                yield key, value.encode()
    except (OSError, EOFError, zlib.error, ValueError) as error:
        raise InputError(
            f"{path} is not a readable file from this version of 'ragstage cache save' ({error}). "
            "Nothing was restored. Check the path, or save the cache again."
        ) from None
