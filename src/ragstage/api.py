"""The Python interface. Each function also works inside a running event loop, and patches nothing.

A keyword that is left out is read from the environment, then from ragstage.toml, as the command's option is.
"""

import functools
import inspect
import os
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, ParamSpec, Protocol, TypeVar, overload

import msgspec
from msgspec import UNSET, UnsetType
from msgspec.structs import asdict

from ragstage import calibration
from ragstage.compare.comparison import compare_runs
from ragstage.compare.gate.decide import decide
from ragstage.compare.gate.settings import GATE_OPTIONS, gate_settings
from ragstage.compare.records import Comparison, GateResult
from ragstage.errors import InputError
from ragstage.formats.config import Config, configured_options, read_config
from ragstage.formats.encoding import reading_as
from ragstage.formats.layouts import OWN_FIELDS
from ragstage.formats.outputs import RUN_FILE, files_of, write_output
from ragstage.formats.run_file import encode_run, read_run
from ragstage.metrics import Metric, MetricFunction
from ragstage.metrics.own import split_metrics
from ragstage.records.case import Case, Evidence, Turn
from ragstage.records.endpoint import Endpoint
from ragstage.records.frames import DataFrame
from ragstage.records.judgement import Sample
from ragstage.records.options import settings_from
from ragstage.records.run import CaseResult, Run, Score, skimmed
from ragstage.records.settings import JUDGE_OPTIONS, RUN_OPTIONS, JudgeSettings
from ragstage.records.trace import Search
from ragstage.reports import progress as display
from ragstage.run.evaluate import run_job, score_job
from ragstage.run.loading import RunSource, load_saved_run
from ragstage.run.parallel import run_to_end
from ragstage.run.plan import Job, job_from
from ragstage.run.rescore import rescoring
from ragstage.sharing import importing
from ragstage.sharing.records import ImportedRun
from ragstage.store.database import Database
from ragstage.sweep.records import Sweep
from ragstage.sweep.search import run_sweep
from ragstage.sweep.settings import SWEEP_OPTIONS, Grid, SweepSettings, read_vary

P = ParamSpec("P")
T = TypeVar("T")


class JudgeObject(Protocol):
    """A judge of your own, written as an object."""

    def assess(self, criterion: str, sample: Sample, /) -> object: ...


FilePath = str | os.PathLike[str]
Fields = Mapping[str, object]
Table = FilePath | DataFrame | Fields | Iterable[object]
Texts = str | Iterable[str]
Metrics = str | Metric | MetricFunction | Iterable[str | Metric | MetricFunction]
JudgeArgument = str | JudgeSettings | JudgeObject | Callable[[str, Sample], object] | None | UnsetType
ConfigFile = FilePath | Literal[False] | None


async def aevaluate(
    cases: FilePath | DataFrame | Fields | Iterable[Case | Fields | str] | None = None,
    pipeline: object = None,
    *,
    url: str | None = None,
    endpoint: Fields | None = None,
    command: str | None = None,
    traces: Table | None = None,
    corpus: Table | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    judge: JudgeArgument = UNSET,
    base_url: str | None = None,
    metrics: Metrics | None = None,
    k: int | None = None,
    candidates: int | None = None,
    params: Fields | None = None,
    gold: bool | None = None,
    probes: bool | None = None,
    repeat: int | None = None,
    tags: Texts | None = None,
    smoke: bool | None = None,
    concurrency: int | None = None,
    timeout: float | None = None,
    input_key: str | None = None,
    answer_key: str | None = None,
    scheduler: str | None = None,
    note: str | None = None,
    resume: bool | None = None,
    config: ConfigFile = None,
    store: FilePath | None = None,
    progress: bool = True,
) -> Run:
    """Takes cases through a pipeline, or scores their recorded traces, and saves the run in the store.

    A keyword that is left out is read from the environment or ragstage.toml, or else has its default.

    Args:
        cases: The test set: a path, a data frame, or a list of dicts or `Case` objects.
        pipeline: A module, an object, a function, or a name such as "app.py".
        url: A service to call over HTTP, in place of `pipeline`.
        endpoint: How to call `url`, as the `[endpoint]` table of ragstage.toml says it.
        command: A program to call over stdio, in place of `pipeline`.
        traces: Recorded traces by case id, in place of `pipeline`: a path, a data frame or a list.
        corpus: The documents or chunks: a path, a data frame or a list.
        columns: Our field names, each with the name of its column, such as {"question": "query"}.
        encoding: The encoding of files that are not Unicode.
        judge: A name ("local" by default), a `JudgeSettings`, your own judge, or None for no judge.
        base_url: An LLM judge's server.
        metrics: Names, `Metric` objects, or functions of a case and its trace.
        k: How many chunks enter the prompt.
        candidates: How many chunks to retrieve for a reranker.
        params: The values to call a build function with, or to send to a service as `inputs`.
        gold: Whether to also score the generator on the evidence alone.
        probes: Whether to ask the pipeline more about failed cases, to confirm their verdicts.
        repeat: How many answers to average for each case.
        tags: Run only the cases with one of these tags.
        smoke: Run only the cases tagged smoke, or else a fixed 20.
        concurrency: How many calls run at once. More than 1 lets sync steps run on threads.
        timeout: The seconds that one step may take.
        input_key: Which input of a chain, graph or pipeline takes the question, where that is not clear.
        answer_key: Which of its outputs holds the answer, where that is not clear.
        scheduler: The address of a Dask cluster to spread the work over.
        note: What changed, for the history.
        resume: Whether to go on with a stopped run, or retry a run's errors.
        config: A file to read in place of ragstage.toml, or False to read none.
        store: The store's folder.
        progress: Whether work that takes over a second shows its progress on stderr.
    """
    job = _live_job(locals(), "run")
    with Database(store) as database, _showing(progress, "Scoring", display.READING_INPUTS) as advance:
        run = await run_job(replace(job, progress=advance), database)
        return calibration.with_current_status(run, database)


