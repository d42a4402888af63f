"""Checks HTTP headers before they are sent, since a client's own error can quote a secret."""

from collections.abc import Mapping

UNSENDABLE = "holds a line break or a character that is not ASCII"


def _is_sendable(text: str) -> bool:
    return text.isascii() and text.replace("\t", " ").isprintable()


def first_unsendable(headers: Mapping[str, object]) -> str | None:
    return next((name for name, value in headers.items() if not _is_sendable(f"{name}{value}")), None)
