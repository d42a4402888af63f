"""The ranks of the judged documents in lists that are ordered by score, as trec_eval orders them.

The lists themselves are never sorted. Each row becomes one integer, the integers are sorted, and a judged
document's rank is the count of those before its own. Only ties with a judged document compare ids.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ragstage.metrics.ranking import Floats, FoundRanks, Ints

Keys = NDArray[np.uint64]

_SPREAD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Lists:
    """Every row of some queries, in any order. Queries are numbers."""

    query: NDArray[np.uint32]
    doc: pl.Series
    value: NDArray[np.float32]
    """The grade in qrels. In a run the score, which trec_eval 9 compares in single precision."""

    line: NDArray[np.uint32]
    """Where the row came from."""

    def __len__(self) -> int:
        return len(self.query)

    def __getitem__(self, rows: slice | NDArray[np.integer]) -> "Lists":
        doc = self.doc[rows] if isinstance(rows, slice) else self.doc.gather(rows)
        return Lists(self.query[rows], doc, self.value[rows], self.line[rows])

    @staticmethod
    def joined(pieces: "list[Lists]") -> "Lists":
        return Lists(
            np.concatenate([piece.query for piece in pieces]),
            pl.concat([piece.doc for piece in pieces], rechunk=True),
            np.concatenate([piece.value for piece in pieces]),
            np.concatenate([piece.line for piece in pieces]),
        )

    def by_query(self) -> "Lists":
        keys = (self.query.astype(np.uint64) << np.uint64(32)) | np.arange(len(self), dtype=np.uint64)
        keys.sort()
        return self[keys.astype(np.uint32)]

    def hashes(self) -> Keys:
        mixed: Keys = self.query * _SPREAD
        mixed ^= self.doc.hash().to_numpy()
        return mixed


class Qrels:
    """Positive grades, sorted by query."""

    def __init__(self, lists: Lists) -> None:
        self.lists = lists.by_query()
        self.hashes = self.lists.hashes()

    def rows_of(self, queries: NDArray[np.uint32]) -> tuple[Ints, Ints]:
        """For each judgement of these queries: which query it is of, and its row."""
        return _expand(
            self.lists.query.searchsorted(queries), self.lists.query.searchsorted(queries, "right")
        )


class RowIndex:
    """Finds rows by query and document. A hash only proposes rows; the ids themselves decide."""

    def __init__(self, lists: Lists) -> None:
        self._lists = lists
        rows = len(lists)
        # The row number is kept in the hash's low bits, since sort is several times faster than argsort.
        self._row_bits = np.uint64((1 << rows.bit_length()) - 1)
        self._keys = lists.hashes()
        self._keys &= ~self._row_bits
        self._keys |= np.arange(rows, dtype=np.uint64)
        self._keys.sort()

    def repeated(self) -> tuple[int, int] | None:
        """The first two rows that hold the same query and document, if any do."""
        clashes = np.flatnonzero((self._keys[1:] ^ self._keys[:-1]) <= self._row_bits)
        if not len(clashes):
            return None
        first_rows: dict[tuple[int, str], int] = {}
        for row in map(int, np.unique(self._keys[np.append(clashes, clashes + 1)] & self._row_bits)):
            first = first_rows.setdefault((int(self._lists.query[row]), self._lists.doc[row]), row)
            if first != row:
                return first, row
        return None

    def find(self, qrels: Qrels, wanted: Ints) -> tuple[Ints, Ints]:
        """Which of the wanted rows of the qrels are here, and the rows at which they are."""
        hashes = qrels.hashes[wanted]
        order = hashes.argsort()  # searches in order stay in the processor's cache
        hashes = hashes[order]
        which, at = _expand(
            self._keys.searchsorted(hashes & ~self._row_bits),
            self._keys.searchsorted(hashes | self._row_bits, "right"),
        )
        which, rows = order[which], (self._keys[at] & self._row_bits).astype(np.int64)
        same = self._lists.query[rows] == qrels.lists.query[wanted[which]]
        same &= (self._lists.doc.gather(rows) == qrels.lists.doc.gather(wanted[which])).to_numpy()
        return which[same], rows[same]


def _expand(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """For each position in each of the ranges: which range it is in, and the position."""
    lengths = ends - starts
    which = np.repeat(np.arange(len(starts)), lengths)
    return which, np.arange(len(which)) + (ends - lengths.cumsum())[which]


def _order_keys(run: Lists) -> Keys:
    """Integers that sort by query, then by falling score."""
    bits = (run.value + np.float32(0)).view(np.int32)  # adding 0 turns -0 into 0
    bits ^= ~(bits >> 31) & 0x7FFFFFFF
    keys = run.query.astype(np.uint64)
    keys <<= np.uint64(32)
    keys |= bits.view(np.uint32)
    return keys


def _ahead_in_tie(run: Lists, keys: Keys, rows: Ints) -> Ints:
    """For each of these rows, how many with the same key have a greater id."""
    tied = (
        pl.DataFrame({"key": keys, "doc": run.doc})
        .with_row_index()
        .filter(pl.col("key").is_in(pl.Series(keys[rows]).implode()))
        .sort("key", "doc", descending=[False, True])
    )
    position = np.empty(len(keys), np.int64)
    position[tied["index"].to_numpy()] = np.arange(len(tied))
    return position[rows] - tied["key"].to_numpy().searchsorted(keys[rows])


def find_judged(run: Lists, index: RowIndex, qrels: Qrels, level: int) -> tuple[Ints, FoundRanks, Ints]:
    """The run's queries, what it found for them, and how many of each one's documents share a score."""
    keys = ordered = _order_keys(run)
    query_of = run.query
    if (keys[1:] < keys[:-1]).any():  # most files are in order already
        ordered = np.sort(keys)
        query_of = (ordered >> np.uint64(32)).astype(np.uint32)
    ends = np.append(np.flatnonzero(query_of[1:] != query_of[:-1]) + 1, len(ordered))
    starts = np.append(0, ends[:-1])
    queries = query_of[starts]

    label_query, label_rows = qrels.rows_of(queries)
    grades = qrels.lists.value[label_rows]
    found, rows = index.find(qrels, label_rows)
    in_order = keys[rows].argsort()
    found, rows = found[in_order], rows[in_order]
    ahead = ordered.searchsorted(keys[rows])

    like_next = np.append(ordered[1:] == ordered[:-1], False)
    if (ties := like_next[ahead]).any():
        ahead[ties] += _ahead_in_tie(run, keys, rows[ties])
    tied = np.flatnonzero(like_next | np.roll(like_next, 1))

    rank: Floats = np.full(len(label_query), np.inf)
    rank[found] = ahead - starts[label_query[found]] + 1
    relevant = grades >= level
    useful = found[relevant[found]]
    found_ranks = FoundRanks(
        ends - starts,
        label_query,
        rank,
        grades.astype(np.float64),
        relevant,
        label_query[useful],
        rank[useful],
    )
    return queries.astype(np.int64), found_ranks, tied.searchsorted(ends) - tied.searchsorted(starts)
