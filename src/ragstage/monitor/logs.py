"""Reads logs from where the last reading stopped, even if they were rotated or compressed since."""

import glob
import hashlib
import io
import math
import os
import re
import stat
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from ragstage.errors import InputError
from ragstage.formats.layouts import KNOWN_COLUMNS
from ragstage.formats.limits import MAX_RECORD_BYTES, MEGABYTE
from ragstage.formats.reading import open_bytes, suffix_of
from ragstage.formats.tables import WORKBOOK_SUFFIXES, Row, read_rows
from ragstage.monitor.records import LogPosition

_BATCH_BYTES, _BATCH_ROWS = 4 * MEGABYTE, 5000
_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".yaml", ".yml", *WORKBOOK_SUFFIXES)
_LOG_NAME = re.compile(r"[^.].*\.(jsonl?|ndjson|log)([._-]\d[\w.:-]*)?(\.gz)?", re.IGNORECASE)
# A list, an object that is spread over lines, UTF-16 or UTF-32, or lines that end in a bare carriage return.
_DOCUMENT = re.compile(
    rb"(\xef\xbb\xbf)?\s*(\[\s*[{\]]|\{\s*\n)|\xff\xfe|(\x00\x00)?\xfe\xff|.?\x00[^\x00]\x00|[^\r\n]*\r+\{"
)


class LogBatch(NamedTuple):
    """A part of a file, and the position to save once it is dealt with."""

    name: str
    path: str
    position: LogPosition | None
    lines: Sequence[tuple[int, bytes]] = ()
    rows: Sequence[Row] = ()
    unfinished: bool = False
    """Whether the file ends in a part of a line, which is left for the next reading."""
    size: int | None = None


class Logs:
    """A set of log files. `fresh` is the start position; a log read with other settings is read again.

    No file stays open between readings, since on Windows that would keep it from being rotated.
    """

    def __init__(
        self, sources: Sequence[str], positions: Mapping[str, LogPosition], fresh: LogPosition
    ) -> None:
        self._sources, self._fresh = sources, fresh
        self._positions = {
            path: position
            for path, position in positions.items()
            if position.sample >= fresh.sample
            and position.columns == fresh.columns
            and fresh.encoding in (None, position.encoding)
        }
        self._before = dict(self._positions)
        self._last_seen: dict[Path, os.stat_result] = {}

    def absent(self) -> list[str]:
        return [source for source in self._sources if not any(path.exists() for path in _expanded(source))]

    def were_read_before(self) -> bool:
        """Whether any of the logs has been read before."""
        return any(_key(path) in self._positions for source in self._sources for path in _expanded(source))

    def new_batches(self) -> Iterator[LogBatch]:
        """Yields all that was written since the last call."""
        self._before = dict(self._positions)
        for path in dict.fromkeys(path for source in self._sources for path in _expanded(source)):
            for file in dict.fromkeys((*self._renamed(path), *self._rotated(path), path)):
                try:
                    yield from self._read(file)
                except InputError:
                    if file.exists():  # else it was rotated away just now
                        raise

    def _renamed(self, path: Path) -> list[Path]:
        """Finds the file that was the log at the last reading, under any other name in its folder."""
        before = self._last_seen.pop(path, None)
        with suppress(OSError):
            self._last_seen[path] = path.stat()
        if before is None or (path in self._last_seen and os.path.samestat(before, self._last_seen[path])):
            return []
        begun = {position.head for position in self._before.values()}
        with suppress(OSError, InputError), os.scandir(path.parent) as others:
            same = [Path(other) for other in others if other.inode() == before.st_ino and other.is_file()]
            return [other for other in same if _first_line_hash(other) in begun]  # a number may be used again
        return []

    def _rotated(self, path: Path) -> list[Path]:
        """Returns the earlier files of this log that may hold unread lines, oldest first."""
        last = self._positions.get(_key(path))
        if last is None or not path.parent.is_dir():
            return []
        stem, suffix = re.escape(path.stem), re.escape(path.suffix)
        pattern = re.compile(rf"{stem}({suffix}[._-](\d[\w.:-]*|old)|[._-]\d[\w.:-]*{suffix})(\.gz)?")
        unread, heads_here = {}, set()
        for other in (other for other in path.parent.iterdir() if pattern.fullmatch(other.name)):
            with suppress(OSError, InputError):
                if self._is_read(other, status := other.stat()):
                    heads_here.add(self._positions[_key(other)].head)
                else:
                    heads_here.add(head := _first_line_hash(other))
                    unread[other] = (status.st_mtime_ns, head)
        begun = {position.head for position in self._before.values()} - {""}
        # Files that were written and rotated between two readings come after the one that was being read.
        since = last.modified if last.head and last.head in heads_here else math.inf
        wanted = [other for other, (time, head) in unread.items() if head in begun or time >= since]
        return sorted(wanted, key=unread.__getitem__)

    def _is_read(self, path: Path, status: os.stat_result) -> bool:
        known = self._positions.get(_key(path))
        return known is not None and (known.size, known.modified) == (status.st_size, status.st_mtime_ns)

    def _read(self, path: Path) -> Iterator[LogBatch]:
        try:
            status = path.stat()
        except FileNotFoundError:
            return
        except OSError as error:
            raise InputError(f"{path}: cannot be read: {error.strerror}.") from error
        if not stat.S_ISREG(status.st_mode):  # a pipe can be opened only once, and has no position
            with open_bytes(path) as file:
                yield from (batch._replace(position=None) for batch in _batches(path, file, self._fresh))
        elif self._is_read(path, status):
            return
        elif _is_document(path):
            rows = read_rows(path, (*KNOWN_COLUMNS, "time", *self._fresh.columns.values()))
            while part := list(islice(rows, _BATCH_ROWS)):
                yield LogBatch(str(path), _key(path), None, rows=part)
            whole = replace(self._fresh, modified=status.st_mtime_ns, size=status.st_size)
            yield LogBatch(str(path), _key(path), whole)
            self._positions[_key(path)] = whole
        else:
            yield from self._read_lines(path, status)

    def _read_lines(self, path: Path, status: os.stat_result) -> Iterator[LogBatch]:
        if not (head := _first_line_hash(path)):
            return
        known = [p for p in (*self._positions.values(), *self._before.values()) if p.head == head]
        starts = sorted({p.offset: p for p in known}.values(), key=lambda position: -position.offset)
        for start in (*starts, replace(self._fresh, head=head)):
            with open_bytes(path) as file:
                if not _resume_at(file, start):
                    continue
                start = replace(start, sample=self._fresh.sample, modified=status.st_mtime_ns, size=None)
                for batch in _batches(path, file, start, status.st_size):
                    yield batch
                    self._positions[batch.path] = batch.position or start
                return


