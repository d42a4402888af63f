"""What changed between two runs, case by case."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ragstage.errors import InputError, did_you_mean
from ragstage.metrics.names import bounds_of, checked_name, criterion_of, lower_is_better
from ragstage.records.comparison import Change, Comparison, Move
from ragstage.records.run import STAGES, CaseResult, Run
from ragstage.stats import paired_difference
from ragstage.stats.inputs import Floats
from ragstage.stats.significance import chance_of_drop, group_totals, level_for_each
from ragstage.workflows.case_changes import changes_between
from ragstage.workflows.summarize import ScoreTable, group_numbers, rows_by

# A gate may raise 5% of false alarms. These stay short of it, as a mid-p test can overshoot its level.
# Tags get the smaller part, as there are many of them.
OVERALL_ALPHA, TAG_ALPHA = 0.036, 0.01
_FEWEST_UNANIMOUS, _BEYOND_DOUBT = 3, 1e-4
_NEGLIGIBLE = 0.001
"""Of a metric's scale. A model's scores differ by this much between processors, all in one direction."""

Scores = Mapping[str, Floats]
"""By metric, a value for each of a run's cases in their order: NaN where it is not scored."""


class Paired(NamedTuple):
    """One metric's scores on the cases that both runs scored."""

    metric: str
    before: Floats
    after: Floats
    groups: NDArray[np.intp] | None
    bounds: tuple[float, float]

    @property
    def gains(self) -> Floats:
        """Per independent unit; below 0 is worse."""
        return group_totals((self.after - self.before) * direction(self.metric), self.groups)

    @property
    def scale(self) -> float:
        low, high = self.bounds
        return high - low if np.isfinite(high) else float(self.before.mean()) or 1.0


def direction(metric: str) -> int:
    return -1 if lower_is_better(metric) else 1


def paired_cases(before: Run, after: Run) -> list[tuple[CaseResult, CaseResult]]:
    earlier = {result.id: result for result in before.cases}
    return [
        (old, new)
        for new in after.cases
        if (old := earlier.get(new.id)) and old.fingerprint == new.fingerprint
    ]


def compare_runs(
    before: Run, after: Run, metrics: Sequence[str] = (), *, scores: tuple[Scores, Scores] | None = None
) -> Comparison:
    """On the cases that are unchanged, and on every metric that both runs scored unless some are named.

    Given the `scores` of each run, their cases need carry none.
    """
    pairs = paired_cases(before, after)
    if not pairs:
        raise InputError(
            f"Runs {before.id} and {after.id} have no unchanged case in common, so they cannot be compared. "
            "Run both versions of the pipeline on one test set."
        )
    names, refused = _comparable_metrics(before, after, metrics)
    old, new = scores or (ScoreTable(run.cases, names, run.judge).values for run in (before, after))
    old_rows, new_rows = _rows_of([a for a, _ in pairs], before), _rows_of([b for _, b in pairs], after)
    groups = group_numbers([b for _, b in pairs])

    def of_rows(rows: NDArray[np.intp]) -> list[Paired]:
        found = []
        for name in names:
            a, b = old[name][old_rows[rows]], new[name][new_rows[rows]]
            if (both := ~np.isnan(a + b)).any():
                units = None if groups is None else groups[rows[both]]
                found.append(Paired(name, a[both], b[both], units, bounds_of(name, after.judge)))
        return found

    tags = rows_by(b.tags for _, b in pairs)
    (overall,) = _changes([of_rows(np.arange(len(pairs)))], OVERALL_ALPHA)
    by_tag = _changes([of_rows(np.array(rows)) for rows in tags.values()], TAG_ALPHA)
    # With another judge, an outcome may change though the answer has not.
    comparable = pairs if before.judge_identity == after.judge_identity else []
    moves = [
        Move(b.id, b.question, place_of(a), place_of(b)) for a, b in comparable if place_of(a) != place_of(b)
    ]
    lost_before, lost_after = Counter(a.stage for a, _ in comparable), Counter(b.stage for _, b in comparable)
    expected = [
        name
        for name in before.metrics
        if before.metrics[name].scored and (name in names or not (metrics or name == "latency"))
    ]
    return Comparison(
        before=before.id,
        after=after.id,
        paired=len(pairs),
        metrics=overall,
        tags=dict(zip(tags, by_tag, strict=True)),
        broke=[move for move in moves if move.before == "pass"],
        fixed=[move for move in moves if move.after == "pass"],
        moved=[move for move in moves if "pass" not in (move.before, move.after)],
        stages={s: (lost_before[s], lost_after[s]) for s in STAGES if lost_before[s] or lost_after[s]},
        **changes_between(before, after)._asdict(),
        refused=refused,
        rescore_command=_rescore_command(before, after) if refused else None,
        unshared=[name for name in expected if name not in overall and name not in refused],
        groups=None if groups is None else int(groups.max()) + 1,
    )


