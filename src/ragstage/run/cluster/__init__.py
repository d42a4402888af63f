"""Runs the examination of cases, in this process or on the workers of a Dask cluster.

`executor_for` gives the `Executor` that a job's settings ask for. Dask is imported only for a cluster.
"""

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


class Executor(Protocol):
    waits: bool
    """Whether a case waits for a pipeline or a judge. If not, cases are best handed over in bulk."""
    slots: int
    """How many batches it can work on now."""
    most_slots: int
    """How many batches to submit at once. It can exceed `slots`, since workers may join later."""

    async def examine(self, tasks: Sequence[Task]) -> list[CaseResult]: ...


class LocalExecutor:
    def __init__(self, examiner: Examiner) -> None:
        is_instant = capabilities_of(examiner.settings.judge.name).is_instant
        self.waits = bool(
            examiner.driver or examiner.has_async_metrics or (examiner.uses_judge and not is_instant)
        )
        self.slots = self.most_slots = examiner.settings.cases_at_once if self.waits else 1
        self.examine = examiner.examine


def require_dask() -> None:
    if find_spec("distributed") is None:
        raise MissingExtraError("cluster", "--scheduler")


@asynccontextmanager
async def executor_for(
    examiner: Examiner, job: Job, judge: Judge | None, cache: Cache
) -> AsyncIterator[Executor]:
    """Opens the executor. Workers do what `examiner` would, and write to its journal and usage counts."""
    local = LocalExecutor(examiner)
    if not job.settings.scheduler:
        yield local
        return
    require_dask()
    if job.pipeline is not None:
        raise InputError(
            'Workers load the pipeline by its name. With a scheduler, give pipeline="app.py:name".'
        )
    from ragstage.run.cluster.coordinator import Coordinator

    async with Coordinator(examiner, job, judge, cache, local).connected() as coordinator:
        yield coordinator
