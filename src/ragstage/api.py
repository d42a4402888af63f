"""The Python interface. Each function works inside a running event loop too, and patches nothing."""

import dataclasses
import functools
import os
import re
from collections.abc import Callable, Coroutine, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import msgspec
from msgspec.structs import replace

from ragstage import calibration
from ragstage.compare.comparison import compare_runs
from ragstage.compare.gate.decide import decide
from ragstage.compare.gate.settings import GateSettings, merged_rules
from ragstage.compare.records import Comparison, GateResult
from ragstage.formats.config import read_config
from ragstage.formats.encoding import reading_as
from ragstage.formats.outputs import RUN_FILE, files_of, write_output
from ragstage.formats.run_file import encode_run
from ragstage.records.endpoint import Endpoint
from ragstage.records.run import CaseResult, Run, Score
from ragstage.records.settings import JudgeSettings, RunSettings
from ragstage.reports import progress as display
from ragstage.run.evaluate import run_job, score_job
from ragstage.run.loading import RunSource
from ragstage.run.parallel import run_to_end
from ragstage.run.plan import Job
from ragstage.run.rescore import rescoring
from ragstage.store.database import Database

P = ParamSpec("P")
T = TypeVar("T")
Folder = str | os.PathLike[str] | None
_GATE_OPTIONS = ("baseline", "metrics", "max_drop", "min_cases", "corrected", "strict", "accept_changes")