def _expanded(source: str) -> list[Path]:
    path = Path(source)
    if path.is_dir():
        return sorted(file for file in path.iterdir() if _LOG_NAME.fullmatch(file.name) and file.is_file())
    if not path.exists() and glob.has_magic(source):
        return sorted(file for file in map(Path, glob.glob(source)) if file.is_file())  # noqa: PTH207
    return [path]


def _key(path: Path) -> str:
    return os.fsencode(path.absolute()).decode(errors="replace")


def _is_document(path: Path) -> bool:
    """Whether the file has to be read as a whole, and not line by line."""
    with open_bytes(path) as file:
        start = file.peek()[:65536]
    ends_open = suffix_of(path) == ".json" and start.partition(b"\n")[0].rstrip().endswith((b"[", b"{", b","))
    return suffix_of(path) in _TABLE_SUFFIXES or ends_open or bool(_DOCUMENT.match(start))


def _first_line_hash(path: Path) -> str:
    with open_bytes(path) as file:
        first = next((line for line in iter(partial(file.readline, MEGABYTE), b"") if line.strip()), None)
    return hashlib.sha256(first.strip()).hexdigest()[:24] if first else ""


def _resume_at(file: "io.BufferedReader[Any]", position: LogPosition) -> bool:
    """Moves to the position, and tells whether the line before it is the one that was read there."""
    skip = position.offset - position.last_length
    if file.seekable():
        file.seek(skip)
    else:
        while skip and (skipped := file.read(min(skip, MEGABYTE))):
            skip -= len(skipped)
    return zlib.crc32(file.read(position.last_length)) == position.last_checksum


def _batches(
    path: Path, file: "io.BufferedReader[Any]", start: LogPosition, size: int | None = None
) -> Iterator[LogBatch]:
    lines: list[tuple[int, bytes]] = []
    offset, number, last, begun = start.offset, start.lines, b"", start.offset

    def batch(*, at_end: bool = False, unfinished: bool = False) -> LogBatch:
        position = replace(start, offset=offset, lines=number, size=size if at_end else None)
        if last:
            position = replace(position, last_length=len(last), last_checksum=zlib.crc32(last))
        return LogBatch(str(path), _key(path), position, lines, unfinished=unfinished, size=size)

    while piece := (line := file.readline(MAX_RECORD_BYTES + 1)):
        length = len(line)
        while length > MAX_RECORD_BYTES and not piece.endswith(b"\n") and (piece := file.readline(MEGABYTE)):
            length += len(piece)  # the rest of a line that is too long is not held
        if not (piece.endswith(b"\n") or _is_whole(line)):
            yield batch(unfinished=True)
            return
        # The break of a line that was read without one is no line of its own.
        number += not (offset == start.offset > 0 and line.isspace())
        offset, last = offset + length, piece
        if not line.isspace():
            lines.append((number, line))
        if offset - begun >= _BATCH_BYTES or len(lines) >= _BATCH_ROWS:
            yield batch()
            lines, begun = [], offset
    yield batch(at_end=True)


def _is_whole(line: bytes) -> bool:
    """Tells whether a line with no line break is complete: no part of a JSON object is valid JSON."""
    try:
        return (
            line.isspace() or msgspec.json.decode(line.lstrip(b"\xef\xbb\xbf"), type=msgspec.Raw) is not None
        )
    except (ValueError, RecursionError):
        return line.rstrip().endswith(b"}") and b"NaN" in line and line.count(b"{") == line.count(b"}")
