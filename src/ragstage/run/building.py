"""Opening a pipeline with parameters: a build function is called with them, and a service is sent them."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

from ragstage import user_thread
from ragstage.errors import InputError, did_you_mean
from ragstage.formats.python import describe_exception, load_object
from ragstage.pipelines.protocol import Abilities, Pipeline
from ragstage.pipelines.registry import open_pipeline
from ragstage.records.endpoint import Endpoint
from ragstage.records.params import OWN_PARAMS, Params
from ragstage.records.settings import RunSettings

_BUILDING_WORDS = ("build", "make", "create")


class BuildError(InputError):
    """The user's build function raised an error."""


class Opener(ABC):
    """Stands for a job's pipeline where the caller decides how it is opened, as a sweep does."""

    @abstractmethod
    async def open(self) -> Pipeline: ...


class WithInputs(Pipeline):
    """A service or a program that gets the parameters among each case's `inputs`."""

    def __init__(self, pipeline: Pipeline, params: Params) -> None:
        self._pipeline, self._params = pipeline, params
        self.enforces_timeout = pipeline.enforces_timeout

    async def start(self) -> Abilities:
        return await self._pipeline.start()

    async def call(self, step: str, arguments: dict[str, Any], extras: dict[str, Any]) -> Any:
        inputs = extras["inputs"] | self._params
        return await self._pipeline.call(step, arguments, extras | {"inputs": inputs})

    async def aclose(self) -> None:
        await self._pipeline.aclose()


async def open_with_params(settings: RunSettings, endpoint: Endpoint, own: Any = None) -> Pipeline | None:
    if isinstance(own, Opener):
        return await own.open()
    source = await load_source(settings, own)
    check_params(source, settings.params, settings, endpoint)
    if build := build_function(source, settings.params):
        source = await built(build, taken_by(build, settings.params))
    pipeline = await user_thread.call_there(partial(open_pipeline, settings, endpoint, source))
    if pipeline and build:
        pipeline.build_defaults = {name: one for name, one in keywords_of(build).items() if type(one) is int}
    return (
        WithInputs(pipeline, settings.params) if pipeline and settings.params and source is None else pipeline
    )


async def load_source(settings: RunSettings, own: Any) -> Any:
    """The user's Python object, or None for any other kind of pipeline."""
    if own is None and settings.pipeline:
        return await user_thread.call_there(partial(load_object, settings.pipeline, instantiate=False))
    return own


def build_function(source: Any, params: Params) -> Callable[..., Any] | None:
    """The class or function that makes the pipeline, or None if `source` is the pipeline itself."""
    if inspect.ismodule(source) and params.keys() - OWN_PARAMS:
        source = getattr(source, "build", None)
    if isinstance(source, type):
        return source
    function = inspect.unwrap(source.func if isinstance(source, partial) else source)
    if not (inspect.isfunction(function) or inspect.ismethod(function)):
        return None
    # What else a function can be is `answer`, whose first parameter takes the question.
    first = next(iter(inspect.signature(source).parameters.values()), None)
    if first is None or first.name in params or first.kind in (first.KEYWORD_ONLY, first.VAR_KEYWORD):
        return source  # type: ignore[no-any-return]
    if first.default is first.empty:
        return None
    is_named_so = function.__name__.startswith(_BUILDING_WORDS)
    takes_text = first.default is None or isinstance(first.default, str)
    return source if is_named_so or not takes_text or params.keys() - OWN_PARAMS else None


def keywords_of(build: Callable[..., Any]) -> dict[str, Any]:
    """The parameters that a build function names, each with its default or `inspect.Parameter.empty`."""
    parameters = inspect.signature(build).parameters.values()
    return {p.name: p.default for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}


def taken_by(build: Callable[..., Any], params: Params) -> Params:
    """The parameters to build with. It gets k and candidates only if it names them."""
    named = keywords_of(build)
    return {name: value for name, value in params.items() if name in named or name not in OWN_PARAMS}


def check_params(source: Any, params: Params, settings: RunSettings, endpoint: Endpoint) -> None:
    """Refuses a parameter that would reach nothing, since the results would hide that."""
    names = [name for name in params if name not in OWN_PARAMS]
    if build := build_function(source, params):
        named, signature = keywords_of(build), inspect.signature(build)
        takes_any = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
        for name in (name for name in names if name not in named and not takes_any):
            raise InputError(
                f"The build function has no parameter '{name}'.{did_you_mean(name, named)} "
                f"It takes: {', '.join(named) or 'nothing'}."
            )
        for name in (name for name in named if named[name] is signature.empty and name not in params):
            raise InputError(f"The build function has no default for '{name}'. Add --set {name}=VALUE.")
    elif source is not None or not (settings.url or settings.command):
        for name in names:
            raise InputError(
                f"Nothing takes the parameter '{name}'. Name a function that returns the pipeline, such as "
                f"build({name}=...), with --pipeline app.py:build."
            )
    elif settings.url and endpoint.request is not None:
        request = str(endpoint.request)
        for name in (n for n in params if "{inputs}" not in request and f"{{inputs.{n}}}" not in request):
            raise InputError(
                f'The service would not get {name}. Add "{{inputs.{name}}}" to [endpoint] request.'
            )


async def built(build: Callable[..., Any], params: Params) -> Any:
    """Calls the build function on the user's thread. It may be async, and has no time limit."""

    def call() -> Any:
        try:
            return build(**params)
        except SystemExit as error:  # asyncio would end the program
            raise RuntimeError(f"it exited with {error.code}") from error

    try:
        source = await user_thread.call_there(call)
        if inspect.iscoroutine(source):
            source = await user_thread.await_there(source)
    except Exception as error:
        raise BuildError(f"The pipeline could not be built: {describe_exception(error)}") from error
    if source is None:
        raise BuildError("The build function returned None. Have it return the pipeline.")
    return source