async def adiagnose(
    *,
    question: str,
    answer: str | None = None,
    context: Iterable[object] | None = None,
    reference: Texts | None = None,
    facts: Texts | None = None,
    evidence: str | Iterable[str | Evidence | Fields] | None = None,
    answerable: bool | None = None,
    keywords: Texts | None = None,
    history: Sequence[Turn | Fields] | None = None,
    inputs: Fields | None = None,
    given_context: Texts | None = None,
    query: str | None = None,
    retrieved: Iterable[object] | None = None,
    reranked: Iterable[object] | None = None,
    searches: Sequence[Search | Fields] | None = None,
    citations: Texts | None = None,
    model: str | None = None,
    tokens: int | None = None,
    cost: float | None = None,
    usage: object = None,
    latency: float | None = None,
    error: str | None = None,
    id: str | int | None = None,
    tags: Texts | None = None,
    group: str | None = None,
    origin: Literal["real", "synthetic"] | None = None,
    pinned: bool | None = None,
    metadata: Fields | None = None,
    judge: JudgeArgument = UNSET,
    base_url: str | None = None,
    metrics: Metrics | None = None,
    encoding: str | None = None,
    config: ConfigFile = None,
    store: FilePath | None = None,
) -> CaseResult:
    """Scores one sample. `diagnose` returns its whole result, and `score` only its scores by metric.

    No run is saved, but judgements are cached in the store.

    Args:
        question: What was asked.
        answer: What the pipeline replied.
        context: The chunks that entered the prompt: texts, dicts, `Chunk` objects or a framework's documents.
        reference: The right answer, or several acceptable ones.
        facts: Statements that a right answer must all make.
        evidence: What retrieval must find: quotes, dicts or `Evidence` objects.
        answerable: False if the right answer is to decline.
        keywords: Words that the answer should hold.
        history: Earlier turns, each with a role and content.
        inputs, given_context: The values and texts that the pipeline was handed.
        query: The question after rewriting.
        retrieved, reranked: Chunks in rank order, in any form that `context` takes.
        searches: An agent's searches, each with query, retrieved and reranked.
        citations: The ids of the chunks that the answer cites.
        model, latency, error: The generator's name, its seconds, and why it did not finish.
        tokens, cost, usage: What the answer took, with the cost in US dollars; or the provider's `usage`.
        id, tags, group, origin, pinned, metadata: How the case is filed. Your own metrics can read them.
        judge, base_url, metrics, encoding, config, store: As for `evaluate`.
    """
    given = dict(locals())
    row = {name: given.pop(name) for name in OWN_FIELDS if given.get(name) is not None}
    if isinstance(context, str):
        row["context"] = [context]
    for name in (name for name in ("history", "searches") if isinstance(row.get(name), list | tuple)):
        row[name] = [asdict(item) if isinstance(item, Turn | Search) else item for item in row[name]]
    job = _job(given | {"cases": [row]}, "run", config, only=(*JUDGE_OPTIONS, "encoding"))
    with Database(store) as database:
        return (await score_job(job, database))[0]


