"""What pages need to know of all of a run's cases, read once and kept small."""

import threading
from array import array
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from ragstage.errors import InputError
from ragstage.records.comparison import Comparison
from ragstage.records.run import CaseResult, Run
from ragstage.store.browsing import count_results, each_result, labelling_state
from ragstage.store.database import Database
from ragstage.store.runs import RunStore
from ragstage.workflows.calibration_status import with_current_status
from ragstage.workflows.compare import compare_runs
from ragstage.workflows.runs import load_run
from ragstage.workflows.triage import Grader, Ranking, rank

_RUNS_KEPT = 4


class NotFoundError(InputError):
    """The store has no such run or case."""


class Digest(NamedTuple):
    ranking: Ranking
    """Its cases carry no scores."""
    scores: dict[str, Sequence[float]]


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

    def _loaded(self, version: _Version) -> Run:
        run = self._find(version.id)
        if run.status == "running":
            return load_run(run, self._database)
        return replace(run, cases=list(each_result(self._database, run.id)))

    def _summarize(self, version: _Version) -> Run:
        return replace(self._loaded(version), cases=[])

    def _status(self, version: _Version, labelling: object) -> Run:
        return with_current_status(self.header(version.id), self._database)

    def _digest(self, version: _Version) -> Digest:
        grader, graded = Grader(self._find(version.id)), []
        scores: dict[str, array[float]] = defaultdict(lambda: array("d"))
        for result in each_result(self._database, version.id):
            graded.append((replace(result, scores={}), grader.standing(result)))
            for name, score in result.scores.items():
                if score.value is not None:
                    scores[name].append(score.value)
        return Digest(rank(graded), dict(scores))

    def _compare(self, before: _Version, after: _Version) -> Comparison:
        return compare_runs(self._loaded(before), self._loaded(after))
