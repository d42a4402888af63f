"""What a pipeline did for one case."""

from collections.abc import Callable

from msgspec.structs import replace

from ragstage.records.base import Record
from ragstage.records.case import Case
from ragstage.records.spool import Spool


class Chunk(Record, frozen=True):
    """A piece of text that a pipeline handles; also a corpus entry, be it a chunk or a whole document."""

    text: str | None = None
    id: str | None = None
    doc_id: str | None = None
    score: float | None = None
    start: int | None = None
    end: int | None = None
    metadata: dict[str, object] | None = None


Chunks = tuple[Chunk, ...]
OUTPUT_FIELDS = ("answer", "retrieved", "context")


def _is_blank(text: str) -> bool:
    return all(character.isspace() or not character.isprintable() for character in text)


class Search(Record, frozen=True):
    """One search of a trace: its query, and the chunks in rank order."""

    query: str | None = None
    retrieved: Chunks | None = None
    reranked: Chunks | None = None

    @property
    def final(self) -> Chunks | None:
        return self.retrieved if self.reranked is None else self.reranked


class Trace(Record, frozen=True):
    """None means "not recorded"; an empty list means that nothing came back."""

    query: str | None = None
    retrieved: Chunks | None = None
    reranked: Chunks | None = None
    searches: tuple[Search, ...] = ()
    context: Chunks | None = None
    answer: str | None = None
    citations: tuple[str, ...] | None = None
    model: str | None = None
    latency: float | None = None
    """Seconds from question to answer."""
    error: str | None = None
    """Why the pipeline did not finish."""
    empty_fields: tuple[str, ...] = ()
    """Which of `OUTPUT_FIELDS` the pipeline or the file has, with no value in them."""
    tokens: int | None = None
    """What the pipeline's own models read and wrote, over all their calls."""
    cost: float | None = None
    """Of those tokens, in US dollars."""
    watched: bool = False
    """Whether the app's own calls were seen, so that it chose each list's length and no search is missing."""

    @property
    def has_answer(self) -> bool:
        return not _is_blank(self.answer or "")

    @property
    def has_chunks(self) -> bool:
        """Whether a list was recorded. An empty list counts; one of nameless, blank chunks does not."""
        if self.context is None and not self.all_searches:
            return False
        chunks = self.context or self.all_chunks
        return not chunks or any(
            chunk.id or chunk.doc_id or not _is_blank(chunk.text or "") for chunk in chunks
        )

    @property
    def all_searches(self) -> tuple[Search, ...]:
        """An agent's searches, and the one search of a plain pipeline, in one shape."""
        if self.retrieved is None and self.reranked is None:
            return self.searches
        return (*self.searches, Search(self.query, self.retrieved, self.reranked))

    @property
    def all_chunks(self) -> Chunks:
        found = () if self.context is self.retrieved else self.context or ()
        for search in self.all_searches:
            found += (search.retrieved or ()) + (search.reranked or ())
        return found

    def with_chunks(self, change: Callable[[Chunk], Chunk]) -> "Trace":
        """The trace with every chunk of every list changed."""

        def changed(chunks: Chunks | None) -> Chunks | None:
            return chunks and tuple(map(change, chunks))

        retrieved = changed(self.retrieved)
        return replace(
            self,
            retrieved=retrieved,
            reranked=changed(self.reranked),
            context=retrieved if self.context is self.retrieved else changed(self.context),
            searches=tuple(Search(s.query, changed(s.retrieved), changed(s.reranked)) for s in self.searches),
        )


class Entry(Record, frozen=True):
    """A line of a test set: the case, and its trace where one was recorded."""

    case: Case
    trace: Trace | None = None

    @property
    def has_trace(self) -> bool:
        return self.trace is not None


class SpooledEntry(Entry, frozen=True, kw_only=True):
    """An entry of a large run, which reads its trace from disk each time."""

    read_trace: Callable[[], Trace | None]

    @property  # type: ignore[misc]
    def trace(self) -> Trace | None:
        return self.read_trace()

    @property
    def has_trace(self) -> bool:
        return True


def spooled_entry(entry: Entry, spool: Spool | None) -> Entry:
    spooled = spool.offer(entry.trace) if spool and entry.trace else None
    return SpooledEntry(entry.case, read_trace=spooled) if spooled else entry
