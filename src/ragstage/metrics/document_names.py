"""Whether a label and a pipeline mean the same document, which they often spell differently."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

_EXTENSION = re.compile(
    r"\.(?:mdx?|markdown|txt|rst|adoc|html?|pdf|docx?|pptx?|xlsx?|csv|jsonl?|xml)(?:[#?][^#?/]*+)?$",
    re.IGNORECASE,
)
_SEPARATORS = re.compile(r"[\s_-]+")
_GENERATED = {
    "number": re.compile(r"\d+"),
    "hash": re.compile(
        r"(?:[a-z]{1,12}[-_:](?![\d-]{1,20}$))?(?=\D{0,32}\d)(?:[0-9a-f-]{8,}|[0-9a-z]{16,})", re.IGNORECASE
    ),
    "serial": re.compile(r"(?:d|doc|document|file|id|node|page|source)[-_: ]?\d+", re.IGNORECASE),
}


class _Name(NamedTuple):
    path: str
    """With a slash before each part, and without the file's extension."""
    style: str
    is_file: bool


@lru_cache(maxsize=65536)
def _parsed(doc_id: str) -> _Name:
    path = unquote(doc_id).replace("\\", "/").removeprefix("./").strip("/")
    path, is_file = _EXTENSION.subn("", path)
    last = path.rpartition("/")[2]
    for style, pattern in _GENERATED.items():
        if pattern.fullmatch(last):
            return _Name("/" + path, style, bool(is_file))
    style = "title" if " " in last and not is_file else "name"
    return _Name("/" + _SEPARATORS.sub(" ", path.casefold()), style, bool(is_file))


def file_key(doc_id: str) -> str:
    """What any two spellings of one document's name share."""
    return _parsed(doc_id).path.rpartition("/")[2]


def same_document(label: str, document: str | None) -> bool:
    """Whether the names differ in no more than leading folders, extension, case and separators."""
    if document is None or label == document:
        return document is not None
    ours, theirs = _parsed(label), _parsed(document)
    return theirs.path.endswith(ours.path) or (ours.is_file and ours.path.endswith(theirs.path))


def can_compare(label: str, document: str) -> bool:
    """Whether the names are of one style. A file name says nothing about a UUID, a number or a title."""
    return _parsed(label).style == _parsed(document).style


def may_be_same(label: str | None, document: str | None) -> bool:
    """False only where the names show two different documents."""
    return not (label and document) or same_document(label, document) or not can_compare(label, document)
