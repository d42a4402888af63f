"""A sweep from its start to its saved record, and the estimate of one."""

import dataclasses
import secrets
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from ragstage.errors import IncompleteError, InputError
from ragstage.judges.caching import CachingJudge
from ragstage.records.base import digest
from ragstage.records.judgement import Usage
from ragstage.records.settings import JudgeSettings
from ragstage.redaction import redact
from ragstage.run.estimate import estimate
from ragstage.run.finding.in_runs import RunFinder
from ragstage.run.finding.results import warning_about
from ragstage.run.plan import Job, Plan, planned
from ragstage.run.provenance import pipeline_code
from ragstage.store.cache import ReplyCache
from ragstage.store.database import Database, StoreError
from ragstage.store.runs import RunStore
from ragstage.sweep.builds import Builds
from ragstage.sweep.findings import with_findings
from ragstage.sweep.goal import Goal, goal_of, with_goal_metrics
from ragstage.sweep.race import Race
from ragstage.sweep.records import Sweep, SweepEstimate
from ragstage.sweep.scores import Setting
from ragstage.sweep.settings import Grid, SweepSettings
from ragstage.sweep.store import SweepStore
from ragstage.sweep.trials import Trials

_FEWEST_CASES = 4


class SweepStoppedError(IncompleteError):
    """A sweep stopped early. `sweep` holds its trials so far."""

    def __init__(self, message: str, sweep: Sweep) -> None:
        super().__init__(message)
        self.sweep = sweep


class _MemoryCache(dict[str, bytes]):
    """A judge that declares no version is not cached in the store, but it cannot change during a sweep."""

    def put(self, key: str, value: bytes) -> None:
        self[key] = value


class _Prepared(NamedTuple):
    plan: Plan
    goal: Goal
    builds: Builds


async def run_sweep(job: Job, asked: SweepSettings, grid: Grid, database: Database) -> Sweep:
    return await job.carried_out(partial(_run, job, asked, grid, database))


async def estimate_sweep(job: Job, asked: SweepSettings, grid: Grid, database: Database) -> SweepEstimate:
    return await job.carried_out(partial(_estimate, job, asked, grid, database))


@asynccontextmanager
async def _prepared(
    job: Job, asked: SweepSettings, grid: Grid, database: Database
) -> AsyncIterator[_Prepared]:
    measuring = dataclasses.replace(with_goal_metrics(job, asked, grid), settings_if_recorded=None)
    async with AsyncExitStack() as stack:
        builds = Builds(measuring, grid, stack)
        plan = await stack.enter_async_context(
            planned(dataclasses.replace(measuring, pipeline=builds), database)
        )
        if len({entry.case.question for entry in plan.entries}) < _FEWEST_CASES:
            raise InputError(
                f"A sweep needs at least {_FEWEST_CASES} different questions, since it chooses on some and "
                "measures the gain on others. 60 or more are advised."
            )
        judge = plan.judge
        if judge and judge.info.unversioned:
            judge = CachingJudge(judge, _MemoryCache())
        plan = dataclasses.replace(plan, job=measuring, judge=judge)
        goal = goal_of(plan, asked, grid, job.settings)
        if goal.is_among_defaults and not job.settings.metrics:  # so that trials are shown as any run is
            plan = dataclasses.replace(plan, job=job)
        yield _Prepared(plan, goal, builds)


def _race(
    sweep_id: str, prepared: _Prepared, asked: SweepSettings, database: Database
) -> tuple[Race, Trials]:
    plan, goal, builds = prepared
    settings = [Setting(params, f"{sweep_id}-{number:03}") for number, params in enumerate(builds.settings)]
    trials = Trials(sweep_id, plan, goal, builds, database)
    return Race(plan, goal, builds, trials, settings, asked.full_grid), trials


