"""Two runs side by side, and a gate's decision on one."""

from typing import Literal

from ragstage.records.base import Record
from ragstage.records.frames import Columns, TabularRecord
from ragstage.records.run import Stage


class Change(Record, frozen=True):
    """One metric on the cases that both runs scored. `mean`, `low` and `high` are of after minus before."""

    pairs: int
    before: float
    after: float
    mean: float
    low: float
    high: float
    verdict: Literal["worse", "better", "unclear", "same"]
    """Worse and better are significant after correcting for the number of metrics and tags."""
    p_worse: float
    level: float
    """What `p_worse` must not exceed to count."""
    lost: int = 0
    """Cases that were scored before and are not now. They are left out of the figures above."""


class Move(Record, frozen=True):
    """A case whose place changed. A place is a stage, or else an outcome."""

    id: str
    question: str
    before: str
    after: str


class Comparison(TabularRecord, frozen=True, omit_defaults=False):
    """What changed between two runs."""

    before: str
    after: str
    """Run ids."""
    paired: int
    """Cases that are in both runs, and unchanged."""
    metrics: dict[str, Change]
    tags: dict[str, dict[str, Change]]
    broke: list[Move]
    fixed: list[Move]
    """These, `moved` and `stages` cover only the `outcomes_compared` cases."""
    moved: list[Move]
    """Cases that pass in neither run, and are lost at another place now."""
    stages: dict[Stage, tuple[int, int]]
    """Cases lost there, before and after."""
    added: list[str]
    removed: list[str]
    edited: list[str]
    unverified: bool
    """The test set changed outside the part that was run, in a way that is not known."""
    refused: list[str]
    """Judged metrics that are not compared, since the judge changed."""
    rescore_command: str | None
    unshared: list[str]
    """Metrics that were scored before, and cannot be paired now."""
    groups: int | None
    outcomes_compared: int = 0
    """Paired cases whose outcome was decided in both runs, and on the same basis."""
    crashed: list[str] = []
    unjudged: list[str] = []
    """Ids of the cases that crash, or are unjudged, and were not so before."""
    crashes: tuple[int, int] = (0, 0)
    """How many of the paired cases crash, before and after."""
    lost_scores: dict[str, int] = {}
    """By metric, the cases that were scored before and are not now."""
    newly_scored: list[str] = []
    """Metrics that are scored now, and have no earlier scores to be paired with."""
    redefined: list[str] = []
    """The user's own metrics that are not compared, since their definition changed."""
    same_k: bool = True
    """If not, the recall that counts is `context.recall`, which is each run's at its own k."""

    def __repr__(self) -> str:
        from ragstage.compare.report import comparison_sentence

        return f"<Comparison from {self.before} to {self.after}. {comparison_sentence(self)}>"

    def _repr_html_(self) -> str:
        return _notebook_html(self, None)

    def _columns(self) -> Columns:
        kinds = dict.fromkeys(("before", "after", "mean", "low", "high", "p_worse"), float)
        return {"metric": (str, list(self.metrics))} | {
            name.replace("mean", "change"): (kind, [getattr(one, name) for one in self.metrics.values()])
            for name, kind in {**kinds, "verdict": str, "pairs": int, "lost": int}.items()
        }


CheckStatus = Literal["pass", "skipped", "warn", "inconclusive", "incomplete", "fail"]
"""From best to worst."""


class Rule(Record, frozen=True, forbid_unknown_fields=True):
    metric: str
    """A name, or `rubric.*` for every 1-5 rubric that the run has."""
    min: float | None = None
    max: float | None = None
    """Past either, the gate fails."""
    target: float | None = None
    """Short of it, the gate warns."""
    tag: str | None = None
    """Only the cases with this tag, or `*` for each tag in turn."""
    share_at_or_under: float | None = None
    """In place of the mean: the share of cases with this score or less, on any of the metrics."""
    corrected: bool = False
    """Use the mean corrected for the judge's errors."""


class Check(Record, frozen=True):
    """One condition of a gate, and whether the run met it."""

    name: str
    status: CheckStatus
    reason: str
    cases: tuple[str, ...] = ()
    """Ids of the cases behind a failure, the worst first."""
    cases_needed: int | None = None
    """About how many cases in all would settle an inconclusive check."""


class GateResult(Record, frozen=True):
    """A gate's decision, with the checks that led to it."""

    run: str
    status: CheckStatus
    exit_status: int
    checks: list[Check]
    comparison: Comparison | None = None

    @property
    def passed(self) -> bool:
        return self.exit_status == 0

    def __repr__(self) -> str:
        from ragstage.compare.report import gate_sentence, some

        names = [check.name for check in self.checks if check.status == self.status != "pass"]
        return f"<GateResult of {self.run}. {gate_sentence(self)}{f' See {some(names)}.' if names else ''}>"

    def _repr_html_(self) -> str:
        return _notebook_html(self.comparison, self)


def _notebook_html(comparison: Comparison | None, gate: GateResult | None) -> str:
    from ragstage.compare.sections import feature_sections
    from ragstage.reports.notebook import notebook_html

    return notebook_html(feature_sections(None, comparison, gate))
