"""What pages need to know of all of a run's cases, read once and kept small."""

import threading
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ragstage.calibration.status import with_current_status
from ragstage.compare.comparison import Scores, compare_runs
from ragstage.compare.records import Comparison
from ragstage.errors import InputError
from ragstage.records.run import CaseResult, Run
from ragstage.run.loading import load_run
from ragstage.run.summarize import ScoreTable
from ragstage.run.worst_cases import Grader, Ranking, rank
from ragstage.store.browsing import count_results, labelling_state, pages_of_results
from ragstage.store.database import Database
from ragstage.store.runs import RunStore

_RUNS_KEPT = 4


class NotFoundError(InputError):
    """The store has no such run or case."""


class Digest(NamedTuple):
    cases: list[CaseResult]
    """They carry no scores, which as records take several times the memory."""
    scores: Scores
    ranking: Ranking


class _Version(NamedTuple):
    """Changes whenever a run is written to, as by --resume."""

    id: str
    status: str
    seconds: float | None
    results: int


class RunLibrary:
    """Finds runs in the store and nowhere else: a name from a browser never opens a file."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._store = RunStore(database)
        # Whoever asks for what is being read waits for it, and does not read it a second time.
        self._reading: dict[object, threading.RLock] = {}
        self._summaries = lru_cache(_RUNS_KEPT)(self._summarize)
        self._statuses = lru_cache(_RUNS_KEPT)(self._status)
        self._digests = lru_cache(_RUNS_KEPT)(self._digest)
        self._comparisons = lru_cache(_RUNS_KEPT)(self._compare)

    def header(self, name: str) -> Run:
        """Without its cases. A run that is still going is summarized as far as it has come."""
        run = self._find(name)
        if run.status != "running":
            return run
        with self._turn(run.id):
            return self._summaries(self._version(run))

    def with_status(self, run: Run) -> Run:
        """With the judge's calibration and the corrected means, as the labels stand now."""
        with self._turn(run.id):
            return self._statuses(self._version(run), labelling_state(self._database))

    def case(self, run: Run, case_id: str) -> CaseResult:
        for result in self._store.results(run.id, details=True, only=[case_id]):
            return result
        raise NotFoundError(f"Run {run.id} has no case '{case_id}'.")

    def digest(self, run: Run) -> Digest:
        with self._turn(run.id):
            return self._digests(self._version(run))

    def comparison(self, before: Run, after: Run) -> Comparison:
        with self._turn((before.id, after.id)):
            return self._comparisons(self._version(before), self._version(after))

    def _turn(self, subject: object) -> "threading.RLock":
        return self._reading.setdefault(subject, threading.RLock())

    def _find(self, name: str) -> Run:
        run = self._store.find(name)
        if run is None:
            advice = "" if self._store.count() else " It has no runs yet: start with 'ragstage run'."
            raise NotFoundError(f"There is no run '{name}' in the store.{advice}")
        return run

    def _version(self, run: Run) -> _Version:
        return _Version(run.id, run.status, run.seconds, count_results(self._database, run.id))

    def _summarize(self, version: _Version) -> Run:
        return replace(load_run(self._find(version.id), self._database), cases=[])

    def _status(self, version: _Version, labelling: object) -> Run:
        return with_current_status(self.header(version.id), self._database)

    def _digest(self, version: _Version) -> Digest:
        run = self._find(version.id)
        grader, cases, standings = Grader(run), [], []
        parts = {name: [np.empty(0)] for name in run.metrics}
        for page in pages_of_results(self._database, run.id):
            cases += [replace(result, scores={}) for result in page]
            standings += [grader.standing(result) for result in page]
            for name, values in ScoreTable(page, run.metrics, run.judge).values.items():
                parts[name].append(values)
        scores = {name: np.concatenate(values) for name, values in parts.items()}
        return Digest(cases, scores, rank(zip(cases, standings, strict=True)))

    def _compare(self, earlier: _Version, later: _Version) -> Comparison:
        before, after = self.header(earlier.id), self.header(later.id)
        old, new = self.digest(before), self.digest(after)
        return compare_runs(
            replace(before, cases=old.cases), replace(after, cases=new.cases), scores=(old.scores, new.scores)
        )
