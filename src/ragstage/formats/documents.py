"""Extracts the text of a document: Markdown, plain text, HTML, PDF or Word."""

import io
import logging
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ragstage.errors import InputError, MissingExtraError
from ragstage.formats.encoding import decode
from ragstage.formats.limits import checked_archive, too_large_unpacked, unpacked_allowance
from ragstage.formats.reading import read_bytes, suffix_of
from ragstage.formats.values import well_formed

_BLOCKS = ("p div section article li dt dd tr h1 h2 h3 h4 h5 h6 pre blockquote br title caption").split()  # noqa: SIM905
_PARAGRAPH_MARK = "\u2029"


def _html(data: bytes, name: str) -> str:
    from bs4 import BeautifulSoup

    page = BeautifulSoup(decode(data, name), "html.parser")
    for hidden in page(["script", "style", "template", "noscript"]):
        hidden.decompose()
    for tag in page([*_BLOCKS, "td", "th"]):
        edge = " " if tag.name in ("td", "th") else _PARAGRAPH_MARK
        tag.insert(0, edge)
        tag.append(edge)
    paragraphs = (re.sub(r"\s+", " ", part).strip() for part in page.get_text().split(_PARAGRAPH_MARK))
    return "\n\n".join(filter(None, paragraphs))


def _pdf(data: bytes, name: str) -> str:
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.ERROR)  # it logs every defect that it works around
    pages, size = [], 0
    for page in PdfReader(io.BytesIO(data)).pages:
        pages.append(page.extract_text())
        if (size := size + len(pages[-1])) > unpacked_allowance(len(data)):
            raise too_large_unpacked(name, unpacked_allowance(len(data)))
    return "\n\n".join(pages)


def _word(data: bytes, name: str) -> str:
    from docx import Document

    checked_archive(name, data)
    return "\n\n".join(filter(str.strip, _word_blocks(Document(io.BytesIO(data)))))


def _word_blocks(holder: Any) -> Iterator[str]:
    """Yields the paragraphs and table rows of a document or a cell."""
    for block in holder.iter_inner_content():
        if hasattr(block, "rows"):
            for row in block.rows:  # a merged cell is listed once for each column that it spans
                yield " ".join("\n".join(_word_blocks(cell)) for cell in dict.fromkeys(row.cells))
        else:
            yield block.text


_READERS: dict[str, Callable[[bytes, str], str]] = {
    **dict.fromkeys((".md", ".markdown", ".mdx", ".txt", ".text", ".rst", ".adoc"), decode),
    **dict.fromkeys((".html", ".htm", ".xhtml"), _html),
    ".pdf": _pdf,
    ".docx": _word,
}


def is_document(path: Path) -> bool:
    return suffix_of(path) in _READERS


def read_document(path: Path) -> str:
    data = read_bytes(path)
    try:
        text = _READERS[suffix_of(path)](data, str(path))
    except ImportError:
        raise MissingExtraError("documents", f"Reading {path}") from None
    except InputError:
        raise
    except Exception as error:  # these parsers raise many kinds of error on a damaged file
        raise InputError(
            f"{path}: cannot be read ({error}). Save it again without a password, or move it away."
        ) from error
    # Line ends as Python reads them, since that is what the offsets of a span count.
    return well_formed(text).replace("\r\n", "\n").replace("\r", "\n")
