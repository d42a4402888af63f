"""The adapter for LangChain and LangGraph.

`asking` finds how to call a runnable and where its answer is, `steps` watches what it does, and `memory`
gives each run a memory of its own.
"""

from ragstage.pipelines.apps.langchain.asking import app_from
from ragstage.pipelines.apps.langchain.memory import isolate_memory
from ragstage.pipelines.apps.langchain.steps import watch_steps
from ragstage.pipelines.apps.patches import Patches

__all__ = ["app_from", "watch"]


def watch(patches: Patches) -> None:
    watch_steps(patches)
    isolate_memory(patches)
