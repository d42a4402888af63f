"""A pipeline that is one app, run as it is while its calls are watched."""

import inspect
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ragstage.errors import InputError
from ragstage.pipelines.apps import model_clients
from ragstage.pipelines.apps.adapter import App, Keys, frameworks_in_use
from ragstage.pipelines.apps.finding import ASKING_NAMES, names_in
from ragstage.pipelines.apps.patches import Patches
from ragstage.pipelines.apps.steps import Step
from ragstage.pipelines.apps.watch import Watch, WatchScope, collected, inside, marked
from ragstage.pipelines.protocol import OPAQUE, STAGED, Timed
from ragstage.pipelines.python import PythonPipeline


def python_pipeline(
    source: Any, name: str, timeout: float, concurrency: int | None, keys: Keys
) -> PythonPipeline:
    """Watches a framework's object, and a function that may call one or a marked step."""
    source = source() if isinstance(source, type) else source
    frameworks = list(frameworks_in_use())
    for framework in frameworks:
        try:
            app = framework.app_from(source, keys)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        if app:
            return WatchedPipeline(app.ask, name, timeout, concurrency, app)
    offered = {step: getattr(source, step) for step in (*STAGED, OPAQUE) if hasattr(source, step)}
    if OPAQUE in offered and any(
        getattr(one, "__func__", one) in marked for one in offered.values() if inspect.isroutine(one)
    ):
        source = offered[OPAQUE]  # marked steps are the app's to call, whatever their names
    elif not ({"retrieve", OPAQUE} & offered.keys() or callable(source) or isinstance(source, Mapping)):
        source = _asking_method(source, name)
    plain = PythonPipeline(source, name, timeout, concurrency)
    if (frameworks or marked) and OPAQUE in plain.abilities.steps and not plain.abilities.accepts_context:
        return WatchedPipeline(source, name, timeout, concurrency, answer_key=keys.answer)
    return plain


def _asking_method(source: Any, name: str) -> Any:
    """An object's one method with a name such as `ask`. Returns `source` itself if it has no methods."""
    usual = [one for one in ASKING_NAMES if inspect.isroutine(getattr(source, one, None))]
    if inspect.ismodule(source):
        file = os.path.relpath(source.__file__ or ".")
        for found in [*names_in(Path(file)), *usual][:1]:
            raise InputError(f"Name the app in {file} too, as in --pipeline {file}:{found}.")
        return source
    if len(usual) == 1:
        return getattr(source, usual[0])
    own = inspect.getmembers(type(source), inspect.isfunction)
    taking_text = [one for one, method in own if one[0] != "_" and method.__code__.co_argcount > 1]
    if methods := usual or [one for one in taking_text if one not in STAGED]:
        raise InputError(
            f"{name} has no method answer(question). Name the one that answers ({', '.join(methods)}), as in "
            f"--pipeline app.py:{type(source).__name__}.{methods[0]}, or return it from your build function."
        )
    return source


class WatchedPipeline(PythonPipeline):
    def __init__(
        self,
        source: Any,
        name: str,
        timeout: float,
        concurrency: int | None,
        app: App | None = None,
        answer_key: str | None = None,
    ) -> None:
        super().__init__(source, name, timeout, concurrency)
        self.app = app
        self.answer_key = answer_key
        self.examples: dict[Step, Any] = {}
        steps = ("retrieve",) if app and not app.answers else (OPAQUE,)
        self.abilities = replace(self.abilities, steps=steps, accepts_context=OPAQUE in steps)
        self.searched: set[bool] = set()
        """Whether a search was seen, for each run of the app that ended."""
        self._patches = Patches()

    @property
    def hides_its_search(self) -> bool:
        return self.app is not None and self.searched == {False}

    async def call(self, step: str, arguments: dict[str, Any], extras: dict[str, Any]) -> Timed:
        """Takes the `watch` among the arguments. With `work`, calls that in place of the app."""
        self._patches.follow_threads()
        model_clients.watch(self._patches)
        for framework in frameworks_in_use():
            framework.watch(self._patches)
        return await super().call(OPAQUE, arguments, extras)

    async def aclose(self) -> None:
        self._patches.undo()

    def _work(self, step: str, values: dict[str, Any]) -> Callable[[], Any]:
        work, place = values.get("work") or super()._work(step, values), WatchScope(values["watch"])

        def watched_work() -> Any:
            with inside(place):
                result = _unwrapped(work())
                result = list(result) if isinstance(result, Iterator) else result
            return _later(place, result) if isinstance(result, Awaitable | AsyncIterator) else result

        return watched_work

    def new_watch(self, **probe: Any) -> Watch:
        return Watch(examples=self.examples, **probe)


def _unwrapped(result: Any) -> Any:
    """The text or the stream inside a framework's own kind of answer, which a function may pass on."""
    for framework in frameworks_in_use():
        result = getattr(framework, "unwrapped", lambda same: same)(result)
    return result


async def _later(place: WatchScope, result: Any) -> Any:
    with inside(place):
        result = _unwrapped(await result) if inspect.isawaitable(result) else result
        if isinstance(result, AsyncIterator):
            return await collected(result)
        return list(result) if isinstance(result, Iterator) else result