def _blocking(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    @functools.wraps(function, assigned=("__module__", "__doc__"))
    def wait_for(*arguments: P.args, **keywords: P.kwargs) -> T:
        return run_to_end(function(*arguments, **keywords))

    wait_for.__name__ = wait_for.__qualname__ = function.__name__.removeprefix("a")
    return wait_for


async def aevaluate(
    cases: Any,
    pipeline: Any = None,
    *,
    judge: Any = "local",
    metrics: str | Iterable[str] | None = None,
    traces: Any = None,
    corpus: Any = None,
    base_url: str | None = None,
    endpoint: Mapping[str, Any] | None = None,
    note: str | None = None,
    resume: bool = False,
    store: Folder = None,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Takes cases through a pipeline, or scores their recorded traces, and saves the run in the store.

    `cases`, `traces` and `corpus` are paths, lists of dicts or data frames. `pipeline` is a module, an
    object, a function, or a name such as "app.py". `judge` is a name, a `JudgeSettings`, or your own judge.
    `settings` are the other options of `ragstage run`: k, candidates, gold, probes, repeat, tags, smoke,
    concurrency, timeout, url, command, columns, encoding and scheduler. Work that takes over a second
    shows its `progress` on stderr.
    """
    given = {"cases": cases, "traces": traces, "corpus": corpus, "pipeline": pipeline}
    names: dict[str, Any] = {
        key: os.fspath(value) for key, value in given.items() if isinstance(value, str | os.PathLike)
    }
    judging, own = _judge(judge, base_url, settings.get("concurrency"))
    tags = _names(settings.pop("tags", None))
    job = Job(
        RunSettings(**names, **settings, tags=tags, metrics=_names(metrics), judge=judging),
        **{key: value for key, value in given.items() if key not in names},
        judge=own,
        endpoint=msgspec.convert(endpoint or {}, Endpoint),
        note=note,
        resume=resume,
        keep_details=True,
        notify=display.notice,
    )
    with Database(store) as database, _showing(progress, "Scoring", display.READING_INPUTS) as advance:
        run = await run_job(dataclasses.replace(job, progress=advance), database)
        return calibration.with_current_status(run, database)


async def adiagnose(
    *,
    question: str,
    answer: str | None = None,
    context: Any = None,
    reference: str | Iterable[str] | None = None,
    judge: Any = "local",
    metrics: str | Iterable[str] | None = None,
    base_url: str | None = None,
    encoding: str | None = None,
    store: Folder = None,
    **fields: Any,
) -> CaseResult:
    """One sample's scores and verdict. Judgements are cached in the store; no run is saved.

    `fields` are any others of a case or a trace, such as evidence or facts.
    """
    chunks = [context] if isinstance(context, str) else context
    row = {"question": question, "answer": answer, "context": chunks, "reference": reference, **fields}
    judging, own = _judge(judge, base_url)
    settings = RunSettings(metrics=_names(metrics), judge=judging, encoding=encoding)
    job = Job(settings, cases=[{key: value for key, value in row.items() if value is not None}], judge=own)
    with Database(store) as database:
        return (await score_job(job, database))[0]


async def ascore(
    *, question: str, answer: str | None = None, context: Any = None, reference: Any = None, **options: Any
) -> dict[str, Score]:
    """One sample's scores, by metric. It takes all that `diagnose` takes."""
    return (
        await adiagnose(question=question, answer=answer, context=context, reference=reference, **options)
    ).scores


async def arescore(
    run: RunSource = "latest",
    *,
    judge: Any = "local",
    metrics: str | Iterable[str] | None = None,
    base_url: str | None = None,
    corpus: Any = None,
    encoding: str | None = None,
    store: Folder = None,
    progress: bool = True,
) -> Run:
    """Scores a saved run again as a new run, without calling its pipeline.

    Span labels need `corpus` again where the run's was an object, and not a path.
    """
    judging, own = _judge(judge, base_url)
    with Database(store) as database, _showing(progress, "Scoring", "Reading the run") as advance:
        with reading_as(encoding):
            job = rescoring(run, database, judging, _names(metrics))
        job = dataclasses.replace(job, judge=own, corpus=corpus, keep_details=True, progress=advance)
        return calibration.with_current_status(await run_job(job, database), database)


evaluate = _blocking(aevaluate)
diagnose = _blocking(adiagnose)
score = _blocking(ascore)
rescore = _blocking(arescore)


def load_run(
    run: RunSource = "latest", *, store: Folder = None, details: bool = True, progress: bool = True
) -> Run:
    """A run by its id, "latest", "previous" or a run file; `details` are its labels, chunks and claims."""
    with Database(store, only_reading=True) as database, _showing(progress, "Reading the run"):
        return calibration.load_run(run, database, details=details)


def compare(
    before: RunSource,
    after: RunSource,
    *,
    metrics: str | Iterable[str] | None = None,
    store: Folder = None,
    progress: bool = True,
) -> Comparison:
    """What changed between two runs, on the cases that are the same in both."""
    with Database(store, only_reading=True) as database, _showing(progress, "Comparing"):
        return compare_runs(
            calibration.load_run(before, database), calibration.load_run(after, database), _names(metrics)
        )


def gate(
    run: RunSource = "latest",
    *,
    min: Mapping[str, float] | None = None,
    max: Mapping[str, float] | None = None,
    target: Mapping[str, float] | None = None,
    store: Folder = None,
    progress: bool = True,
    **options: Any,
) -> GateResult:
    """As `ragstage gate` decides, with the `[gate]` table of ragstage.toml too.

    Limits are by "METRIC" or "TAG:METRIC". `options` are baseline, metrics, max_drop, min_cases, corrected,
    strict and accept_changes.
    """
    config = read_config()
    table = config.section("gate", dict[str, Any], {})
    spelled = {re.sub("^metric$", "metrics", key.lower().replace("-", "_")): table[key] for key in table}
    options = {key: value for key, value in spelled.items() if key in _GATE_OPTIONS} | options
    limits = {"min": min or {}, "max": max or {}, "target": target or {}}
    rules = merged_rules(config, limits, corrected=options.pop("corrected", False))
    baseline, metrics = options.pop("baseline", None), _names(options.pop("metrics", None))
    with Database(store, only_reading=True) as database, _showing(progress, "Checking the run"):
        return decide(
            calibration.load_run(run, database),
            GateSettings(rules, metrics, **options),
            None if baseline is None else calibration.load_run(baseline, database),
        )


def save_run(run: Run, path: str | os.PathLike[str], *, full: bool = False) -> None:
    """Writes a run file; `full` includes labels, chunks and claims."""
    write_output(Path(path), encode_run(run, details=full), RUN_FILE, files_of(run.settings))


def show(run: Run, *, everything: bool = False) -> None:
    """Prints a run as `ragstage show` does."""
    from ragstage.reports.terminal import print_run

    print_run(run, everything=everything)


def _showing(wanted: bool, doing: str, first: str | None = None) -> AbstractContextManager[display.Advance]:
    if wanted:
        return display.progress(doing, first=first, owns_stderr=False)
    return nullcontext(lambda done, total: None)


def _names(names: str | Iterable[str] | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else () if names is None else tuple(names)


def _judge(
    judge: Any, base_url: str | None, concurrency: int | None = None
) -> tuple[JudgeSettings, object | None]:
    if isinstance(judge, JudgeSettings):
        return replace(judge, base_url=base_url or judge.base_url), None
    named = judge is None or isinstance(judge, str)
    settings = JudgeSettings(
        (judge or "none") if named else "own", base_url, os.environ.get("RAGSTAGE_MODEL_DIR")
    )
    return replace(
        settings, concurrency=settings.concurrency if concurrency is None else concurrency
    ), None if named else judge


def _run_html(run: Run) -> str:
    from ragstage.reports.notebook import notebook_html
    from ragstage.reports.run_sections import run_sections

    return notebook_html(run_sections(run))


Run.render_html = _run_html
