"""What a sweep measures: its metric and limits, and the metrics that each trial needs for them."""

from dataclasses import dataclass, replace

import msgspec

from ragstage.errors import InputError
from ragstage.metrics import Metric
from ragstage.metrics.metric import LABELS
from ragstage.metrics.names import DEFAULT, checked_name
from ragstage.metrics.selection import choose_metrics, typed_names
from ragstage.records.settings import RunSettings
from ragstage.run.plan import Job, Plan
from ragstage.sweep.settings import Grid, Limit, SweepSettings, limits_of

RECALL = "context.recall"
TOKENS = "tokens"
"""Read from each trace, and estimated where the pipeline reports none."""


@dataclass(frozen=True)
class Goal:
    metric: Metric
    """Its `higher_is_better` is the direction of the search."""
    limits: list[Limit]
    generates: bool
    """Whether trials call the generator. A sweep of retrieval alone does not."""
    criteria: frozenset[str]
    """All that the judge is asked."""

    @property
    def names(self) -> set[str]:
        return {self.metric.name, *(limit.metric for limit in self.limits)}

    @property
    def is_among_defaults(self) -> bool:
        return self.names <= {"correctness", RECALL, TOKENS}

    def metrics_for(self, plan: Plan, settings: RunSettings, steps: tuple[str, ...]) -> dict[str, Metric]:
        own = {found.source or name: plan.metrics[name] for name, found in plan.definitions.items()}
        return choose_metrics(settings, plan.entries, steps, self.criteria, own)


def with_goal_metrics(job: Job, asked: SweepSettings, grid: Grid) -> Job:
    """The job, with the sweep's metric and those of its limits among the run's."""
    if asked.maximize and asked.minimize:
        raise InputError("Give only one of --maximize and --minimize.")
    wanted = [*filter(None, [_typed_metric(asked, grid)]), *(limit.metric for limit in limits_of(asked))]
    names = (*(job.settings.metrics or (DEFAULT,)), *wanted)
    return replace(job, settings=msgspec.structs.replace(job.settings, metrics=tuple(dict.fromkeys(names))))


def goal_of(plan: Plan, asked: SweepSettings, grid: Grid, typed: RunSettings) -> Goal:
    """`typed` holds the metrics that the user named with -m."""

    def metric_named(text: str) -> Metric:
        own = (name for name, found in plan.definitions.items() if text in (name, found.source))
        return plan.metrics[next(own, None) or checked_name(text)]

    if text := _typed_metric(asked, grid):
        metric = metric_named(text)
    elif default := plan.metrics.get("correctness") or plan.metrics.get(RECALL):
        metric = default
    else:
        raise InputError(f"Name the metric to improve with --maximize: one of {', '.join(plan.metrics)}.")
    if asked.maximize and not metric.higher_is_better:
        plan.job.notify(f"Lower is better for {metric.name}, so the sweep looks for the lowest.")
    limits = [limit._replace(metric=metric_named(limit.metric).name) for limit in limits_of(asked)]
    named = [metric_named(name) for name in typed_names(typed) if name != DEFAULT]
    needed = [metric, *(plan.metrics[limit.metric] for limit in limits)]
    for one in needed:
        labels = (need for need in one.needs if need in LABELS and need != "evidence")
        for need in (need for need in labels if not any(LABELS[need](entry.case) for entry in plan.entries)):
            raise InputError(f"No case has the {need} that {one.name} needs. Choose another metric.")
    if any("answer" in one.needs for one in needed) and plan.steps[-1] not in ("generate", "answer"):
        raise InputError(
            "The pipeline gives no answers to judge. Improve its retrieval: --maximize context.recall."
        )
    needed += plan.metrics.values() if typed.gold or DEFAULT in typed.metrics else named
    return Goal(
        replace(metric, higher_is_better=False) if asked.minimize else metric,
        limits,
        generates=any(not one.ranking and one.name != TOKENS for one in needed) or metric.name == TOKENS,
        criteria=frozenset(one.criterion for one in needed if one.criterion),
    )


def _typed_metric(asked: SweepSettings, grid: Grid) -> str | None:
    """Where k varies, plain recall means the recall at each setting's own k."""
    text = (asked.maximize or asked.minimize or "").strip()
    at_own_k = text.lower() == "recall@k" or (text.lower() == "recall" and "k" in grid.values)
    return RECALL if at_own_k else text or None
