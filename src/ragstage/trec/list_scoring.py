"""Scores a run part by part, on several threads, and keeps as little of it in memory as possible.

In a file that lists query after query, a part's inner queries are whole: they are scored and dropped at once.
All other rows wait until the end.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ragstage.errors import InputError
from ragstage.formats.trec.listings import RUN, Listing, Part, Progress
from ragstage.formats.trec.rankings import Source, open_listing
from ragstage.metrics.metric import RankingMetric
from ragstage.metrics.ranking import MEASURES, NO_CUT, Floats, Ints
from ragstage.trec.scored_lists import Lists, Qrels, RowIndex, find_judged

_MOST_THREADS = 8
_BATCH_ROWS = 250_000
_SAMPLE_ROWS = 100

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class QueryScores:
    """One run's results. Each array has an entry or a column for each query of the qrels, in order."""

    values: Floats
    """A row for each metric."""
    returned: Floats
    tied: Floats
    found: Floats
    unjudged: int
    by_rank: bool


@dataclass(frozen=True)
class _ScoredQueries:
    queries: Ints
    table: Floats
    """A column for each query: documents returned, tied and found, and then the metrics."""


class RunScorer:
    def __init__(self, labels: pl.DataFrame, metrics: list[RankingMetric], level: int) -> None:
        self.level, self._metrics = level, metrics
        # Numbers are handed out from 0, so the queries of the qrels get the lowest.
        self._numbered = pl.Categorical(pl.Categories.random())
        self._judged = labels["query"].unique(maintain_order=True).cast(self._numbered)
        self._order = self._judged.to_physical().to_numpy()
        self.queries: list[str] = self._judged.to_list()
        gains = labels.filter(pl.col("value") > 0)
        self._qrels = Qrels(_lists(gains, self._numbers(gains["query"])))
        relevant = self._qrels.lists.query[self._qrels.lists.value >= level]
        self.relevant = np.bincount(relevant, minlength=len(self.queries))[self._order]

    def score(self, source: Source, name: str, progress: Progress | None) -> QueryScores:
        listing = open_listing(source, RUN, name, progress)
        batches = self._batches(listing, early=listing.rereadable)
        if batches is None:
            batches = self._batches(open_listing(source, RUN, name, progress), early=False)
        if not batches:
            raise InputError(f"{name} holds no results. Each line needs: {', '.join(RUN.fields)}.")
        queries = np.concatenate([batch.queries for batch in batches])
        judged = queries < len(self.queries)
        if not judged.any():
            example = self._id_of(queries[0])
            raise InputError(
                f"{name} shares no query with the qrels: it has ids such as {example!r:.80}, and they have "
                f"{self.queries[0]!r:.80}. Use the qrels of the same collection, with the same ids."
            )
        table = np.zeros((3 + len(self._metrics), len(self.queries)))
        table[:, queries[judged]] = np.hstack([batch.table for batch in batches])[:, judged]
        table = np.ascontiguousarray(table[:, self._order])
        return QueryScores(table[3:], table[0], table[1], table[2], int((~judged).sum()), listing.by_rank)

    def _batches(self, listing: Listing, *, early: bool) -> list[_ScoredQueries] | None:
        """Scores all parts. Returns None if a query that was scored `early` had more rows later on."""
        batches, waiting = [], []
        for batch, rows in _in_parallel(partial(self._read, listing, early), listing.parts):
            batches += batch
            waiting.append(rows)
        if waiting := [rows for rows in waiting if len(rows)]:
            batches += _in_parallel(partial(self._score, listing), _whole_queries(waiting))
        split = batches and np.bincount(np.concatenate([batch.queries for batch in batches])).max() > 1
        return None if split else batches

    def _id_of(self, number: int) -> str:
        return str(self._numbered.categories[int(number)])

    def _numbers(self, queries: pl.Series) -> NDArray[np.uint32]:
        return queries.cast(self._numbered).to_physical().to_numpy()

    def _read(self, listing: Listing, early: bool, part: Part) -> tuple[list[_ScoredQueries], Lists]:
        """Reads a part. Returns the queries that it could score, and the other rows, sorted by query."""
        frame = part()
        sample = frame["query"][:_SAMPLE_ROWS].to_list()
        if not early or len(list(groupby(sample))) > len(sample) / 2 or not sample:
            return [], _lists(frame, self._numbers(frame["query"]), listing.by_rank).by_query()
        # Numbering each group of equal ids once is several times faster.
        repeats = frame["query"].rle().struct.unnest()
        lengths, queries = repeats["len"].to_numpy(), self._numbers(repeats["value"])
        rows = _lists(frame, np.repeat(queries, lengths), listing.by_rank)
        if len(queries) < 3 or np.bincount(queries).max() > 1:
            return [], rows.by_query()
        start, end = int(lengths[0]), len(rows) - int(lengths[-1])
        first, last = np.arange(start), np.arange(end, len(rows))
        edges = rows[np.append(first, last) if queries[0] < queries[-1] else np.append(last, first)]
        # Long ids point into the part's memory: copying them lets that go.
        return [self._score(listing, rows[start:end])], replace(edges, doc=edges.doc + "")

    def _score(self, listing: Listing, run: Lists) -> _ScoredQueries:
        index = RowIndex(run)
        if repeated := index.repeated():
            twice = run[np.array(repeated)]
            raise listing.repeated(self._id_of(twice.query[0]), twice.doc[0], twice.line.tolist())
        queries, findings, tied = find_judged(run, index, self._qrels, self.level)
        values = [MEASURES[metric.measure](findings, metric.k) for metric in self._metrics]
        return _ScoredQueries(queries, np.array([findings.returned, tied, findings.found(NO_CUT), *values]))


def _lists(rows: pl.DataFrame, queries: NDArray[np.uint32], by_rank: bool = False) -> Lists:
    with np.errstate(over="ignore"):
        value = rows["value"].to_numpy().astype(np.float32)
    return Lists(queries, rows["doc"].rechunk(), -value if by_rank else value, rows["line"].to_numpy())


def _whole_queries(pieces: list[Lists]) -> Iterator[Lists]:
    """Regroups pieces, each sorted by query, into batches that hold all rows of their queries."""
    rows_so_far = np.zeros(max(int(piece.query[-1]) for piece in pieces) + 2, np.int64)
    for piece in pieces:
        rows_so_far[1:] += np.bincount(piece.query, minlength=len(rows_so_far) - 1)
    rows_so_far = rows_so_far.cumsum()
    firsts = rows_so_far.searchsorted(np.arange(0, rows_so_far[-1], _BATCH_ROWS), "right") - 1
    limits = np.array([*sorted(set(firsts)), len(rows_so_far)], np.uint32)
    cuts = [piece.query.searchsorted(limits).tolist() for piece in pieces]
    for at in range(len(limits) - 1):
        yield Lists.joined([piece[cut[at] : cut[at + 1]] for piece, cut in zip(pieces, cuts, strict=True)])


def _in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `Executor.map`, which would take all the items into memory first."""
    # Freeing one large buffer teaches glibc to reuse memory of that size, which spares most page faults.
    np.empty(30 << 20, np.uint8)
    threads = min(pl.thread_pool_size() + 1, _MOST_THREADS)  # one more, since each waits on polars at times
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
