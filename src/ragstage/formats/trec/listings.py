"""What qrels and runs have in common: rows of a query, a document and a number."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from ragstage.errors import InputError
from ragstage.formats.rows import column_key

ROWS = pl.Schema({"line": pl.UInt32, "query": pl.String, "doc": pl.String, "value": pl.Float64})
MOST_GRADE = 1_000_000

Part = Callable[[], pl.DataFrame]
"""Reads and checks some rows. Parts can be called from several threads, in any order."""
Progress = Callable[[int, int], None]

_QUERY = ("queryid", "qid", "topicid", "topic", "questionid", "query", "question", "q")
_DOC = ("docid", "docno", "documentid", "corpusid", "passageid", "pid", "did", "chunkid", "doc", "document")


@dataclass(frozen=True)
class FileKind:
    """Qrels or a run."""

    name: str
    number: str
    """What its number is called: grade or score."""
    fields: tuple[str, ...]
    """The fields of a TREC line."""
    number_columns: tuple[str, ...]
    """The headers that the number can have, the likeliest first."""

    @property
    def headers(self) -> tuple[str, ...]:
        return (*_QUERY, *_DOC, *self.number_columns)

    @property
    def layouts(self) -> str:
        return f"TREC lines ({' '.join(self.fields)}), JSON {{query: {{document: {self.number}}}}}"

    def columns(self, headers: Sequence[object]) -> tuple[int, int, int] | None:
        """Returns the columns of the query, the document and the number, if the headers name all three."""
        plain = [column_key(str(header)) for header in headers]
        query, doc, number = (
            next((plain.index(name) for name in names if name in plain), None)
            for names in (_QUERY, _DOC, self.number_columns)
        )
        return None if query is None or doc is None or number is None else (query, doc, number)

    def checked(self, given: object, place: str) -> float:
        try:
            number = float(given)  # type: ignore[arg-type]
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if self is RUN and math.isnan(number):
            raise InputError(f"{place}: the score {given!r:.60} is not a number. Fix or remove it.")
        if self is QRELS and not (abs(number) <= MOST_GRADE and number.is_integer()):
            raise InputError(
                f"{place}: the grade {given!r:.60} is not a whole number, such as 0 for not relevant and 1 "
                f"or more (up to {MOST_GRADE:,}) for relevant."
            )
        return number

    def accepts(self, numbers: pl.Series) -> bool:
        """Whether `checked` would accept every number of a column."""
        given = numbers.to_numpy()  # null becomes NaN
        if self is RUN:
            return not np.isnan(given).any()
        return bool(((given == given.round()) & (np.abs(given) <= MOST_GRADE)).all())


QRELS = FileKind(
    "qrels", "grade", ("query", "0", "document", "grade"), ("relevance", "rel", "grade", "label", "score")
)
RUN = FileKind(
    "run", "score", ("query", "Q0", "document", "rank", "score", "tag"), ("score", "similarity", "rank")
)


def is_rank(header: object) -> bool:
    return column_key(str(header)) == "rank"


@dataclass(frozen=True)
class Listing:
    """Qrels or a run that is open for reading."""

    name: str
    parts: Iterator[Part]
    """Each gives a frame of ROWS."""
    place: Callable[[int], str]
    """Describes where a row is in the source, given its `line`."""
    by_rank: bool = False
    """The number is a rank, so lower is better."""
    rereadable: bool = True

    def repeated(self, query: str, doc: str, lines: Iterable[int]) -> InputError:
        first, second = map(self.place, sorted(lines))
        also = "" if first == second else f" (first at {first.removeprefix(self.name).lstrip(', ')})"
        return InputError(
            f"{second}: document {doc!r:.80} is repeated for query {query!r:.80}{also}. "
            "Keep one entry for each query and document."
        )
