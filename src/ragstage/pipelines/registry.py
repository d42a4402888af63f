"""Chooses the adapter for a run's pipeline."""

from typing import Any

from ragstage.errors import InputError
from ragstage.pipelines.apps.adapter import Keys
from ragstage.pipelines.apps.pipeline import python_pipeline
from ragstage.pipelines.command import CommandPipeline
from ragstage.pipelines.protocol import Pipeline
from ragstage.records.endpoint import Endpoint
from ragstage.records.settings import RunSettings


def open_pipeline(settings: RunSettings, endpoint: Endpoint, own: Any = None) -> Pipeline | None:
    """Returns None for recorded traces. `own` is the user's Python object, if there is one."""
    given = [name for name in ("pipeline", "url", "command", "traces") if getattr(settings, name)]
    if len(given) > 1:
        raise InputError(f"Give only one of --{' and --'.join(given)}.")
    keys = Keys(settings.input_key, settings.answer_key)
    if own is not None:
        return python_pipeline(
            own, settings.pipeline or "The pipeline", settings.timeout, settings.concurrency, keys
        )
    if settings.command:
        return CommandPipeline(settings.command)
    if settings.url:
        from ragstage.pipelines.endpoint import MappedEndpoint
        from ragstage.pipelines.http import Connection, HttpPipeline

        connection = Connection(settings.url, endpoint.headers)
        mapped = endpoint.request is not None or endpoint.response
        return MappedEndpoint(connection, endpoint) if mapped else HttpPipeline(connection)
    return None
