"""Decodes files. Unicode needs no option, and any other encoding must be named by the user."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from ragstage.errors import InputError

_named: ContextVar[str | None] = ContextVar("encoding", default=None)


@contextmanager
def reading_as(encoding: str | None) -> Iterator[None]:
    """Within this block, files that are not Unicode are read in `encoding`. None changes nothing."""
    try:
        "a".encode("utf-8" if encoding is None else encoding)
    except (LookupError, TypeError, ValueError):
        raise InputError(
            f"There is no encoding '{encoding}'. Give a name such as windows-1250, windows-1252 or shift_jis."
        ) from None
    token = _named.set(encoding or _named.get())
    try:
        yield
    finally:
        _named.reset(token)


def named_encoding() -> str | None:
    return _named.get()


def decode(data: bytes, name: str, first_line: int = 1, *, unicode_only: bool = False) -> str:
    """Decodes a file, or its lines from `first_line` on."""
    return _text_and_encoding(data, name, first_line, unicode_only)[0]


def as_utf8(file: "io.BufferedReader[Any]", name: str) -> "io.BufferedReader[Any]":
    """Returns the stream as UTF-8, for a reader that takes it piece by piece.

    With a named encoding it is read whole, since one line of a legacy file can be valid UTF-8 by chance.
    """
    if not _named.get() and json.detect_encoding(file.peek()[:4]) == "utf-8":
        return file
    return io.BufferedReader(io.BytesIO(decode(file.read(), name).encode()))


def encode_like(original: bytes, text: str, name: str) -> bytes:
    """Encodes the edited text of a file in the file's own encoding."""
    before, encoding = _text_and_encoding(original, name)
    edited = text.encode(encoding, "replace")
    if before.encode(encoding, "replace") != original or decode(edited, name) != text:
        raise InputError(
            f"{name}: the change cannot be saved in the file's encoding, {encoding}, so the file is left as "
            "it is. Save it as UTF-8."
        )
    return edited


def _text_and_encoding(
    data: bytes, name: str, first_line: int = 1, unicode_only: bool = False
) -> tuple[str, str]:
    encodings: list[str] = [json.detect_encoding(data)]  # UTF-8, unless it starts as UTF-16 or UTF-32
    if encodings == ["utf-8"] and not unicode_only and (named := _named.get()):
        # UTF-16 without a byte-order mark can be valid UTF-8, with zero bytes in it.
        encodings = [named] if b"\0" in data and b"\0" in "a".encode(named) else ["utf-8", named]
    for encoding in encodings:
        try:
            return data.decode(encoding), encoding
        except UnicodeDecodeError as error:
            before = error.object[: error.start].decode(encoding, "replace")
    line = first_line + before.count("\n") + before.count("\r") - before.count("\r\n")
    if encodings == ["utf-8"]:
        advice = "" if unicode_only else ", or name its encoding, such as --encoding windows-1250"
        raise InputError(f"{name}, line {line}: is not UTF-8. Save it as UTF-8{advice}.")
    advice = ", or give another --encoding" if encoding == _named.get() else ""
    raise InputError(
        f"{name}, line {line}: is not valid {encoding.removesuffix('-sig')}. Save it as UTF-8{advice}."
    )
