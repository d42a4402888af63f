"""Runs in the order in which the pipeline changed: what each is compared with, and which make a trend."""

from collections.abc import Sequence

from ragstage.metrics.names import criterion_of
from ragstage.records.run import Run
from ragstage.store.browsing import run_names
from ragstage.store.database import Database
from ragstage.store.runs import RunStore

LOOK_BACK = 200
"""How many runs before a given one are searched for its baseline."""


class Timeline:
    """A rescoring shows the pipeline as it was in the original run, so it takes that run's place."""

    def __init__(self, runs: Sequence[Run]) -> None:
        """`runs` are headers, the newest first."""
        origins: dict[str, str] = {}
        scorings: dict[str, list[Run]] = {}
        for run in reversed(runs):
            origins[run.id] = origins.get(run.rescores or "", run.rescores) or run.id
            scorings.setdefault(origins[run.id], []).append(run)
        # An original that is not among the runs is older than all of them.
        self.steps = sorted(scorings.values(), key=lambda step: not step[0].rescores)
        """For each original run, the oldest first: that run, and then its rescorings."""
        self._places = {run.id: at for at, step in enumerate(self.steps) for run in step}

    def baseline(self, run: Run) -> Run | None:
        """Returns the last whole run before this one, on its test set and by its judge where there is one."""
        place = self._places.get(run.id, 0)
        earlier = [
            (is_whole(other) and other.shares_test_set(run), is_whole(other), at, other.same_judge(run), nth)
            for at, step in enumerate(self.steps[:place])
            for nth, other in enumerate(step)
        ]
        if not earlier:
            return (
                self.steps[place][0] if run.id in self._places and self.steps[place][0].id != run.id else None
            )
        *_, at, _, nth = max(earlier)
        return self.steps[at][nth]

    def trend(self, names: dict[str, str]) -> list[Run]:
        """Picks one whole run for each step. `names` gives the metric, for each run that is wanted.

        Where a step was scored several times, the scoring that compares with the newest step's is taken.
        """
        steps = [[run for run in step if run.id in names and is_whole(run)] for step in self.steps]
        if not (steps := list(filter(None, steps))):
            return []
        newest = steps[-1][-1]
        return [max(reversed(step), key=lambda run: measured_alike(run, newest, names)) for step in steps]


def is_whole(run: Run) -> bool:
    return not (run.settings.smoke or run.settings.tags or run.incomplete)


def measured_alike(one: Run, other: Run, names: dict[str, str]) -> bool:
    name = names[one.id]
    same_judge = one.same_judge(other) or criterion_of(name) is None
    return (
        (name, one.test_set) == (names[other.id], other.test_set)
        and same_judge
        and one.same_definition(other, name)
    )


def usual_baseline(run: Run, database: Database) -> Run | None:
    """Returns the run that this one is compared with unless the user picks another."""
    ids = [name.id for name in run_names(database)]
    newer = ids.index(run.id) if run.id in ids else 0
    return Timeline(RunStore(database).headers(newer + LOOK_BACK)).baseline(run)
