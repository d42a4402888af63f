"""Reading and checking all that a run needs, before any pipeline step or judge is called."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Collection, Coroutine, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, chdir
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ragstage import user_thread
from ragstage.errors import InputError
from ragstage.formats.cases import read_test_set
from ragstage.formats.config import Config
from ragstage.formats.corpus import read_corpus
from ragstage.formats.encoding import reading_as
from ragstage.judges.protocol import Judge
from ragstage.judges.registry import open_judge
from ragstage.metrics import Metric
from ragstage.metrics.corpus_index import CorpusIndex
from ragstage.metrics.judged import references_decline
from ragstage.metrics.names import ranking_metric
from ragstage.metrics.own import definitions_of, load_own
from ragstage.metrics.ranking import NO_CUT
from ragstage.metrics.selection import choose_metrics
from ragstage.pipelines.protocol import Abilities, Pipeline
from ragstage.pipelines.session import Driver
from ragstage.records.case import Evidence, identity_of_cases
from ragstage.records.endpoint import Endpoint
from ragstage.records.options import settings_from
from ragstage.records.run import MetricDefinition, Run
from ragstage.records.settings import DEFAULT_K, JobOptions, JudgeSettings, RunSettings, run_settings
from ragstage.records.spool import Spool
from ragstage.records.trace import Entry, SpooledEntry, Trace
from ragstage.run.building import open_with_params
from ragstage.run.finding.retrieving import can_retrieve
from ragstage.run.parallel import beside_this_thread
from ragstage.run.subsets import chosen_entries
from ragstage.store.cache import ReplyCache
from ragstage.store.database import Database

T = TypeVar("T")
_SOURCES = {"pipeline", "url", "command", "traces"}
_NEED_A_PIPELINE = {"pipeline", "url", "command", "gold", "repeat", "params"}
_ABOUT_THE_CASES_FILE = {"traces", "columns", "tags", "smoke"}


@dataclass(frozen=True)
class Job:
    """What to run. From Python, objects take the place of the settings' file names."""

    settings: RunSettings
    cases: Any = None
    traces: Any = None
    corpus: Any = None
    pipeline: Any = None
    judge: Any = None
    own_metrics: tuple[Metric, ...] = ()
    endpoint: Endpoint = field(default_factory=Endpoint)
    note: str | None = None
    resume: bool = False
    rescore: Run | None = None
    """A run, with its details, whose traces are to be scored again."""
    settings_if_recorded: RunSettings | None = None
    """Take the place of `settings` if the cases hold recorded traces."""
    keep_details: bool = False
    progress: Callable[[int, int], None] = lambda done, total: None
    notify: Callable[[str], None] = lambda message: None
    on_stuck: Callable[[str], None] | None = None
    """Called, in place of `notify`, when the job has ended and a step that timed out still has not."""
    folder: Path = field(default_factory=Path.cwd)
    """Where the settings' paths start from. The user's code may change the working folder."""

    async def carried_out(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Runs `work` so that a Python pipeline has the calling thread to itself."""
        if self.rescore or (self.pipeline is None and not self.settings.pipeline):
            return await work()
        return await beside_this_thread(work, partial(self.on_stuck or self.notify, user_thread.STUCK))


def job_from(given: Mapping[str, Any], configured: Mapping[str, Any], config: Config) -> Job:
    """The job for the options that the user gave, with the `configured` ones where none was given.

    A configured option is left out where it describes other input than the user's.
    """
    objects = {
        name: given[name]
        for name in ("cases", "traces", "corpus", "pipeline", "judge")
        if name in given and not isinstance(given[name], str | os.PathLike | JudgeSettings)
    }
    names = {**given, **dict.fromkeys(objects)} | ({"judge": "own"} if "judge" in objects else {})
    ignored = set(_SOURCES if _SOURCES & given.keys() else ())
    if "traces" in given:
        ignored |= _NEED_A_PIPELINE
    if "cases" in objects:
        ignored |= _ABOUT_THE_CASES_FILE
    if objects.keys() & {"pipeline", "judge"}:  # a worker cannot load an object
        ignored.add("scheduler")

    def settings_without(left_out: set[str]) -> RunSettings:
        return run_settings({name: configured[name] for name in configured.keys() - left_out} | names)

    may_be_recorded = "cases" in given and not _SOURCES & given.keys()
    options = settings_from(JobOptions, {**configured, **given})
    return Job(
        settings_without(ignored),
        **objects,
        endpoint=config.section("endpoint", Endpoint, {}),
        own_metrics=given.get("own_metrics", ()),
        note=options.note,
        resume=options.resume,
        settings_if_recorded=settings_without(ignored | _NEED_A_PIPELINE) if may_be_recorded else None,
    )


@dataclass(frozen=True)
class Plan:
    """A job whose inputs are read and checked, with its pipeline and judge open."""

    job: Job
    entries: list[Entry]
    test_set: str
    metrics: dict[str, Metric]
    judge: Judge | None
    corpus: CorpusIndex | None
    driver: Driver | None
    definitions: dict[str, MetricDefinition]
    unlabelled: list[int]
    """The positions of the entries whose evidence the run is to find."""

    @property
    def steps(self) -> tuple[str, ...]:
        return (
            self.driver.abilities.steps if self.driver else self.job.rescore.steps if self.job.rescore else ()
        )


@asynccontextmanager
async def planned(job: Job, database: Database) -> AsyncIterator[Plan]:
    decoding = reading_as(job.settings.encoding)
    entries, test_set, corpus = await user_thread.call_there(partial(decoding(_inputs), job))
    if job.settings_if_recorded and any(entry.has_trace for entry in entries):
        job = replace(job, settings=job.settings_if_recorded)
    settings = job.settings
    async with AsyncExitStack() as stack:
        stack.enter_context(chdir(job.folder))  # goes back there at the end
        own = await user_thread.call_there(partial(load_own, settings, job.own_metrics, job.rescore))
        judging = settings.judge
        if judging.model_dir:  # it is read only when the first answer is judged
            judging = msgspec.structs.replace(judging, model_dir=str(job.folder / judging.model_dir))
        opening = partial(decoding(open_judge), judging, ReplyCache(database), job.judge)
        judge = await user_thread.call_there(opening)
        if judge:
            stack.push_async_callback(judge.aclose)
        pipeline = (
            None if job.rescore else await opened_pipeline(settings, job.endpoint, job.folder, job.pipeline)
        )
        abilities = await _started(pipeline, settings, stack) if pipeline else None
        steps = abilities.steps if abilities else ()
        can_search = corpus is not None or (settings.probes and can_retrieve(pipeline, steps))
        unlabelled = [
            at for at, entry in enumerate(entries) if can_search and _can_label(entry, steps, corpus)
        ]
        expected = [*entries, *(_as_if_labelled(entries[at]) for at in unlabelled[:1])]
        metrics = choose_metrics(settings, expected, steps, judge.criteria if judge else (), own)
        metrics = _within_reach(metrics, settings, job.rescore) if job.rescore else metrics
        _check_feasible(job, entries, metrics, abilities)
        if abilities and any(entry.has_trace for entry in entries):
            job.notify("The cases hold recorded traces too. The pipeline is called, and those are not used.")
        driver = driver_for(pipeline, abilities, settings, metrics) if pipeline and abilities else None
        yield Plan(job, entries, test_set, metrics, judge, corpus, driver, definitions_of(own), unlabelled)


def _can_label(entry: Entry, steps: Collection[str], corpus: CorpusIndex | None) -> bool:
    """Evidence is found as quotes, which recorded chunks with ids and no text could not be held to."""
    if not entry.case.needs_evidence or entry.case.finding or references_decline(entry.case):
        return False
    chunks = trace.all_chunks if not steps and (trace := entry.trace) else ()
    return not (chunks and corpus) or any(corpus.complete(chunk).text is not None for chunk in chunks)


def _as_if_labelled(entry: Entry) -> Entry:
    return Entry(msgspec.structs.replace(entry.case, evidence=(Evidence(entry.case.question),)), entry.trace)


async def opened_pipeline(
    settings: RunSettings, endpoint: Endpoint, folder: Path, own: Any = None
) -> Pipeline | None:
    """Opens the pipeline from `folder`, even if loading the user's judge changed the working folder."""
    judges_folder = Path.cwd()
    os.chdir(folder)
    pipeline = await open_with_params(settings, endpoint, own)
    if Path.cwd() == folder and not settings.command:
        os.chdir(judges_folder)
    return pipeline


def driver_for(
    pipeline: Pipeline, abilities: Abilities, settings: RunSettings, metrics: Collection[str]
) -> Driver:
    k = settings.k or DEFAULT_K
    depth = settings.candidates if "rerank" in abilities.steps else max([k, *map(_cutoff, metrics)])
    return Driver(pipeline, abilities, k, depth, settings.timeout, settings.repeat)


def _cutoff(name: str) -> int:
    metric = ranking_metric(name)
    return int(metric.k) if metric and metric.k != NO_CUT else 0


def _within_reach(metrics: dict[str, Metric], settings: RunSettings, earlier: Run) -> dict[str, Metric]:
    """Drops the metrics that need more chunks than the saved run retrieved."""
    if "retrieve" not in earlier.steps or "rerank" in earlier.steps:
        return metrics
    lengths = (len(result.trace.retrieved or ()) for result in earlier.cases if result.trace)
    depth = max(earlier.k, *map(_cutoff, earlier.metrics), *lengths)
    typed = ",".join(settings.metrics).lower().replace(" ", "").split(",")
    for name in (name for name in typed if _cutoff(name) > depth):
        raise InputError(
            f"Run {earlier.id} retrieved {depth} chunks a case, too few for {name}. "
            f"Run the pipeline again with -m {name}."
        )
    return {name: metric for name, metric in metrics.items() if _cutoff(name) <= depth}


def _inputs(job: Job) -> tuple[list[Entry], str, CorpusIndex | None]:
    settings = job.settings
    if job.rescore:
        entries = _entries_of(job.rescore)
        # Its traces were completed from the corpus, so only spans, and cases that newly fail, need it again.
        named = settings.corpus if settings.corpus and Path(settings.corpus).exists() else None
        return entries, job.rescore.test_set, _corpus(job, named)
    cases = settings.cases if job.cases is None else job.cases
    traces = settings.traces if job.traces is None else job.traces
    test_set = read_test_set(cases, traces=traces, columns=settings.columns, spool=Spool())
    for notice in test_set.notices:
        job.notify(notice)
    identity = identity_of_cases({entry.case.id: entry.case.fingerprint for entry in test_set.entries})
    return (
        chosen_entries(test_set.entries, settings),
        identity,
        _corpus(job, settings.corpus, test_set.corpus),
    )


def _entries_of(run: Run) -> list[Entry]:
    def trace_at(position: int) -> Trace | None:
        return run.cases[position].trace

    cases = [result.case for result in run.cases if result.case and result.trace]
    if not cases or len(cases) < len(run.cases):
        raise InputError(
            f"The traces of run {run.id} are not in this store or in its run file, so it cannot be scored "
            "again. Use the store that made it or a run file written with --full, or run its commit again."
        )
    return [SpooledEntry(case, read_trace=partial(trace_at, at)) for at, case in enumerate(cases)]


def _corpus(job: Job, *otherwise: Any) -> CorpusIndex | None:
    source = next((given for given in (job.corpus, *otherwise) if given is not None), None)
    return None if source is None else CorpusIndex(read_corpus(source, job.notify))


async def _started(pipeline: Pipeline, settings: RunSettings, stack: AsyncExitStack) -> Abilities:
    stack.push_async_callback(pipeline.aclose)
    try:
        return await asyncio.wait_for(pipeline.start(), settings.timeout)
    except TimeoutError:
        raise InputError(
            f"The pipeline did not answer the 'describe' request in {settings.timeout:g} s. "
            "Each reply must be one line with the request's id, flushed at once: see docs/pipelines.md."
        ) from None


def _check_feasible(
    job: Job, entries: list[Entry], metrics: Collection[str], abilities: Abilities | None
) -> None:
    if abilities is None and not any(entry.has_trace for entry in entries):
        raise InputError(
            "The cases hold no answers or retrieved chunks, so there is nothing to score. "
            "Name the pipeline with --pipeline, --url or --command, or its recorded traces with --traces."
        )
    if not metrics:
        raise InputError(
            "No metric applies. Retrieval metrics need 'evidence' in the cases and chunks in the traces; the "
            "others need an answer and a judge other than 'none'."
        )
    has_gold = job.rescore.settings.gold if job.rescore else abilities and abilities.accepts_context
    if not has_gold and any(name.startswith("gold.") for name in metrics):
        raise InputError(
            "--gold asks the generator again with the evidence alone, so it needs a live pipeline with "
            "generate(question, chunks) or answer(question, context=None)."
        )
    if job.settings.repeat > 1 and not (abilities or job.rescore):
        raise InputError(
            "--repeat asks the generator again, so it needs a live pipeline, not recorded traces."
        )
