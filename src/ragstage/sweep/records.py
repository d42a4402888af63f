"""What a sweep found."""

from typing import Literal

from ragstage.records.base import Record
from ragstage.records.frames import Columns, TabularRecord
from ragstage.records.judgement import Usage
from ragstage.records.params import Params, spell_params, spell_value
from ragstage.records.run import Estimate, Stage

TrialStatus = Literal["best", "tied", "behind", "dropped", "screened", "over_limit", "failed", "unfinished"]
"""docs/sweep.md explains each."""


class Trial(Record, frozen=True, omit_defaults=False):
    """One setting. Its means are of the cases that chose the best setting, as far as it ran them."""

    params: Params
    run: str | None
    """The id of its run. A setting that could not be built has none."""
    status: TrialStatus
    reason: str | None = None
    cases: int = 0
    score: float | None = None
    """A case that it lost to a crash or a skip counts as the worst score."""
    lost: int = 0
    """How many such cases there are."""
    against_best: Estimate | None = None
    """Its score minus the best setting's, on the cases that both ran."""
    recall: float | None = None
    """Of the evidence in the prompt."""
    context_tokens: float | None = None
    tokens: float | None = None
    tokens_estimated: bool = False
    cost: float | None = None
    latency: float | None = None
    stages: dict[Stage, int] = {}
    on_frontier: bool = False
    """Whether it ran to the end, and no cheaper one that did so is as good."""

    @property
    def label(self) -> str:
        return " ".join(spell_params(self.params)) or "the defaults"


class Sweep(TabularRecord, frozen=True, omit_defaults=False):
    """A search over a pipeline's settings: its trials, the best one, and what that gains."""

    id: str
    started: str
    status: Literal["running", "stopped", "finished"]
    metric: str
    higher_is_better: bool
    vary: dict[str, list[object]]
    limits: list[str]
    choosing_cases: int
    held_out_cases: int
    trials: list[Trial] = []
    """The best first."""
    baseline: Trial | None = None
    best: Trial | None = None
    """None if the sweep was stopped, or no setting keeps to the limits."""
    gain: Estimate | None = None
    """By how much `best` is better than `baseline` on the held-out cases. Above 0 is always better."""
    gain_cases: int = 0
    improved: bool = False
    """Whether the gain is more than noise. If not, keep the baseline."""
    cheapest: Trial | None = None
    """Of `best` and the settings that cannot be told from it."""
    case_runs: int = 0
    """How many cases were run in all, over all settings."""
    usage: Usage = Usage()
    """The judge's."""
    warnings: list[str] = []
    note: str | None = None
    code: str | None = None
    """A hash of the pipeline's file."""
    command: str | None = None
    """The command that runs `best`."""

    def __repr__(self) -> str:
        from ragstage.sweep.report import verdict_sentence

        return f"<Sweep {self.id}. {verdict_sentence(self)}>"

    def _repr_html_(self) -> str:
        from ragstage.reports.notebook import notebook_html
        from ragstage.sweep.report import sweep_sections

        return notebook_html(sweep_sections(self))

    def _columns(self) -> Columns:
        means = dict.fromkeys(("score", "recall", "context_tokens", "tokens", "cost", "latency"), float)
        columns: Columns = {}
        for name in self.vary:
            values = [trial.params.get(name) for trial in self.trials]
            kinds = {type(value) for value in values}
            is_plain = len(kinds) == 1 and kinds <= {int, float, bool, str}
            columns[name] = (kinds.pop(), values) if is_plain else (str, list(map(spell_value, values)))
        return columns | {
            name + "_" * (name in columns): (kind, [getattr(trial, name) for trial in self.trials])
            for name, kind in {"status": str, "cases": int, **means, "run": str}.items()
        }


class SweepEstimate(Record, frozen=True, omit_defaults=False):
    """What a sweep would spend at most."""

    settings: int
    builds: int
    cases: int
    case_runs: int
    full_grid_case_runs: int
    generates: bool
    """Whether a case run calls the generator."""
    usage: Usage
    assumptions: tuple[str, ...]
    budget: float | None
