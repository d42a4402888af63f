"""Looking a metric up by its name, which has one spelling in Python, options, config and output."""

import math

from ragstage.errors import InputError, did_you_mean
from ragstage.metrics.judged import GOLD, JUDGED, rubric_metric
from ragstage.metrics.metric import LABELS, OUTPUTS, Metric, RankingMetric
from ragstage.metrics.plain import PLAIN
from ragstage.metrics.ranking import MEASURES, measure_named
from ragstage.records.case import Case
from ragstage.records.judgement import JudgeInfo
from ragstage.records.run import Run, Score
from ragstage.records.trace import Trace

DEFAULT = "default"
FIXED_NAMES = {metric.name: metric for metric in (*JUDGED, *PLAIN, *GOLD)}


def built_in(name: str, judge: JudgeInfo | None = None) -> Metric | None:
    """The built-in metric of that name. A rubric takes its scale from the `judge`."""
    if name.startswith("rubric."):
        return rubric_metric(name, judge)
    return FIXED_NAMES.get(name) or measure_named(name)


def metric_of(run: Run, name: str) -> Metric:
    """A metric as the run defined it. This needs none of the user's code."""
    if (stored := run.definitions.get(name)) is None:
        return built_in(name, run.judge) or Metric(name, not_loaded, (-math.inf, math.inf))
    return Metric(
        name,
        not_loaded,
        (-math.inf if stored.low is None else stored.low, math.inf if stored.high is None else stored.high),
        stored.higher_is_better,
        description=stored.description,
        needs=tuple(need for need in stored.needs if need in LABELS | OUTPUTS),
        unit=stored.unit,
        version=stored.version,
        shown_in=stored.shown_in,
        repeatable=stored.repeatable,
    )


def metrics_of(run: Run) -> dict[str, Metric]:
    """All of a run's metrics, by name."""
    return {name: metric_of(run, name) for name in run.metrics}


def not_loaded(case: Case, trace: Trace) -> Score:
    """Stands for the function of a metric that is known only from a stored run."""
    return Score("failed", reason="the code of the metric is not loaded")


def ranking_metric(name: str) -> RankingMetric | None:
    metric = measure_named(name)
    return metric.ranking if metric else None


def criterion_of(name: str) -> str | None:
    """What a judge must assess for this metric; None if it needs no judge."""
    metric = built_in(name)
    return metric.criterion if metric else None


def spelled(typed: str) -> str:
    """A built-in metric's name in its one spelling. Any other name is left as it is."""
    name = typed.strip()
    return name.lower() if not name.startswith("rubric.") and built_in(name.lower()) else name


def checked_name(typed: str, *runs: Run) -> str:
    """The name of a built-in metric, or of one that the user defined in these runs."""
    own = {name: definition for run in runs for name, definition in run.definitions.items()}
    for name, definition in own.items():
        if typed.strip().lower() == name.lower() or typed.strip() == definition.source:
            return name
    if built_in(name := spelled(typed)):
        return name
    cut = "@" + (name.partition("@")[2].lstrip("0") or "5") if "@" in name else ""
    hint = did_you_mean(name.lower(), [*(measure + cut for measure in MEASURES), *FIXED_NAMES, *own])
    raise InputError(
        f"There is no metric '{typed}'.{hint} The metrics are {', '.join(MEASURES)} (each with an optional "
        f"@k), {', '.join([*FIXED_NAMES, *own])} and rubric.NAME. A run takes your own as FILE.py:NAME."
    )
