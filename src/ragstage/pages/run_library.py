"""What pages need to know of all of a run's cases, read once and kept small."""

import threading
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from ragstage.errors import NotFoundError
from ragstage.records.run import CaseResult, Run
from ragstage.reports.html.case_view import case_view
from ragstage.reports.html.chunk_lists import Texts
from ragstage.run.loading import load_saved_run
from ragstage.run.summarize import ScoreTable
from ragstage.run.worst_cases import Grader, Ranking, rank
from ragstage.store.browsing import count_results, pages_of_results
from ragstage.store.database import Database
from ragstage.store.runs import RunStore

Result = TypeVar("Result")

_RUNS_KEPT = 4
_MOST_CHUNKS = 200


class RunDigest(NamedTuple):
    cases: list[CaseResult]
    """They carry no scores, which as records take several times the memory."""
    scores: dict[str, NDArray[np.float64]]
    ranking: Ranking


class RunLibrary:
    """Finds runs in the store and nowhere else: a name from a browser never opens a file."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._store = RunStore(database)
        self._locks: dict[object, threading.RLock] = {}
        self._caches: dict[object, Callable[..., Any]] = {}

    def cached(
        self, compute: Callable[..., Result], *runs: Run, state: Hashable = None, kept: int = _RUNS_KEPT
    ) -> Result:
        """Calls `compute(library, *runs)`, and again only when one of the runs or `state` has changed."""

        def computed(ids: tuple[str, ...], version: Hashable) -> Result:
            return compute(self, *map(self._store.require, ids))

        cache = self._caches.setdefault(compute, lru_cache(kept)(computed))
        ids = tuple(run.id for run in runs)
        # A request for what is being computed waits for it, and does not compute it a second time.
        with self._locks.setdefault(ids, threading.RLock()):
            versions = (
                (
                    run.status,
                    self._store.with_live_status(run).in_progress,
                    run.seconds,
                    count_results(self.database, run.id),
                )
                for run in runs
            )
            result: Result = cache(ids, (*versions, state))
        return result

    def header(self, name: str) -> Run:
        """Returns a run without its cases. One that is still going is summarized as far as it has come."""
        run = self._store.require(name)
        return self.cached(RunLibrary._summarize, run) if run.status == "running" else run

    def case(self, run: Run, case_id: str) -> CaseResult:
        for result in self._store.results(run.id, details=True, only=[case_id]):
            return result
        raise NotFoundError(f"Run {run.id} has no case '{case_id}'.")

    def digest(self, run: Run) -> RunDigest:
        return self.cached(RunLibrary._digest, run)

    def _summarize(self, run: Run) -> Run:
        return replace(load_saved_run(run, self.database), cases=[])

    def _digest(self, run: Run) -> RunDigest:
        grader, cases, standings = Grader(run), [], []
        parts = {name: [np.empty(0)] for name in run.metrics}
        for page in pages_of_results(self.database, run.id):
            cases += [replace(result, scores={}) for result in page]
            standings += [grader.standing(result) for result in page]
            for name, values in ScoreTable(page, run.metrics).values.items():
                parts[name].append(values)
        scores = {name: np.concatenate(values) for name, values in parts.items()}
        return RunDigest(cases, scores, rank(zip(cases, standings, strict=True)))


def case_data(
    run: Run,
    result: CaseResult,
    links: Sequence[tuple[str, str]] = (),
    before: tuple[Run, CaseResult] | None = None,
) -> dict[str, object]:
    """Returns the arguments of `caseView` in case.js. Each of the `links` is its words and its address."""
    texts = Texts()
    view = case_view(run, result, texts, _MOST_CHUNKS)
    view |= {"links": links, "before": before and case_view(*before, texts, _MOST_CHUNKS)}
    return {"view": view, "texts": list(texts)}
