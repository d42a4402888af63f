"""What changed between two runs, case by case."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from ragstage.compare.case_changes import changes_between
from ragstage.compare.paired import Paired, change_of, levels_of
from ragstage.compare.records import Change, Comparison, Move
from ragstage.diagnosis.advice import mean_of, own_k
from ragstage.errors import InputError, did_you_mean
from ragstage.metrics.names import checked_name, criterion_of, metric_of, ranking_metric
from ragstage.metrics.ranking import NO_CUT
from ragstage.records.run import STAGES, CaseResult, Run
from ragstage.run.loading import paired_cases
from ragstage.run.summarize import ScoreTable, group_numbers, rows_by
from ragstage.stats.inputs import Floats

Scores = Mapping[str, Floats]
"""By metric, a value for each of a run's cases in their order: NaN where it is not scored."""


def compare_runs(
    before: Run,
    after: Run,
    metrics: Sequence[str] = (),
    *,
    scores: tuple[Scores, Scores] | None = None,
    among: int = 1,
) -> Comparison:
    """On the cases that are unchanged, and on every metric that both runs scored unless some are named.

    Given the `scores` of each run, their cases need carry none. Where this is one `among` several
    comparisons, they share the false alarms that are allowed to one.
    """
    pairs = paired_cases(before, after)
    if not pairs:
        raise InputError(
            f"Runs {before.id} and {after.id} have no unchanged case in common, so they cannot be compared. "
            "Run both versions of the pipeline on one test set."
        )
    names, refused, redefined = _comparable_metrics(before, after, metrics)
    tables = scores or (ScoreTable(run.cases, run.metrics).values for run in (before, after))
    rows = _rows_of([a for a, _ in pairs], before), _rows_of([b for _, b in pairs], after)
    old, new = ({name: values[at] for name, values in t.items()} for t, at in zip(tables, rows, strict=True))
    groups = group_numbers([b for _, b in pairs])
    scored = {name: ~np.isnan(old[name] + new[name]) for name in names}
    lost = {name: ~np.isnan(old[name]) & ~scored[name] for name in names}
    recall = f"recall@{after.k}" if before.k == after.k else "context.recall"
    headline = _headline([name for name in names if scored[name].any()], recall)

    def of_rows(rows: NDArray[np.intp], whole: Mapping[str, Paired]) -> dict[str, Paired]:
        return {
            name: Paired(
                name,
                old[name][both],
                new[name][both],
                None if groups is None else groups[both],
                metric_of(after, name).bounds,
                headline=name == headline and not whole,
                whole=whole.get(name),
                direction=metric_of(after, name).direction,
            )
            for name in names
            if len(both := rows[scored[name][rows]])
        }

    known: dict[object, Change] = {}

    def change(paired: Paired, level: float) -> Change:
        """Among thousands of small tags, most have the same scores as another."""
        if paired.groups is not None:
            return change_of(paired, level)
        key = paired.metric, level, paired.before.tobytes(), paired.after.tobytes()
        return known.get(key) or known.setdefault(key, change_of(paired, level))

    def changes(tests: Mapping[str, Paired], rows: NDArray[np.intp]) -> dict[str, Change]:
        return {
            name: _with_lost(change(paired, next(levels) / among), int(np.count_nonzero(lost[name][rows])))
            for name, paired in tests.items()
        }

    every_row = np.arange(len(pairs))
    tags = {tag: np.array(rows) for tag, rows in rows_by(b.tags for _, b in pairs).items()}
    whole = of_rows(every_row, {})
    slices = {tag: of_rows(rows, whole) for tag, rows in tags.items()}
    levels = iter(levels_of([paired for tests in (whole, *slices.values()) for paired in tests.values()]))
    overall = changes(whole, every_row)
    by_tag = {tag: changes(tests, tags[tag]) for tag, tests in slices.items()}

    same_judge = before.same_judge(after)
    comparable = [pair for row, pair in enumerate(pairs) if _same_basis(pair, (old, new), row, same_judge)]
    moves = [
        Move(b.id, b.question, place_of(a), place_of(b)) for a, b in comparable if place_of(a) != place_of(b)
    ]
    lost_before, lost_after = Counter(a.stage for a, _ in comparable), Counter(b.stage for _, b in comparable)

    def is_cut_at_own_k(run: Run, name: str) -> bool:
        return before.k != after.k and "context.recall" in overall and name.endswith(f"@{run.k}")

    def unpaired(run: Run) -> list[str]:
        return [
            name
            for name, summary in run.metrics.items()
            if summary.scored and (name in names or (metric_of(run, name).repeatable and not metrics))
            if name not in (*overall, *refused, *redefined) and not is_cut_at_own_k(run, name)
            if name in names or not _is_past_the_lists(name, before, after)
        ]

    return Comparison(
        before=before.id,
        after=after.id,
        paired=len(pairs),
        metrics=overall,
        tags=by_tag,
        broke=[move for move in moves if move.before == "pass"],
        fixed=[move for move in moves if move.after == "pass"],
        moved=[move for move in moves if "pass" not in (move.before, move.after)],
        stages={s: (lost_before[s], lost_after[s]) for s in STAGES if lost_before[s] or lost_after[s]},
        **changes_between(before, after)._asdict(),
        refused=refused,
        rescore_command=_rescore_command(before, after) if refused or redefined else None,
        redefined=redefined,
        same_k=before.k == after.k,
        unshared=unpaired(before),
        groups=None if groups is None else int(groups.max()) + 1,
        outcomes_compared=len(comparable),
        crashed=[b.id for a, b in pairs if b.outcome == "error" != a.outcome],
        unjudged=[b.id for a, b in pairs if b.outcome == "unjudged" != a.outcome],
        crashes=(sum(a.outcome == "error" for a, _ in pairs), sum(b.outcome == "error" for _, b in pairs)),
        lost_scores={name: int(cases.sum()) for name, cases in lost.items() if cases.any()},
        newly_scored=[name for name in unpaired(after) if name not in unpaired(before)],
    )


