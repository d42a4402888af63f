"""The adapter for Haystack. `asking` calls a pipeline or a component, and `steps` watches what it does."""

from ragstage.pipelines.apps.haystack.asking import app_from
from ragstage.pipelines.apps.haystack.steps import watch

__all__ = ["app_from", "watch"]
