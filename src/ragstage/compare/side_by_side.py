"""Three or more runs in one table, each compared with the first."""

from collections.abc import Sequence

from ragstage.compare import report as words
from ragstage.compare.records import Change, Comparison
from ragstage.metrics import metric_of
from ragstage.records.params import spell_params
from ragstage.records.run import Run
from ragstage.reports.blocks import Block, NextStep, Notes, Paragraph, Section, Table
from ragstage.reports.summary import headline_metrics
from ragstage.reports.wording import number, snippet


def side_by_side_section(runs: Sequence[Run], comparisons: Sequence[Comparison]) -> Section:
    """`comparisons` holds one for each run after the first."""
    first, same_k = runs[0], all(comparison.same_k for comparison in comparisons)
    compared = dict.fromkeys(name for comparison in comparisons for name in comparison.metrics)
    worse = [name for comparison in comparisons for name in words.with_verdict(comparison.metrics, "worse")]
    wanted = [*["context.recall"] * (not same_k), *headline_metrics(first), *worse]
    shown = dict.fromkeys(name for name in wanted if name in compared)
    legend = [
        (str(place), run.id, f"{cases:,}", _about(run, same_k))
        for place, (run, cases) in enumerate(
            zip(runs, [first.total, *(c.paired for c in comparisons)], strict=True), 1
        )
    ]
    rows = []
    for name in shown | compared:
        mean = first.metrics[name].mean
        scale = metric_of(first, name).scale(mean or 0)
        rows.append(
            [name, number(mean, scale=scale), *(_cell(c.metrics.get(name), scale) for c in comparisons)]
        )
    notes = [
        f"Run {place}: {note}"
        for place, comparison in enumerate(comparisons, 2)
        for note in (words.comparison_sentence(comparison), *words.comparison_notes(comparison))
    ]
    blocks: list[Block] = [
        Table(("", "run", ">cases", ""), legend),
        Table(("metric", *(row[0] for row in legend)), rows, shown=len(shown) or None),
        Paragraph(
            "Changes are on the cases that both runs have, and corrected for making many tests.", "muted"
        ),
        Notes(notes),
        NextStep("See one pair case by case:", f"ragstage compare {first.id} {runs[-1].id}"),
    ]
    return Section(f"{len(runs)} runs, each against the first", blocks)


def _about(run: Run, same_k: bool) -> str:
    params = run.settings.params if same_k else {"k": run.k} | run.settings.params
    return snippet(" ".join([*spell_params(params), "(incomplete)" * run.incomplete, run.note or ""]))


def _cell(change: Change | None, scale: float) -> str:
    if change is None:
        return "-"
    verdict = {"better": " better", "worse": " WORSE"}.get(change.verdict, "")
    return f"{number(change.after, scale=scale)} ({number(change.mean, signed=True, scale=scale)}{verdict})"
