"""Evaluate retrieval-augmented generation stage by stage."""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = [
    "Assessment",
    "Attempt",
    "CalibrationStatus",
    "Case",
    "CaseResult",
    "Change",
    "Check",
    "Chunk",
    "Claim",
    "Comparison",
    "Estimate",
    "Evidence",
    "EvidenceRanks",
    "Finding",
    "GateResult",
    "ImportedRun",
    "IncompleteError",
    "InputError",
    "JudgeInfo",
    "JudgeSettings",
    "JudgeUnavailableError",
    "ListCounts",
    "Metric",
    "MetricDefinition",
    "MetricSummary",
    "Move",
    "Point",
    "RagstageError",
    "RetrievalScores",
    "RubricInfo",
    "Run",
    "RunSettings",
    "Sample",
    "Score",
    "ScoredRun",
    "Search",
    "Slice",
    "StageSummary",
    "StepLatency",
    "Sweep",
    "Trace",
    "Trial",
    "Turn",
    "Usage",
    "adiagnose",
    "aevaluate",
    "arescore",
    "ascore",
    "asweep",
    "compare",
    "diagnose",
    "evaluate",
    "gate",
    "import_run",
    "load_run",
    "push_run",
    "rescore",
    "save_run",
    "score",
    "score_retrieval",
    "show",
    "stats",
    "step",
    "sweep",
]

if TYPE_CHECKING:
    from ragstage import stats
    from ragstage.api import (
        adiagnose,
        aevaluate,
        arescore,
        ascore,
        asweep,
        compare,
        diagnose,
        evaluate,
        gate,
        import_run,
        load_run,
        push_run,
        rescore,
        save_run,
        score,
        show,
        sweep,
    )
    from ragstage.compare.records import Change, Check, Comparison, GateResult, Move
    from ragstage.errors import IncompleteError, InputError, JudgeUnavailableError, RagstageError
    from ragstage.metrics import Metric
    from ragstage.pipelines.apps.watch import step
    from ragstage.records.case import Case, Evidence, Finding, Turn
    from ragstage.records.judgement import Assessment, Claim, JudgeInfo, Point, RubricInfo, Sample, Usage
    from ragstage.records.run import (
        Attempt,
        CalibrationStatus,
        CaseResult,
        Estimate,
        EvidenceRanks,
        MetricDefinition,
        MetricSummary,
        Run,
        Score,
        Slice,
        StageSummary,
        StepLatency,
    )
    from ragstage.records.settings import JudgeSettings, RunSettings
    from ragstage.records.trace import Chunk, Search, Trace
    from ragstage.sharing.records import ImportedRun
    from ragstage.sweep.records import Sweep, Trial
    from ragstage.trec.records import ListCounts, RetrievalScores, ScoredRun
    from ragstage.trec.scoring import score_retrieval
else:

    def __getattr__(name: str) -> object:
        """Each name loads on first use, so that importing the package costs nothing."""
        if name not in __all__:
            raise AttributeError(f"module 'ragstage' has no attribute '{name}'")
        if name == "stats":
            return import_module("ragstage.stats")
        globals()[name] = import_module("ragstage.lazy").lazy_exports(__file__)(name)
        return globals()[name]

    class _Package(ModuleType):
        def __setattr__(self, name: str, value: object) -> None:
            """Importing the package `compare` or `sweep` must not hide the function of that name."""
            if not (isinstance(value, ModuleType) and name in __all__):
                super().__setattr__(name, value)

    sys.modules[__name__].__class__ = _Package

    def __dir__() -> list[str]:
        return __all__