def _is_past_the_lists(name: str, before: Run, after: Run) -> bool:
    """Whether a run skipped this cut-off for its smaller k. `context.recall` shows what that k costs."""
    metric = ranking_metric(name)
    return all(mean_of(run, "context.recall") is not None for run in (before, after)) and any(
        metric
        and (own_k(run) or NO_CUT) < metric.k < NO_CUT
        and name in run.metrics
        and not run.metrics[name].scored
        for run in (before, after)
    )


def _headline(names: Sequence[str], recall: str) -> str | None:
    """Correctness, else that `recall`, else the first recall or the first metric that is compared."""
    recalls = [name for name in names if (found := ranking_metric(name)) and found.measure == "recall"]
    return next((name for name in ("correctness", recall, *recalls, *names) if name in names), None)


def _with_lost(change: Change, lost: int) -> Change:
    """A metric that lost scores is not known to be the same."""
    verdict = "unclear" if change.verdict == "same" else change.verdict
    return replace(change, lost=lost, verdict=verdict) if lost else change


def _same_basis(
    pair: tuple[CaseResult, CaseResult], scores: tuple[Scores, Scores], row: int, same_judge: bool
) -> bool:
    """Whether a difference between the two outcomes of a case can only come from the pipeline."""
    outcomes, bases = [result.outcome for result in pair], {result.basis for result in pair}
    if "unjudged" in outcomes:
        return False
    if "error" in outcomes or bases == {"evidence"}:
        return True
    if not same_judge or len(bases) == 1:
        return same_judge
    if "correctness" in bases or "fail" not in outcomes:
        return False
    if "pass" not in outcomes:
        return True
    # Without correctness, a failure's basis is the check that failed. The pass must have had that check too.
    failed, passing = pair[outcomes.index("fail")], scores[outcomes.index("pass")]
    return any(criterion_of(name) == failed.basis and not np.isnan(passing[name][row]) for name in passing)


def _rows_of(results: Sequence[CaseResult], run: Run) -> NDArray[np.intp]:
    row_of = {result.id: row for row, result in enumerate(run.cases)}
    return np.array([row_of[result.id] for result in results])


def place_of(result: CaseResult) -> str:
    return result.stage or result.outcome


def _comparable_metrics(
    before: Run, after: Run, typed: Sequence[str]
) -> tuple[list[str], list[str], list[str]]:
    """The metrics to compare, those whose judge changed, and those whose definition changed."""
    shared = [name for name in after.metrics if name in before.metrics]
    names = [checked_name(name, before, after) for name in typed]
    usual = (name for name in shared if not _is_past_the_lists(name, before, after))
    names = names or [name for name in usual if metric_of(after, name).repeatable]
    for name in (name for name in names if name not in shared):
        raise InputError(
            f"The two runs do not both have {name}.{did_you_mean(name, shared)} They share: "
            f"{', '.join(shared)}."
        )
    redefined = [name for name in names if not before.same_definition(after, name)]
    if redefined and (typed or redefined == names):
        raise definition_changed(redefined, _rescore_command(before, after))
    names = [name for name in names if name not in redefined]
    refused = [name for name in names if metric_of(after, name).criterion and not before.same_judge(after)]
    if refused and (typed or refused == names):
        raise judge_changed(refused, _rescore_command(before, after))
    return [name for name in names if name not in refused], refused, redefined


def judge_changed(refused: Sequence[str], command: str | None) -> InputError:
    return InputError(
        f"The runs had different judges, so {', '.join(refused)} cannot be compared. Score the earlier run "
        f"again with today's judge:\n  {command}"
    )


def definition_changed(redefined: Sequence[str], command: str | None) -> InputError:
    return InputError(
        f"The definition of {', '.join(redefined)} (its code, bounds or direction) changed between the runs, "
        "so the scores cannot be compared. If the meaning is the same, give the Metric a fixed 'version'. "
        f"Score the earlier run again with today's definition:\n  {command}"
    )


def _rescore_command(before: Run, after: Run) -> str:
    judge = after.settings.judge
    words = ["ragstage", "rescore", before.id, "--judge", judge.name]
    words += [word for typed in after.settings.metrics if after.definitions for word in ("-m", typed)]
    objects = [name for name, definition in after.definitions.items() if not definition.source]
    if not all(before.same_definition(after, name) for name in objects):  # only Python has their code
        return f'ragstage.rescore("{before.id}", judge=..., metrics=[...])'
    return shlex.join(words + judge.flags)
