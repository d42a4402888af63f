"""Looking evidence up in the corpus."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

from msgspec.structs import replace

from ragstage.metrics.document_names import file_key, same_document
from ragstage.metrics.evidence import target_of
from ragstage.metrics.substrings import SubstringIndex
from ragstage.records.case import Evidence
from ragstage.records.trace import Chunk
from ragstage.text.folding import squeeze
from ragstage.text.rendering import readings

_PROBE_LENGTH = 24
_SHORTEST_PROBE = 4
_MOST_HITS = 50
_SAMPLED = 3
_LONGEST_CHUNK = 4000
"""A longer corpus entry is a whole document, which no prompt would get as it is."""


class CorpusIndex:
    """Finds evidence in a corpus, whose entries are whole documents or a pipeline's own chunks."""

    def __init__(self, entries: Sequence[Chunk]) -> None:
        self.entries = entries
        self._by_id: dict[str | None, Chunk] = {entry.id: entry for entry in entries if entry.id}
        self._by_file_name: dict[str, list[Chunk]] = defaultdict(list)
        for entry in entries:
            self._by_file_name[file_key(entry.doc_id or entry.id or "")].append(entry)

    def of_document(self, doc_id: str) -> list[Chunk]:
        candidates = self._by_file_name.get(file_key(doc_id), ())
        exact = [entry for entry in candidates if doc_id == (entry.doc_id or entry.id)]
        return exact or [entry for entry in candidates if same_document(doc_id, entry.doc_id or entry.id)]

    def document_text(self, doc_id: str) -> str | None:
        entries = self.of_document(doc_id)
        return entries[0].text if len(entries) == 1 and not entries[0].start else None

    def complete(self, chunk: Chunk) -> Chunk:
        """Fills in what a chunk that came back as an id alone is missing."""
        if chunk.id is None or (chunk.text is not None and chunk.doc_id is not None):
            return chunk
        entry = self._by_id.get(chunk.id)
        if entry is None or chunk.text not in (None, entry.text) or chunk.start is not None:
            return chunk
        return replace(
            chunk, text=entry.text, doc_id=chunk.doc_id or entry.doc_id, start=entry.start, end=entry.end
        )

    def holders(self, item: Evidence) -> list[Chunk]:
        """The entries that together hold the item; none if it is nowhere in the corpus."""
        return next(filter(None, map(self._holders, item.alternatives)), [])

    def lacks(self, item: Evidence, returned: Sequence[Chunk] = ()) -> bool:
        """Whether the item is known not to be there.

        Chunks that the pipeline `returned` show whether the corpus has its ids: a corpus of documents
        cannot tell about chunk ids, nor one of bare chunks about documents.
        """
        return all(
            not self._holders(plain) and self._can_tell(plain, returned) for plain in item.alternatives
        )

    def chunks_for(self, item: Evidence, returned: Sequence[Chunk]) -> list[Chunk]:
        """The item for a prompt: its real chunks, or else its words with their document's metadata."""
        for plain in item.alternatives:
            holders = self._holders(plain)
            document = holders[0].text or "" if len(holders) == 1 else ""
            if document and (len(document) > _LONGEST_CHUNK or self._were_cut_from_entries(returned)):
                words = (
                    document[plain.start : plain.end] if plain.form == "span" else plain.text or plain.passage
                )
                doc_id = holders[0].doc_id or holders[0].id
                return [replace(holders[0], text=words, doc_id=doc_id) if words else holders[0]]
            if holders:
                return holders
        return []

    def _can_tell(self, item: Evidence, returned: Sequence[Chunk]) -> bool:
        if item.form == "chunk":
            unknown = [chunk for chunk in returned if chunk.id and chunk.id not in self._by_id]
            return self.entries[0].id != self.entries[0].doc_id and not self._has_any(unknown)
        if item.doc_id and (entries := self.of_document(item.doc_id)):
            return item.form != "span" or len(entries) == 1 or entries[0].start is not None
        unknown = [chunk for chunk in returned if chunk.doc_id and not self.of_document(chunk.doc_id)]
        if item.doc_id and self._has_any(unknown):
            return bool(item.text or item.passage) and not self._holders(replace(item, doc_id=None))
        return True

    def _has_any(self, chunks: Sequence[Chunk]) -> bool:
        return any(map(self._sources, chunks[:_SAMPLED]))

    def _were_cut_from_entries(self, chunks: Sequence[Chunk]) -> bool:
        for chunk in (chunk for chunk in chunks[:_SAMPLED] if chunk.text and chunk.id not in self._by_id):
            lengths = [len(squeeze(entry.text or "")) for entry in self._sources(chunk)]
            if lengths and min(lengths) > len(squeeze(chunk.text or "")):
                return True
        return False

    def _sources(self, chunk: Chunk) -> list[Chunk]:
        """The entries that a chunk of the pipeline may have come from, whatever their ids."""
        if chunk.id in self._by_id:
            return [self._by_id[chunk.id]]
        key, entries = squeeze(chunk.text or ""), self.of_document(chunk.doc_id) if chunk.doc_id else []
        if entries:
            return [entry for entry in entries if key in squeeze(entry.text or "")]
        return [self.entries[at] for at in self._holding(key)] if key else []

    def _holders(self, item: Evidence) -> list[Chunk]:
        if item.form == "chunk":
            return [self._by_id[item.chunk_id]] if item.chunk_id in self._by_id else []
        candidates = self.of_document(item.doc_id) if item.doc_id else []
        if item.form == "document":
            return candidates or ([self._by_id[item.doc_id]] if item.doc_id in self._by_id else [])
        target, words = target_of(item, self.document_text), readings(item.text or item.passage or "")
        # Rendering the corpus takes time, so it waits for words that are not there as they are written.
        searches = (self._near(squeeze(key), shown) for shown in (False, True) for key in words)
        for entries in [candidates] if candidates else searches:
            if holders := target.locate(entries).holders:
                return [entries[at] for at in holders]
        return []

    def _near(self, key: str, shown: bool = False) -> list[Chunk]:
        """Entries that hold the words, or else a fragment of them, with the entries on either side."""
        key = key.strip(".")
        if whole := self._holding(key, shown) if key else []:
            return [self.entries[at] for at in whole]
        size = min(_PROBE_LENGTH, max(len(key) // 2, _SHORTEST_PROBE))
        fragments = {key[at : at + size] for at in range(0, len(key) - size, size // 2)}
        fragments |= {key[-size:], key[: _PROBE_LENGTH // 2], key[-_PROBE_LENGTH // 2 :]}
        hits = {at for fragment in fragments if fragment for at in self._holding(fragment, shown)}
        near = {at + step for at in hits for step in (-1, 0, 1)}
        return [self.entries[at] for at in sorted(near) if 0 <= at < len(self.entries)]

    def _holding(self, key: str, shown: bool = False) -> list[int]:
        joined, ends = self._joined_as_shown if shown else self._joined
        needle, found, searched = key.encode(), list[int](), 0
        for at in joined.places(needle):
            if at >= searched:
                first, last = bisect_right(ends, at), bisect_right(ends, at + len(needle) - 1)
                found += range(first, last + 1)
                searched = ends[first]
            if len(found) >= _MOST_HITS:
                break
        return found

    @cached_property
    def _joined(self) -> tuple[SubstringIndex, list[int]]:
        return _indexed([entry.text or "" for entry in self.entries])

    @cached_property
    def _joined_as_shown(self) -> tuple[SubstringIndex, list[int]]:
        texts = [readings(entry.text or "")[:2] for entry in self.entries]
        return _indexed([text[-1] for text in texts]) if any(text[1:] for text in texts) else self._joined


def _indexed(texts: list[str]) -> tuple[SubstringIndex, list[int]]:
    keys = [squeeze(text).encode() for text in texts]
    return SubstringIndex(b"".join(keys)), list(accumulate(map(len, keys)))
