"""Users' own metrics: taking them from Python or a file, calling them, and what a run keeps of them."""

import asyncio
import inspect
import math
import pickle
from collections.abc import Iterable, Mapping
from contextlib import chdir
from functools import partial
from pathlib import Path

from ragstage import user_thread
from ragstage.errors import InputError
from ragstage.formats.python import describe_exception, load_object
from ragstage.metrics.code_version import code_version
from ragstage.metrics.metric import Metric, MetricFunction
from ragstage.metrics.names import DEFAULT, built_in, metric_of
from ragstage.metrics.selection import typed_names
from ragstage.records.case import Case
from ragstage.records.run import CaseResult, MetricDefinition, Run, Score
from ragstage.records.settings import RunSettings
from ragstage.records.trace import Trace
from ragstage.redaction import redact

MetricChoice = str | Metric | MetricFunction
_BY_FILE = 'Put it in a file that every worker has, and name it as "FILE.py:NAME".'
_RESERVED = {DEFAULT, *CaseResult.__struct_fields__} - {"repeats", "control", "repair", "timings"}
"""In a table of results, a metric's column stands beside these."""


def split_metrics(
    given: MetricChoice | Iterable[MetricChoice] | None,
) -> tuple[tuple[str, ...], tuple[Metric, ...]]:
    """The names of all the given metrics, in order, and those of them that are the user's own."""
    items = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    choices = [item if isinstance(item, str) else _as_metric(item) for item in items if given is not None]
    names = tuple(choice if isinstance(choice, str) else choice.name for choice in choices)
    return names, tuple(choice for choice in choices if isinstance(choice, Metric))


def load_own(
    settings: RunSettings, given: Iterable[Metric] = (), earlier: Run | None = None
) -> dict[str, Metric]:
    """The user's metrics, each under the words that `settings.metrics` has for it.

    They are `given` as objects, named as FILE.py:NAME, or defined by the `earlier` run that is being scored
    again. The last kind keeps its stored scores.
    """
    typed = typed_names(settings)
    found = [(metric.name, metric) for metric in given]
    found += [(spec, _loaded(spec)) for spec in dict.fromkeys(typed) if is_spec(spec)]
    by_name: dict[str, Metric] = {}
    for _, metric in found:
        name = metric.name.lower()
        if name in _RESERVED or name.startswith("gold.") or built_in(name):
            raise InputError(f"ragstage already uses the name '{name}'. Give your metric another name.")
        if by_name.setdefault(name, metric) != metric:
            raise InputError(f"Two metrics are named '{metric.name}'. Give each a name of its own.")
    if earlier:
        kept = (name for name in earlier.definitions if name in typed and name.lower() not in by_name)
        found += [(name, metric_of(earlier, name)) for name in kept]
    return dict(found)


def is_spec(typed: str) -> bool:
    """Whether this names code to load, and not a metric."""
    return (":" in typed or typed.endswith(".py")) and not typed.startswith("rubric.")


def definitions_of(own: Mapping[str, Metric]) -> dict[str, MetricDefinition]:
    """What a run stores of the metrics from `load_own`."""
    return {
        metric.name: MetricDefinition(
            metric.bounds[0] if math.isfinite(metric.bounds[0]) else None,
            metric.bounds[1] if math.isfinite(metric.bounds[1]) else None,
            bool(metric.higher_is_better),
            code_version(metric.function) if metric.version is None else str(metric.version),
            str(metric.description or ""),
            str(metric.unit or ""),
            metric.needs,
            metric.shown_in,
            bool(metric.repeatable),
            source=typed if is_spec(typed) else None,
        )
        for typed, metric in own.items()
    }


def stored_names(run: Run) -> tuple[str, ...]:
    """The metrics that a run asked for, by name alone. Code that a run file names is never loaded."""
    names = {definition.source: name for name, definition in run.definitions.items()}
    asked = (names.get(typed, typed) for typed in typed_names(run.settings)) if run.settings.metrics else ()
    return tuple(name for name in asked if not is_spec(name))


def pack_for_workers(settings: RunSettings, own: Mapping[str, Metric]) -> bytes:
    """What a Dask worker needs in order to have the same metrics: the objects, and every version."""
    import cloudpickle  # type: ignore[import-untyped]

    objects = [metric for name, metric in own.items() if name in typed_names(settings)]
    versions = {name: stored.version for name, stored in definitions_of(own).items()}
    try:
        return bytes(cloudpickle.dumps((objects, versions)))
    except Exception as error:
        raise InputError(f"A metric cannot be sent to the workers ({error}). {_BY_FILE}") from None


def unpack_on_worker(settings: RunSettings, names: Iterable[str], packed: bytes) -> dict[str, Metric]:
    """All of the job's metrics. Those that are named as FILE.py:NAME are loaded from the worker's copy."""
    try:
        objects, versions = pickle.loads(packed)
    except Exception as error:
        raise InputError(f"a metric cannot be loaded ({error}). {_BY_FILE}") from None
    own = load_own(settings, objects)
    for name, stored in definitions_of(own).items():
        if stored.source and versions.get(name) != stored.version:
            raise InputError(f"{stored.source} is not the same code as here. Copy it there again.")
    by_name = {metric.name: metric for metric in own.values()}
    return {name: metric for name in names if (metric := by_name.get(name) or built_in(name))}


async def own_score(metric: Metric, case: Case, trace: Trace, timeout: float) -> Score:
    """Calls the user's function on the user's thread. Whatever goes wrong there gives a failed score."""
    assert callable(metric.function)
    if trace.error:
        return Score("failed", reason=trace.error)
    if unmet := metric.unmet_need(case, trace):
        return unmet
    limit = asyncio.timeout(None)
    try:
        returned = await user_thread.call_there(partial(metric.function, case, trace))
        if inspect.isawaitable(returned):
            async with asyncio.timeout(timeout) as limit:
                returned = await user_thread.await_there(returned)
        return metric.as_score(returned)
    except (Exception, SystemExit) as error:
        cause = f"it took more than {timeout:g} s" if limit.expired() else describe_exception(error)
        return Score("failed", reason=redact(f"{metric.name} failed: {cause}"))


def _loaded(spec: str) -> Metric:
    with chdir(Path.cwd()):  # the file may change the working folder, and other paths start from it
        found = load_object(spec)
    if inspect.ismodule(found):
        raise InputError(f"Name the metric in {spec} too, as in -m {spec}:NAME.")
    return _as_metric(found, spec.rpartition(":")[2].rpartition(".")[2])


def _as_metric(given: object, name: str | None = None) -> Metric:
    """A plain function is a metric from 0 to 1, named and described as the function is."""
    if isinstance(given, Metric):
        metric = given
    elif callable(given):
        inner = given.func if isinstance(given, partial) else given
        summary = (inspect.getdoc(inner) or "").partition("\n")[0]
        metric = Metric(name or getattr(inner, "__name__", type(inner).__name__), given, description=summary)
    else:
        raise InputError(
            f"{name or repr(given)} is not a metric. Give a name, a Metric or a function(case, trace)."
        )
    try:
        inspect.signature(metric.function).bind(None, None)  # type: ignore[arg-type]
    except TypeError:
        raise InputError(f"The function of the metric {metric.name} must take (case, trace).") from None
    except ValueError:  # compiled code may have no signature
        pass
    return metric
