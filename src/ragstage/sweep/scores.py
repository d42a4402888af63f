"""What each setting has scored so far, in a form in which losing a case never pays."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ragstage.metrics import Metric
from ragstage.records.params import Params
from ragstage.records.run import CaseResult, Estimate
from ragstage.stats import paired_difference
from ragstage.stats.inputs import Floats
from ragstage.sweep.goal import RECALL, TOKENS
from ragstage.sweep.records import TrialStatus

_BYTES_PER_TOKEN = 4


class Measured(NamedTuple):
    """A case's result without its details, and what its trace showed of the cost."""

    result: CaseResult
    context_tokens: float | None
    tokens: float | None
    tokens_estimated: bool
    cost: float | None
    latency: float | None

    def value(self, metric: str) -> float | None:
        return self.tokens if metric == TOKENS else self.result.value(metric)


def measured(result: CaseResult) -> Measured:
    trace = result.trace
    if trace is None or trace.error:
        return Measured(result.without_details(), None, None, False, None, None)
    texts = [chunk.text for chunk in trace.context or ()]
    context = None if trace.context is None or (texts and not any(texts)) else _tokens_in(texts)
    estimate = None if context is None else context + _tokens_in([result.question, trace.answer])
    tokens, is_estimate = (estimate, True) if trace.tokens is None else (trace.tokens, False)
    return Measured(result.without_details(), context, tokens, is_estimate, trace.cost, trace.latency)


def _tokens_in(texts: Iterable[str | None]) -> float:
    return sum(len(text.encode(errors="replace")) for text in texts if text) / _BYTES_PER_TOKEN


def mean_of(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return math.fsum(known) / len(known) if known else None


@dataclass(eq=False)
class Setting:
    """A setting while the sweep goes on. Results are kept by their position in the test set."""

    params: Params
    run_id: str
    status: TrialStatus = "unfinished"
    reason: str | None = None
    results: dict[int, Measured] = field(default_factory=dict)
    searches: dict[int, Measured] = field(default_factory=dict)
    """From the first stage, which calls no generator."""

    @property
    def is_in(self) -> bool:
        return self.status == "unfinished"

    def end(self, status: TrialStatus, reason: str) -> None:
        self.status, self.reason = status, reason

    @property
    def recall(self) -> float | None:
        return mean_of(one.value(RECALL) for one in (self.searches | self.results).values())

    @property
    def context_tokens(self) -> float | None:
        return mean_of(one.context_tokens for one in (self.searches | self.results).values())

    def price(self, positions: Sequence[int]) -> tuple[float, ...]:
        """Sorts the cheapest on these cases first: by money, then tokens, then time."""
        seen = [self.results[at] for at in positions]
        means = (mean_of(getattr(one, name) for one in seen) for name in ("cost", TOKENS, "latency"))
        return tuple(math.inf if mean is None else mean for mean in means)


class ScoreBoard:
    """One metric's scores. A case that any setting scored counts for all: as the worst score, if lost."""

    def __init__(self, metric: Metric, settings: Sequence[Setting], groups: Sequence[str | None]) -> None:
        self.metric, self._groups = metric, groups
        self._scores = {
            setting: {
                at: value
                for at, one in setting.results.items()
                if (value := one.value(metric.name)) is not None
            }
            for setting in settings
        }
        self._counted = {at for scores in self._scores.values() for at in scores}
        seen = (value for scores in self._scores.values() for value in scores.values())
        worst_seen = min(seen, key=lambda value: value * metric.direction, default=0)
        self._worst = metric.worst if math.isfinite(metric.worst) else worst_seen

    def counted(self, positions: Iterable[int], setting: Setting | None = None) -> list[int]:
        """Those of the cases that the metric applies to, and that `setting` has run."""
        return [at for at in positions if at in self._counted and (setting is None or at in setting.results)]

    def scored(self, positions: Iterable[int], setting: Setting) -> list[int]:
        return [at for at in positions if at in self._scores[setting]]

    def values(self, setting: Setting, positions: Sequence[int]) -> Floats:
        return np.array([self._scores[setting].get(at, self._worst) for at in positions], dtype=float)

    def merit(self, setting: Setting, positions: Sequence[int]) -> float:
        """The mean, turned so that higher is better, and rounded so that equal settings tie."""
        return round(float(self.values(setting, positions).mean()) * self.metric.direction, 10)

    def difference(self, first: Setting, second: Setting, positions: Sequence[int]) -> Estimate:
        """The second setting's mean minus the first's."""
        before, after = self.values(first, positions), self.values(second, positions)
        groups = [self._groups[at] for at in positions]
        found = paired_difference(before, after, groups=groups, bounds=self.metric.bounds)
        return Estimate(found.mean, found.low, found.high)

    def gain(self, first: Setting, second: Setting, positions: Sequence[int]) -> Estimate:
        """By how much the second setting is better than the first."""
        pair = (first, second) if self.metric.higher_is_better else (second, first)
        return self.difference(*pair, positions)
