"""Reading a corpus: a folder of documents, or a table of documents or chunks."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from ragstage.errors import InputError
from ragstage.formats import retrieval_sets
from ragstage.formats.chunks import SPELLINGS, chunk_from
from ragstage.formats.documents import is_document, read_document
from ragstage.formats.reading import is_path, name_of
from ragstage.formats.tables import column_key, is_listing, rows_from
from ragstage.formats.values import as_mapping, errors_at
from ragstage.records.trace import Chunk

_COLUMNS = [name for names in SPELLINGS.values() for name in names]


def read_corpus(source: Any, notify: Callable[[str], None] = lambda notice: None) -> list[Chunk]:
    """Reads a corpus from a folder, a document, a table, a data frame, or an iterable of chunks.

    `notify` is called with a message about files that were left out or hold no text.
    """
    name = name_of(source, "corpus")
    if is_path(source):
        chunks = _from_path(Path(source), notify)
    elif is_listing(source):
        chunks = _checked((item, f"corpus, item {number}") for number, item in enumerate(source, 1))
    else:
        chunks = _checked(_table(source, name))
    if not any(chunk.text and not chunk.text.isspace() for chunk in chunks):
        raise InputError(
            f"{name}: holds no text. A corpus is a folder of Markdown, text, HTML, PDF or Word files, "
            "or a table with 'id' and 'text'."
        )
    return chunks


def _from_path(path: Path, notify: Callable[[str], None]) -> list[Chunk]:
    if not path.is_dir():
        return [_document(path, path.name)] if is_document(path) else _checked(_table(path, str(path)))
    if table := retrieval_sets.beir_file(path, "corpus"):
        return _checked(_table(table, str(table)))
    files = {file.relative_to(path).as_posix(): file for file in _files_under(path, notify)}
    documents = [_document(file, name) for name, file in files.items() if is_document(file)]
    if others := [name for name, file in files.items() if not is_document(file)]:
        notify(f"{path}: left out {len(others):,} of its files, such as {others[0]}, for their format.")
    if blank := [document.id for document in documents if not (document.text or "").strip()]:
        notify(f"{path}: found no text in {len(blank):,} of its files, such as {blank[0]}. Scans need OCR.")
    return documents


def _files_under(folder: Path, notify: Callable[[str], None]) -> Iterator[Path]:
    walk = os.walk(folder, onerror=lambda error: notify(f"{error.filename}: left out: {error.strerror}."))
    for parent, folders, files in walk:
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for link in filter(Path.is_symlink, (Path(parent, name) for name in folders)):
            notify(f"{link}: left out, since it is a link to a folder. Copy the folder to have it read.")
        # Word keeps a lock file named ~$... beside each open document.
        paths = (Path(parent, name) for name in sorted(files) if not name.startswith((".", "~$")))
        yield from (path for path in paths if path.is_file())


def _document(path: Path, name: str) -> Chunk:
    name = name.removesuffix(".gz")
    return Chunk(read_document(path), id=name, doc_id=name)


def _table(source: Any, name: str) -> Iterator[tuple[Any, str]]:
    for row in rows_from(source, name, _COLUMNS):
        if retrieval_sets.is_llamaindex_set(row.values):
            texts = as_mapping(row.values["corpus"], "corpus")
            yield from (({"id": key, "text": text}, f"{name}, '{key}'") for key, text in texts.items())
        elif "_id" in row.values and "id" not in row.values:  # BEIR, whose labels name these as documents
            yield {"doc_id": row.values["_id"]} | row.values, row.place
        else:
            yield _with_trimmed_ids(row.values) if row.flat else row.values, row.place


def _with_trimmed_ids(cells: dict[str, Any]) -> dict[str, Any]:
    """Strips the spaces around ids. The text keeps its spaces, since spans count its characters."""
    return {
        column: cell.strip() if isinstance(cell, str) and column_key(column).endswith("id") else cell
        for column, cell in cells.items()
    }


def _checked(items: Iterable[tuple[Any, str]]) -> list[Chunk]:
    chunks = []
    for item, place in items:
        with errors_at(place):
            chunk = chunk_from(item)
        if chunk.text is None:
            if not isinstance(item, Mapping) or "text" not in map(column_key, item):
                raise InputError(f"{place}: no field 'text'. Every entry of a corpus needs its text.")
            chunk = msgspec.structs.replace(chunk, text="")
        chunks.append(chunk)
    return chunks
