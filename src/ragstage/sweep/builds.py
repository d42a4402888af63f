"""The pipelines of a sweep. Each is built once, unless one build would disturb another."""

import inspect
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ragstage import user_thread
from ragstage.errors import InputError
from ragstage.pipelines.apps.pipeline import WatchedPipeline
from ragstage.pipelines.protocol import Abilities, Pipeline
from ragstage.pipelines.registry import open_pipeline
from ragstage.records.params import OWN_PARAMS, Params, spell_params
from ragstage.records.settings import DEFAULT_K
from ragstage.run.building import (
    Opener,
    WithInputs,
    build_function,
    built,
    check_params,
    keywords_of,
    load_source,
    taken_by,
)
from ragstage.run.plan import Job
from ragstage.sweep.settings import Grid
from ragstage.sweep.sharing import Memory, SharedSteps
from ragstage.sweep.state import snapshot, was_overwritten


@dataclass
class Build:
    source: Any = None
    error: InputError | None = None
    memory: Memory = field(default_factory=Memory)
    witness: tuple[Any, ...] | None = None
    """A search that it has made, with the result, by which to tell later that it is intact."""
    checked_at: int = 0
    """How many builds had been made when this one was last known to be intact."""


class _KeptOpen(WithInputs):
    """A service or a program that stays open from one setting to the next."""

    _started: Abilities | None = None

    async def start(self) -> Abilities:
        self._started = self._started or await super().start()
        return self._started

    async def aclose(self) -> None:
        pass


class Builds(Opener):
    def __init__(self, job: Job, grid: Grid, stack: AsyncExitStack) -> None:
        self.baseline: Params = {}
        self.settings: list[Params] = []
        """The baseline, and then the rest of the grid."""
        self.made = 0
        self.one_at_a_time = False
        """Whether builds share state, so that only the newest can be used."""
        self._job, self._grid, self._stack = job, grid, stack
        self._builds: dict[str, Build] = {}
        self._source: Any = None
        self._build: Any = None
        self._remote: Pipeline | None = None

    async def open(self) -> Pipeline:
        """Loads the user's code, and opens the first setting that can be built: the baseline, as a rule."""
        job, fixed, points = self._job, self._job.settings.params, self._grid.settings()
        self._source = await load_source(job.settings, job.pipeline)
        if self._source is None and not (job.settings.url or job.settings.command):
            raise InputError("A sweep runs a live pipeline. Name it with --pipeline, --url or --command.")
        check_params(self._source, fixed | points[0], job.settings, job.endpoint)
        self._build = build_function(self._source, fixed | points[0])
        self.baseline = self._defaults() | fixed
        every = (self.baseline, *(self.baseline | point for point in points))
        self.settings = list({repr(sorted(spell_params(params))): params for params in every}.values())
        if self._source is None and (remote := open_pipeline(job.settings, job.endpoint)):
            self._stack.push_async_callback(remote.aclose)
            self._remote = _KeptOpen(remote, {})
            return await self._pipeline(self.baseline)
        errors = []
        for params in self.settings:
            try:
                pipeline = await self._pipeline(params)
            except InputError as error:
                errors.append(error)
            else:
                self._check_own_params(await pipeline.start())
                return pipeline
        raise errors[0]

    def key(self, params: Params) -> str:
        """The same for the settings that share a build."""
        shared = taken_by(self._build, params) if self._build else params.keys() - OWN_PARAMS
        return repr(sorted(spell_params({name: params[name] for name in shared})))

    def of(self, params: Params) -> Build:
        return self._builds.setdefault(self.key(params), Build())

    def may_be_disturbed(self, params: Params) -> bool:
        """Whether another build was made since this one was last checked."""
        build = self.of(params)
        return bool(self._build) and build.source is not None and build.checked_at < self.made

    def keep_only(self, remaining: list[Params]) -> None:
        """Frees the indexes and results that no remaining setting needs."""
        for key in self._builds.keys() - set(map(self.key, remaining)):
            del self._builds[key]

    def rebuild_each_time(self) -> None:
        self.one_at_a_time = True
        for build in self._builds.values():
            build.source = build.source if build.checked_at == self.made else None

    @asynccontextmanager
    async def opened(
        self, params: Params, *, shared: bool, generates: bool
    ) -> AsyncIterator[tuple[Pipeline, Abilities]]:
        """The pipeline of one setting. If `shared`, it reuses the calls of others with the same build."""
        pipeline = await self._pipeline(params)
        abilities = await pipeline.start()
        build, steps = self.of(params), abilities.steps
        # Another process cannot be watched for state that its search leaves for its generator.
        may_keep_state = self._remote and abilities.serial and generates and "generate" in steps
        try:
            if (
                shared
                and "retrieve" in steps
                and not (may_keep_state or isinstance(pipeline, WatchedPipeline))
            ):
                depths = self._grid.values.get("candidates" if "rerank" in steps else "k", ())
                deepest = max((depth for depth in depths if isinstance(depth, int)), default=0)
                scope = repr(params) if self._remote else ""
                once = self._job.settings.repeat == 1
                yield SharedSteps(pipeline, build.memory, build.source, deepest, scope, once), abilities
            else:
                yield pipeline, abilities
        finally:
            await pipeline.aclose()

    async def _pipeline(self, params: Params) -> Pipeline:
        if self._remote:
            return WithInputs(self._remote, params)
        job, build = self._job, self.of(params)
        if build.source is None and build.error is None:
            try:
                build.source = await self._built(params) if self._build else self._source
            except InputError as error:
                build.error = error
            build.checked_at = self.made
        if build.error:
            raise build.error
        local = await user_thread.call_there(partial(open_pipeline, job.settings, job.endpoint, build.source))
        assert local
        return local

    async def _built(self, params: Params) -> Any:
        given, before = self._grid.originals(taken_by(self._build, params)), snapshot(self._build)
        self.made += 1
        source = None
        try:
            source = await built(self._build, given)
            return source
        finally:
            is_reused = source is not None and any(source is other.source for other in self._builds.values())
            overwrote = self.made > 1 and was_overwritten(before, snapshot(self._build), given.values())
            if self.one_at_a_time or is_reused or overwrote:
                self.rebuild_each_time()

    def _defaults(self) -> Params:
        """The value that each varied parameter has in a plain run, where that is known."""
        settings, named = self._job.settings, keywords_of(self._build) if self._build else {}
        is_local = self._source is not None
        own: Params = {"k": settings.k or DEFAULT_K, "candidates": settings.candidates}
        defaults: Params = {}
        for name, values in self._grid.values.items():
            if named.get(name) is inspect.Parameter.empty:
                self._job.notify(f"{name} has no default, so its first value stands in the baseline.")
                defaults[name] = values[0]
            elif name in named and not (name == "k" and settings.k):
                defaults[name] = self._grid.label(name, named[name])
            elif name in own and (is_local or (name == "k" and settings.k)):
                defaults[name] = own[name]
        return defaults

    def _check_own_params(self, abilities: Abilities) -> None:
        taken = keywords_of(self._build) if self._build else {}
        for name, step in (("k", "retrieve"), ("candidates", "rerank")):
            if name in self._grid.values and not (name in taken or step in abilities.steps):
                raise InputError(
                    f"The pipeline has no {step} step that ragstage calls, so {name} would change nothing. "
                    f"Name a function that returns the pipeline, such as build({name}=...)."
                )