def _rows_of(results: Sequence[CaseResult], run: Run) -> NDArray[np.intp]:
    row_of = {result.id: row for row, result in enumerate(run.cases)}
    return np.array([row_of[result.id] for result in results])


def place_of(result: CaseResult) -> str:
    return result.stage or result.outcome


def change_of(paired: Paired, level: float) -> Change:
    difference = paired_difference(paired.before, paired.after, groups=paired.groups, bounds=paired.bounds)
    verdict, p_worse = verdict_of(paired, level)
    means = float(paired.before.mean()), float(paired.after.mean())
    return Change(
        len(paired.before), *means, difference.mean, difference.low, difference.high, verdict, p_worse, level
    )


def verdict_of(paired: Paired, level: float) -> tuple[Literal["worse", "better", "unclear", "same"], float]:
    """With the chance of such a drop if nothing had changed."""
    p_worse = _chance_of_drop(paired, level)
    moved = abs(float((paired.after - paired.before).mean())) > _NEGLIGIBLE * paired.scale
    if moved and min(p_worse, 1 - p_worse) <= level:
        return "worse" if p_worse < 0.5 else "better", p_worse
    return "unclear" if len(paired.gains) else "same", p_worse


def _chance_of_drop(paired: Paired, level: float) -> float:
    """A handful of groups can never be significant. If they all moved one way, their cases may settle it."""
    gains = paired.gains
    chance = chance_of_drop(gains)
    if paired.groups is None or min(chance, 1 - chance) <= level:
        return chance
    if abs(np.sign(gains).sum()) < max(_FEWEST_UNANIMOUS, len(np.unique(paired.groups))):
        return chance
    by_case = chance_of_drop(paired._replace(groups=None).gains)
    return by_case if min(by_case, 1 - by_case) <= _BEYOND_DOUBT else chance


def _changes(slices: list[list[Paired]], alpha: float) -> list[dict[str, Change]]:
    level = level_for_each([paired.gains for tests in slices for paired in tests], alpha)
    return [{paired.metric: change_of(paired, level) for paired in tests} for tests in slices]


def _comparable_metrics(before: Run, after: Run, typed: Sequence[str]) -> tuple[list[str], list[str]]:
    """Those to compare, and those that are refused. Latency depends on the machine, so it must be named."""
    shared = [name for name in after.metrics if name in before.metrics]
    names = [checked_name(name) for name in typed] or [name for name in shared if name != "latency"]
    for name in (name for name in names if name not in shared):
        raise InputError(
            f"The two runs do not both have {name}.{did_you_mean(name, shared)} They share: "
            f"{', '.join(shared)}."
        )
    refused = [name for name in names if criterion_of(name) and before.judge_identity != after.judge_identity]
    if refused and (typed or refused == names):
        raise judge_changed(refused, _rescore_command(before, after))
    return [name for name in names if name not in refused], refused


def judge_changed(refused: Sequence[str], command: str | None) -> InputError:
    return InputError(
        f"The runs had different judges, so {', '.join(refused)} cannot be compared. Score the earlier run "
        f"again with today's judge:\n  {command}"
    )


def _rescore_command(before: Run, after: Run) -> str:
    judge = after.settings.judge
    words = ["ragstage", "rescore", before.id, "--judge", judge.name]
    return shlex.join(words + (["--base-url", judge.base_url] if judge.base_url else []))
