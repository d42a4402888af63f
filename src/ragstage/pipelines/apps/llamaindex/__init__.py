"""The adapter for LlamaIndex.

`asking` calls an engine, an agent or a workflow, `steps` watches what it does, and `memory` gives each run a
memory of its own.
"""

from ragstage.pipelines.apps.llamaindex.asking import app_from, unwrapped
from ragstage.pipelines.apps.llamaindex.memory import isolate_memory
from ragstage.pipelines.apps.llamaindex.steps import watch_steps
from ragstage.pipelines.apps.patches import Patches

__all__ = ["app_from", "unwrapped", "watch"]


def watch(patches: Patches) -> None:
    watch_steps(patches)
    isolate_memory(patches)