async def arescore(
    run: RunSource = "latest",
    *,
    judge: JudgeArgument = UNSET,
    base_url: str | None = None,
    metrics: Metrics | None = None,
    corpus: Table | None = None,
    encoding: str | None = None,
    note: str | None = None,
    config: ConfigFile = None,
    store: FilePath | None = None,
    progress: bool = True,
) -> Run:
    """Scores a saved run again as a new run, without calling its pipeline.

    Args:
        run: A `Run`, a run's id, "latest", "previous" or a run file.
        metrics: As for `evaluate`. The run's own by default.
        corpus: The run's corpus, if that was an object and not a path. Span labels need it again.
        judge, base_url, encoding, note, config, store, progress: As for `evaluate`.
    """
    asked = _job(locals(), "rescore", config, only=(*JUDGE_OPTIONS, "encoding", "metrics", "note"))
    with Database(store) as database, _showing(progress, "Scoring", "Reading the run") as advance:
        with reading_as(asked.settings.encoding):
            job = rescoring(run, database, asked.settings.judge, asked.settings.metrics)
        job = replace(job, judge=asked.judge, own_metrics=asked.own_metrics, note=asked.note or job.note)
        job = replace(job, corpus=corpus, keep_details=True, progress=advance)
        return calibration.with_current_status(await run_job(job, database), database)


async def asweep(
    cases: FilePath | DataFrame | Fields | Iterable[Case | Fields | str] | None = None,
    pipeline: object = None,
    *,
    vary: Mapping[str, Iterable[object]] | None = None,
    maximize: str | Metric | MetricFunction | None = None,
    minimize: str | Metric | MetricFunction | None = None,
    max: Mapping[str, float] | None = None,
    min: Mapping[str, float] | None = None,
    full_grid: bool | None = None,
    url: str | None = None,
    endpoint: Fields | None = None,
    command: str | None = None,
    corpus: Table | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    judge: JudgeArgument = UNSET,
    base_url: str | None = None,
    metrics: Metrics | None = None,
    k: int | None = None,
    candidates: int | None = None,
    params: Fields | None = None,
    gold: bool | None = None,
    probes: bool | None = None,
    repeat: int | None = None,
    tags: Texts | None = None,
    smoke: bool | None = None,
    concurrency: int | None = None,
    timeout: float | None = None,
    input_key: str | None = None,
    answer_key: str | None = None,
    scheduler: str | None = None,
    note: str | None = None,
    resume: bool | None = None,
    config: ConfigFile = None,
    store: FilePath | None = None,
    progress: bool = True,
) -> Sweep:
    """Finds the best setting of a pipeline on some cases, and measures its gain on the others.

    Args:
        cases: The test set, as for `evaluate`.
        pipeline: A function that takes the parameters and returns a pipeline, or its name. Its defaults are
            the baseline. To vary only k or candidates, the pipeline itself is enough.
        vary: The values to try, by parameter. They may be any objects.
        maximize, minimize: The metric to improve. By default correctness, or else context.recall.
        max, min: Limits on the means of metrics, such as {"tokens": 2000}. They rule settings out.
        full_grid: Whether to run every setting on every case.
        params: Values for the parameters that do not vary, and the baseline's for those that do.
        metrics: More metrics to score in each trial.
        resume: Whether to go on with a stopped sweep.
        url, endpoint, command, corpus, columns, encoding, judge, base_url, k: As for `evaluate`.
        candidates, gold, probes, repeat, tags, smoke, concurrency, timeout: As for `evaluate`.
        input_key, answer_key, scheduler, note, config, store, progress: As for `evaluate`.
    """
    keywords = dict(locals())
    job, own = _live_job(keywords, "sweep"), {}
    for name in (name for name in ("maximize", "minimize") if keywords[name] is not None):
        (keywords[name],), own[name] = split_metrics([keywords[name]])
    extra = [one for found in own.values() for one in found if one.name not in job.settings.metrics]
    configured = configured_options(_config(config), "sweep", RUN_OPTIONS | SWEEP_OPTIONS)
    asked = settings_from(SweepSettings, configured | _given(keywords | {"vary": None}))
    grid = Grid(read_vary(asked.vary) if vary is None else vary)
    with Database(store) as database, _showing(progress, "Trying settings", "Building") as advance:
        job = replace(job, own_metrics=(*job.own_metrics, *extra), progress=advance)
        return await run_sweep(job, asked, grid, database)


