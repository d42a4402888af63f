"""The settings of a run, as stored with it. They hold no secret."""

import math
from collections.abc import Collection

from msgspec.structs import replace

from ragstage.records.base import Record
from ragstage.records.trace import Trace

DEFAULT_K = 5


class JudgeSettings(Record, frozen=True):
    name: str = "local"
    base_url: str | None = None
    model_dir: str | None = None
    """A folder with the local judge's model files, in place of a download."""
    rubrics: str | None = None
    """A folder of rubric files."""
    concurrency: int = 8
    rpm: float | None = None
    timeout: float = 60
    budget: float | None = None
    """US dollars."""
    price: tuple[float, float] | None = None
    """US dollars per million input and output tokens, for a model with no listed price."""


class RunSettings(Record, frozen=True):
    cases: str | None = None
    pipeline: str | None = None
    url: str | None = None
    command: str | None = None
    traces: str | None = None
    corpus: str | None = None
    columns: dict[str, str] = {}
    """Our field names, each with the name that the file uses."""
    k: int | None = None
    candidates: int = 50
    metrics: tuple[str, ...] = ()
    judge: JudgeSettings = JudgeSettings()
    gold: bool = False
    probes: bool = True
    concurrency: int = 8
    timeout: float = 120
    tags: tuple[str, ...] = ()
    smoke: bool = False
    repeat: int = 1
    scheduler: str | None = None
    encoding: str | None = None
    """Of the files that are not Unicode."""

    def k_at_work(self, trace: Trace, steps: Collection[str]) -> int:
        """Without -k, a long context that ragstage did not cut itself shows a larger k."""
        per_search = math.ceil(len(trace.context or ()) / max(len(trace.all_searches), 1))
        return self.k or max(DEFAULT_K, 0 if "retrieve" in steps else per_search)

    def without_pipeline(self) -> "RunSettings":
        return replace(self, pipeline=None, url=None, command=None)
