"""Scores a run part by part, on several threads, and holds as little of it as its order allows.

In a file that lists query after query, a part's inner queries are whole: they are scored and dropped at once.
All other rows wait until the end.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
import polars as pl

from ragstage.errors import InputError
from ragstage.formats.listings import RUN, Listing, Part, Progress
from ragstage.formats.rankings import Source, open_listing
from ragstage.metrics.names import RankingMetric
from ragstage.metrics.ranking import MEASURES, NO_CUT, Floats, Ints
from ragstage.metrics.scored_lists import Lists, RowIndex, find_judged

_MOST_THREADS = 8
_BATCH_ROWS = 250_000

Result = TypeVar("Result")


@dataclass(frozen=True)
class Tally:
    """Each array has an entry, or a column, for each query of the qrels in their order."""

    values: Floats
    """A row for each metric."""
    returned: Floats
    tied: Floats
    found: Floats
    unjudged: int
    by_rank: bool


@dataclass(frozen=True)
class _Batch:
    queries: Ints
    table: Floats
    """A column for each query: documents returned, tied and found, and then the metrics."""


class Scorer:
    def __init__(self, labels: pl.DataFrame, metrics: list[RankingMetric], level: int) -> None:
        self.level, self._metrics = level, metrics
        # Numbers are handed out from 0, so the queries of the qrels get the lowest.
        self._numbered = pl.Categorical(pl.Categories.random())
        self._judged = labels["query"].unique(maintain_order=True).cast(self._numbered)
        self._order = self._judged.to_physical().to_numpy()
        self.queries: list[str] = self._judged.to_list()
        gains = labels.filter(pl.col("value") > 0).cast({"query": self._numbered})
        self._qrels = _lists(gains.sort(pl.col("query").to_physical()))
        relevant = self._qrels.query[self._qrels.value >= level]
        self.relevant = np.bincount(relevant, minlength=len(self.queries))[self._order]

    def score(self, source: Source, name: str, progress: Progress | None) -> Tally:
        listing = open_listing(source, RUN, name, progress)
        batches = self._batches(listing, early=listing.rereadable)
        if batches is None:
            batches = self._batches(open_listing(source, RUN, name, progress), early=False)
        if not batches:
            raise InputError(f"{name} holds no results. Each line needs: {', '.join(RUN.fields)}.")
        queries = np.concatenate([batch.queries for batch in batches])
        judged = queries < len(self.queries)
        if not judged.any():
            example = pl.Series(queries[:1], dtype=pl.UInt32).cat.to(self._numbered)[0]
            raise InputError(
                f"{name} shares no query with the qrels: it has ids such as {example!r:.80}, and they have "
                f"{self.queries[0]!r:.80}. Use the qrels of the same collection, with the same ids."
            )
        table = np.zeros((3 + len(self._metrics), len(self.queries)))
        table[:, queries[judged]] = np.hstack([batch.table for batch in batches])[:, judged]
        table = np.ascontiguousarray(table[:, self._order])
        return Tally(table[3:], table[0], table[1], table[2], int((~judged).sum()), listing.by_rank)

    def _batches(self, listing: Listing, *, early: bool) -> list[_Batch] | None:
        """None if a query that was scored early turned out to have rows elsewhere too."""
        batches, waiting = [], []
        for batch, rows in _in_parallel(partial(self._read, listing, early), listing.parts):
            batches += batch
            waiting.append(rows)
        if count := sum(map(len, waiting)):
            rows, shares = pl.concat(waiting), -(-count // _BATCH_ROWS)
            share_of = (rows["query"].to_physical() % shares).cast(pl.UInt16).to_numpy()
            batches += _in_parallel(
                lambda share: self._score(listing, rows.filter(pl.Series(share_of == share))),
                np.flatnonzero(np.bincount(share_of)).tolist(),
            )
        split = batches and np.bincount(np.concatenate([batch.queries for batch in batches])).max() > 1
        return None if split else batches

    def _read(self, listing: Listing, early: bool, part: Part) -> tuple[list[_Batch], pl.DataFrame]:
        rows = part()
        # Numbering each run of equal ids once is faster, unless the lines are shuffled.
        sample = rows["query"].head(100)
        if not early or sample.rle_id().n_unique() > sample.n_unique() or rows.is_empty():
            return [], rows.cast({"query": self._numbered})
        runs = rows["query"].rle().struct
        lengths, queries = runs["len"].to_numpy(), runs["value"].cast(self._numbered)
        rows = rows.with_columns(
            query=queries.gather(np.repeat(np.arange(len(lengths), dtype=np.uint32), lengths))
        )
        if len(queries) < 3 or queries.n_unique() < len(queries):
            return [], rows
        start, end = int(lengths[0]), len(rows) - int(lengths[-1])
        edges = pl.concat([rows[:start], rows[end:]], rechunk=True)
        # Long ids point into the part's memory: copying them lets that go.
        return [self._score(listing, rows[start:end])], edges.with_columns(pl.col("doc") + "")

    def _score(self, listing: Listing, rows: pl.DataFrame) -> _Batch:
        run = _lists(rows)
        if listing.by_rank:
            run = Lists(run.query, run.doc, -run.value)
        index = RowIndex(run)
        if repeated := index.repeated():
            twice = rows[list(repeated)]
            raise listing.repeated(twice["query"][0], twice["doc"][0], twice["line"])
        queries, findings, tied = find_judged(run, index, self._qrels, self.level)
        values = [MEASURES[metric.measure](findings, metric.k) for metric in self._metrics]
        return _Batch(queries, np.array([findings.returned, tied, findings.found(NO_CUT), *values]))


def _lists(rows: pl.DataFrame) -> Lists:
    return Lists(rows["query"].to_physical().to_numpy(), rows["doc"], rows["value"].to_numpy())


Item = TypeVar("Item")


def _in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `Executor.map`, which would take all the items into memory first."""
    threads = min(pl.thread_pool_size(), _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
