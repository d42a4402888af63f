"""Who examines the cases: this process, or the workers of a Dask cluster."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib.util import find_spec
from typing import Protocol

from ragstage.errors import InputError, MissingExtraError
from ragstage.judges.protocol import Cache, Judge
from ragstage.judges.registry import capabilities_of
from ragstage.records.run import CaseResult
from ragstage.run.examine import Examiner, Task
from ragstage.run.plan import Job


class Crew(Protocol):
    waits: bool
    """Whether a case waits for a pipeline or a judge. If not, cases are best handed over in bulk."""
    slots: int
    """How many batches it can work on now."""
    most_slots: int
    """How many to hand it at once: workers may yet join."""

    async def examine(self, tasks: Sequence[Task]) -> list[CaseResult]: ...


class _ThisProcess:
    def __init__(self, examiner: Examiner) -> None:
        is_instant = capabilities_of(examiner.settings.judge.name).is_instant
        self.waits = examiner.driver is not None or (examiner.uses_judge and not is_instant)
        self.slots = self.most_slots = examiner.settings.cases_at_once if self.waits else 1
        self.examine = examiner.examine


def require_dask() -> None:
    if find_spec("distributed") is None:
        raise MissingExtraError("cluster", "--scheduler")


@asynccontextmanager
async def crew_for(examiner: Examiner, job: Job, judge: Judge | None, cache: Cache) -> AsyncIterator[Crew]:
    """Workers do what `examiner` would. Its journal and its tally of usage stay the ones that count."""
    one = _ThisProcess(examiner)
    if not job.settings.scheduler:
        yield one
        return
    require_dask()
    if job.pipeline is not None:
        raise InputError(
            'Workers load the pipeline by its name. With a scheduler, give pipeline="app.py:name".'
        )
    from ragstage.run.cluster.coordinator import Coordinator

    async with Coordinator(examiner, job, judge, cache, one).connected() as coordinator:
        yield coordinator
