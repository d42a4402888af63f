"""Evaluate retrieval-augmented generation stage by stage."""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"
__all__ = [
    "Assessment",
    "Claim",
    "IncompleteError",
    "InputError",
    "JudgeSettings",
    "JudgeUnavailableError",
    "RagstageError",
    "Run",
    "Sample",
    "Score",
    "adiagnose",
    "aevaluate",
    "arescore",
    "ascore",
    "compare",
    "diagnose",
    "evaluate",
    "gate",
    "load_run",
    "rescore",
    "save_run",
    "score",
    "score_retrieval",
    "show",
    "stats",
]
_HOMES = {
    **dict.fromkeys(("IncompleteError", "InputError", "JudgeUnavailableError", "RagstageError"), "errors"),
    **dict.fromkeys(("Assessment", "Claim", "Sample"), "records.judgement"),
    "score_retrieval": "trec.scoring",
}

if TYPE_CHECKING:
    from ragstage import stats
    from ragstage.api import (
        adiagnose,
        aevaluate,
        arescore,
        ascore,
        compare,
        diagnose,
        evaluate,
        gate,
        load_run,
        rescore,
        save_run,
        score,
        show,
    )
    from ragstage.errors import IncompleteError, InputError, JudgeUnavailableError, RagstageError
    from ragstage.records.judgement import Assessment, Claim, Sample
    from ragstage.records.run import Run, Score
    from ragstage.records.settings import JudgeSettings
    from ragstage.trec.scoring import score_retrieval
else:

    def __getattr__(name: str) -> Any:
        """Each name loads on first use, so that importing the package costs nothing."""
        if name not in __all__:
            raise AttributeError(f"module 'ragstage' has no attribute '{name}'")
        if name == "stats":
            return import_module("ragstage.stats")
        return getattr(import_module(f"ragstage.{_HOMES.get(name, 'api')}"), name)

    class _Package(ModuleType):
        def __setattr__(self, name: str, value: object) -> None:
            """Importing the package `compare` must not hide the function of that name."""
            if not (isinstance(value, ModuleType) and name in __all__):
                super().__setattr__(name, value)

    sys.modules[__name__].__class__ = _Package

    def __dir__() -> list[str]:
        return __all__