def _scores_only(
    diagnose: Callable[P, Coroutine[Any, Any, CaseResult]],
) -> Callable[P, Coroutine[Any, Any, dict[str, Score]]]:
    async def ascore(*arguments: P.args, **keywords: P.kwargs) -> dict[str, Score]:
        return (await diagnose(*arguments, **keywords)).scores

    return _described_as(diagnose, ascore, "ascore", dict[str, Score])


def _blocking(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    def wait_for(*arguments: P.args, **keywords: P.kwargs) -> T:
        return run_to_end(function(*arguments, **keywords))

    return _described_as(
        function, wait_for, function.__name__.removeprefix("a"), function.__annotations__["return"]
    )


def _described_as(
    original: Callable[..., object], wrapper: Callable[P, T], name: str, returns: object
) -> Callable[P, T]:
    """Gives `wrapper` the docstring and the parameters of `original`, for help() and notebooks."""
    functools.update_wrapper(wrapper, original)
    wrapper.__name__ = wrapper.__qualname__ = name
    wrapper.__annotations__ = original.__annotations__ | {"return": returns}
    vars(wrapper)["__signature__"] = inspect.signature(original).replace(return_annotation=returns)
    return wrapper


ascore = _scores_only(adiagnose)
evaluate = _blocking(aevaluate)
diagnose = _blocking(adiagnose)
score = _blocking(ascore)
rescore = _blocking(arescore)
sweep = _blocking(asweep)


def load_run(
    run: RunSource = "latest", *, store: FilePath | None = None, details: bool = True, progress: bool = True
) -> Run:
    """Opens a saved run.

    Args:
        run: A run's id, "latest", "previous" or a run file.
        details: Whether to load each case's labels, chunks and claims.
        store, progress: As for `evaluate`.
    """
    with Database(store, only_reading=True) as database, _showing(progress, "Reading the run"):
        return calibration.load_run(run, database, details=details)


@overload
def compare(
    before: RunSource,
    after: RunSource,
    *,
    metrics: Metrics | None = None,
    store: FilePath | None = None,
    progress: bool = True,
) -> Comparison: ...
@overload
def compare(
    before: RunSource,
    after: list[RunSource],
    *,
    metrics: Metrics | None = None,
    store: FilePath | None = None,
    progress: bool = True,
) -> list[Comparison]: ...
def compare(
    before: RunSource,
    after: RunSource | list[RunSource],
    *,
    metrics: Metrics | None = None,
    store: FilePath | None = None,
    progress: bool = True,
) -> Comparison | list[Comparison]:
    """Finds what changed between two runs, on the cases that are the same in both.

    Args:
        before, after: Each a `Run`, a run's id, "latest", "previous" or a run file. If `after` is a list,
            each run in it is compared with `before`, and the verdicts allow for their number.
        metrics: The metrics to compare. By default, all that both runs have.
        store, progress: As for `evaluate`.
    """
    with Database(store, only_reading=True) as database, _showing(progress, "Comparing"):
        later = after if isinstance(after, list) else [after]
        old, *others = (calibration.load_run(run, database) for run in (before, *later))
        found = [compare_runs(old, new, split_metrics(metrics)[0], among=len(others)) for new in others]
        return found if isinstance(after, list) else found[0]


def gate(
    run: RunSource = "latest",
    *,
    min: Mapping[str, float] | None = None,
    max: Mapping[str, float] | None = None,
    target: Mapping[str, float] | None = None,
    baseline: RunSource | None = None,
    metrics: Metrics | None = None,
    max_drop: float | None = None,
    min_cases: int | None = None,
    corrected: bool | None = None,
    strict: bool | None = None,
    accept_changes: bool | None = None,
    config: ConfigFile = None,
    store: FilePath | None = None,
    progress: bool = True,
) -> GateResult:
    """Passes or fails a run as `ragstage gate` does, with the `[gate]` table of ragstage.toml too.

    Args:
        run: A `Run`, a run's id, "latest", "previous" or a run file.
        min, max: The limits past which the gate fails, by "METRIC" or "TAG:METRIC".
        target: The values short of which the gate warns, by the same keys.
        baseline: The run to compare with, in any form that `run` takes.
        metrics: Hold only these to the baseline.
        max_drop: Fail on a larger drop from the baseline, whether or not it is significant.
        min_cases: The fewest scored cases that a check needs: 5 to 20 by default.
        corrected: Whether to use means corrected for the judge's errors.
        strict: Whether to fail when the data cannot tell.
        accept_changes: Whether cases were removed or edited on purpose.
        config, store, progress: As for `evaluate`.
    """
    given = _given(locals() | {"baseline": None})  # a Run is no value for an option
    file = _config(config)
    configured = configured_options(
        file, "gate", GATE_OPTIONS | {name: RUN_OPTIONS[name] for name in ("json", "out")}
    )
    settings = gate_settings(configured | given, file)
    baseline = settings.baseline if baseline is None else baseline
    with Database(store, only_reading=True) as database, _showing(progress, "Checking the run"):
        checked = calibration.load_run(run, database)
        return decide(
            checked, settings, None if baseline is None else calibration.load_run(baseline, database)
        )


def save_run(run: Run, path: FilePath, *, full: bool = False) -> None:
    """Writes a run file.

    Args:
        run, path: The run, and the file to write it to.
        full: Whether to include each case's labels, chunks and claims.
    """
    write_output(Path(path), encode_run(run, details=full), RUN_FILE, files_of(run.settings))


def import_run(run: Run | FilePath, *, store: FilePath | None = None) -> ImportedRun:
    """Adds a run that was made elsewhere to the history. The same run twice counts once.

    Args:
        run: A run or a run file.
        store: As for `evaluate`.
    """
    with Database(store) as database:
        return importing.import_run(run if isinstance(run, Run) else read_run(Path(run)), database)


def push_run(
    run: RunSource,
    to: str,
    *,
    token: str | None = None,
    details: bool = True,
    allow_http: bool = False,
    store: FilePath | None = None,
) -> ImportedRun:
    """Sends a run to the history of a shared `ragstage serve`.

    Args:
        run: A run, its id, "latest", "previous" or a run file.
        to, token: The server's address, and its token: RAGSTAGE_TOKEN unless given.
        details: Whether to send each case's labels, chunks and claims.
        allow_http: Whether it may go to another machine without encryption.
        store: As for `evaluate`.
    """
    from ragstage.sharing import sending

    with Database(store, only_reading=True) as database:
        loaded = load_saved_run(run, database, details=details)
    token = token or os.environ.get("RAGSTAGE_TOKEN")
    return sending.push_run(loaded, to, token, details=details, allow_http=allow_http)


def show(run: Run | Sweep, *, everything: bool = False) -> None:
    """Prints a run or a sweep as `ragstage show` does.

    Args:
        run: The run or sweep to print.
        everything: Whether to print every metric, tag and case, as --all does.
    """
    from ragstage.reports.terminal import print_run, print_sections
    from ragstage.sweep.report import sweep_sections

    if isinstance(run, Sweep):
        print_sections(sweep_sections(run), everything=everything)
    else:
        print_run(skimmed(run), everything=everything)


def _showing(wanted: bool, doing: str, first: str | None = None) -> AbstractContextManager[display.Advance]:
    if wanted:
        return display.progress(doing, first=first, owns_stderr=False)
    return nullcontext(lambda done, total: None)


def _config(file: ConfigFile) -> Config:
    return Config() if file is False else read_config(Path(file) if file else None)


def _endpoint(fields: Fields) -> Endpoint:
    try:
        return msgspec.convert(fields, Endpoint)
    except msgspec.ValidationError as error:
        raise InputError(f"endpoint: {error}.") from None


def _given(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords that the caller gave. `metrics` holds only names, and `own_metrics` the definitions."""
    given = {name: value for name, value in keywords.items() if value is not None and value is not UNSET}
    if "metrics" in given:
        given["metrics"], given["own_metrics"] = split_metrics(given["metrics"])
    return given


def _live_job(keywords: Mapping[str, Any], command: str) -> Job:
    """The job of a function that takes a test set and a pipeline."""
    job = replace(_job(keywords, command, keywords["config"]), notify=display.notice)
    if job.cases is None and job.settings.cases is None:
        raise InputError("Name the test set: give cases, or put cases = ... in ragstage.toml.")
    return job if keywords["endpoint"] is None else replace(job, endpoint=_endpoint(keywords["endpoint"]))


def _job(
    keywords: Mapping[str, Any], command: str, file: ConfigFile, only: Iterable[str] = RUN_OPTIONS
) -> Job:
    """The job for a function's keywords. Of what is configured for `command`, it takes `only` these."""
    given, config, judge = _given(keywords), _config(file), keywords["judge"]
    if isinstance(judge, JudgeSettings) and "base_url" in given:
        given["judge"] = msgspec.structs.replace(judge, base_url=given["base_url"])
    elif judge is None:
        given["judge"] = "none"
    configured = configured_options(
        config, command, RUN_OPTIONS | (SWEEP_OPTIONS if command == "sweep" else {})
    )
    job = job_from(given, {name: configured[name] for name in only if name in configured}, config)
    return replace(job, keep_details=True)
