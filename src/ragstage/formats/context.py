"""Works out a trace's context from its searches and its prompts."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from ragstage.records.trace import Chunk, Chunks, Search
from ragstage.text.prompts import standing_texts


def context_in(prompts: Sequence[str], searches: Sequence[Search], question: str = "") -> Chunks | None:
    """The retrieved text that stands in the prompts. None if there is no prompt, or a chunk has no text."""
    final = _distinct(chunk for search in searches for chunk in search.final or ())
    if not prompts or any(chunk.text is None for chunk in final):
        return None
    chunks = _distinct([*final, *(chunk for search in searches for chunk in search.retrieved or ())])
    texts = [chunk.text or "" for chunk in chunks]
    asked = [question, *(search.query or "" for search in searches)]
    found = standing_texts(texts[: len(final)], "\n".join(prompts), others=texts[len(final) :], ignored=asked)
    return tuple(
        chunks[at] if text == texts[at] else replace(chunks[at], text=text, start=None, end=None)
        for at, text in found
    )


def _distinct(chunks: Iterable[Chunk]) -> list[Chunk]:
    first: dict[object, Chunk] = {}
    for chunk in chunks:
        first.setdefault((chunk.id, chunk.doc_id, chunk.text), chunk)
    return list(first.values())