async def _run(job: Job, asked: SweepSettings, grid: Grid, database: Database) -> Sweep:
    store, now = SweepStore(database), datetime.now(UTC)
    async with _prepared(job, asked, grid, database) as prepared:
        plan, goal, _ = prepared
        finder = RunFinder(plan, ReplyCache(database))
        request = _request(prepared, asked)
        earlier = store.last_for(request) if job.resume else None
        earlier = earlier if earlier and earlier.status != "finished" else None
        if job.resume:
            job.notify(
                f"Resuming sweep {earlier.id}."
                if earlier
                else "No such sweep was stopped, so a new one starts."
            )
        sweep_id = earlier.id if earlier else f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
        race, trials = _race(sweep_id, prepared, asked, database)
        trials.on_case = lambda: job.progress(race.case_runs, max(race.allowed, race.case_runs))
        sweep = Sweep(
            sweep_id,
            earlier.started if earlier else now.isoformat(timespec="seconds"),
            "running",
            goal.metric.name,
            bool(goal.metric.higher_is_better),
            grid.values,
            list(map(str, goal.limits)),
            len(race.split.choosing),
            len(race.split.held_out),
            note=job.note or (earlier.note if earlier else None),
            code=pipeline_code(job.settings, job.folder),
        )

        def saved(status: str) -> Sweep:
            for setting in race.settings:
                trials.close(setting)
            warnings = [*trials.warnings, *_warnings(sweep, earlier, race, prepared)]
            ended = replace(sweep, status=status, usage=trials.usage + finder.finder.usage, warnings=warnings)
            store.save(ended := redact(with_findings(ended, race, trials.runs)), request)
            return ended

        with RunStore(database).claimed(sweep_id):
            store.save(redact(sweep), request)
            try:
                plan.entries[:] = await finder.labelled()  # once, so that all trials have the same labels
                trials.warnings += filter(None, [warning_about(entry.case for entry in plan.entries)])
                await race.run()
                _check_measured(race)
            except IncompleteError as error:
                raise SweepStoppedError(str(error), saved("stopped")) from error
            except BaseException:
                with suppress(StoreError):  # the first error is the one to report
                    saved("stopped")
                raise
            return saved("finished")


def _request(prepared: _Prepared, asked: SweepSettings) -> str:
    """What must be the same for a sweep to be resumed."""
    plan, _, builds = prepared
    settings = replace(
        plan.job.settings, judge=JudgeSettings(), concurrency=0, timeout=0, scheduler=None, cases=None
    )
    judge = plan.judge and plan.judge.info.identity
    asked = replace(asked, vary=())
    return digest(plan.test_set, settings, builds.settings, asked, plan.definitions, judge)


def _check_measured(race: Race) -> None:
    """Where nothing could be measured, the cause is the user's to fix, and not a finding."""
    if all(setting.status == "failed" for setting in race.settings):
        raise InputError(f"Every setting failed. The baseline: {race.baseline.reason}")
    for board in (race.board(), *map(race.board, race.goal.limits)):
        if not board.counted(race.split.choosing):
            name = board.metric.name
            results = (one.result for setting in race.settings for one in setting.results.values())
            reason = next((r.scores[name].reason for r in results if name in r.scores), None)
            raise InputError(f"No case got a score for {name}: {reason}. Choose another metric.")


def _warnings(sweep: Sweep, earlier: Sweep | None, race: Race, prepared: _Prepared) -> Iterator[str]:
    cases, builds = [entry.case for entry in prepared.plan.entries], prepared.builds
    if earlier and earlier.code != sweep.code:
        yield "The pipeline's file changed before this sweep was resumed, so its cases saw two versions."
    if any(case.group for case in cases) and not race.split.by_group:
        yield "The groups are too few or too uneven to hold out whole, so the gain is for these groups only."
    if any(case.finding and case.finding.source == "retrieval" for case in cases):
        yield "That evidence was sought with the baseline's retriever, so recall favours the baseline."
    if builds.one_at_a_time:
        yield "One build changes what another uses, so each setting was built again whenever its turn came."
    by_id = any(
        plain.form == "chunk" for case in cases for item in case.evidence for plain in item.alternatives
    )
    if by_id and builds.made > 1:
        yield "Evidence is labelled by chunk id, so recall is wrong for a setting that cuts other chunks."


async def _estimate(job: Job, asked: SweepSettings, grid: Grid, database: Database) -> SweepEstimate:
    async with _prepared(job, asked, grid, database) as prepared:
        plan, goal, builds = prepared
        race, _ = _race("", prepared, asked, database)
        settings = replace(plan.job.settings, probes=False)
        metrics = list(goal.metrics_for(plan, settings, plan.steps))
        one = estimate(plan.entries, metrics, settings, plan.judge, plan.corpus)
        used, times = one.usage, race.allowed / len(plan.entries)
        counts = {
            name: round(getattr(used, name) * times) for name in ("calls", "input_tokens", "output_tokens")
        }
        usage: Usage = replace(used, **counts, cost=used.cost and used.cost * times)
        return SweepEstimate(
            len(builds.settings),
            len(set(map(builds.key, builds.settings))),
            len(plan.entries),
            race.allowed,
            len(builds.settings) * len(plan.entries),
            race.calls_generator,
            usage,
            one.assumptions,
            job.settings.judge.budget,
        )
