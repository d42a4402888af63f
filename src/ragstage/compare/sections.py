"""What a comparison and a gate add to a report."""

import math
from collections import Counter
from collections.abc import Sequence
from urllib.parse import urlencode

from ragstage.compare import report as words
from ragstage.compare.records import Change, Comparison, GateResult, Move
from ragstage.metrics import metric_of
from ragstage.metrics.names import ranking_metric
from ragstage.records.run import Run
from ragstage.reports.blocks import Bar, Cell, NextStep, Notes, Only, Paragraph, Section, Table
from ragstage.reports.charts import Axis
from ragstage.reports.junit import JUnitTest
from ragstage.reports.summary import headline_metrics
from ragstage.reports.wording import count, interval, number, snippet


def feature_sections(
    run: Run | None, comparison: Comparison | None, gate: GateResult | None = None
) -> list[Section]:
    """Returns the sections for the report of `run`. Without the run, no metric is the headline."""
    return [
        *([_gate_section(gate)] if gate else []),
        *([changes_section(comparison, run)] if comparison else []),
    ]


def changes_section(comparison: Comparison, after: Run | None, *, every_tag: bool = False) -> Section:
    """Returns a comparison's section. Its cases link to the list of cases on the same page."""
    wanted = [*["context.recall"] * (not comparison.same_k), *headline_metrics(after)] if after else []
    headline = [name for name in wanted if name in comparison.metrics]
    worse = words.with_verdict(comparison.metrics, "worse")
    # Other ranking metrics only repeat a drop that a headline one shows.
    repeats = any(map(ranking_metric, set(headline) & set(worse)))
    first = dict.fromkeys([*headline, *(name for name in worse if not (repeats and ranking_metric(name)))])
    metrics = [("", name, comparison.metrics[name]) for name in dict.fromkeys([*first, *comparison.metrics])]
    tags = words.moved_tags(comparison)
    if every_tag:
        tags = [(tag, *pair) for tag, changes in comparison.tags.items() for pair in changes.items()]
    rows = _change_rows([*metrics, *tags], after)
    columns = (">before", ">after", ">change", "95% interval", "")
    wide_only = ("before", "after")
    paired = count(comparison.paired, "case")
    return Section(
        f"Against run {comparison.before}",
        [
            Paragraph(words.comparison_sentence(comparison), "strong"),
            Table(
                ("metric", *columns),
                rows[: len(metrics)],
                shown=len(first) if headline else None,
                name="changes",
                wide_only=wide_only,
            ),
            Table(("tag", *columns), rows[len(metrics) :], shown=10, name="changes", wide_only=wide_only),
            *_stage_blocks(comparison),
            Only("html markdown", _crash_table(comparison, after)),
            _move_table("Broke", comparison.broke, 20),
            _move_table("Fixed", comparison.fixed, 3),
            _move_table("Still failing, at another stage", comparison.moved, 0),
            Only(
                "html",
                Paragraph(
                    f"{paired} compared. 'Better' and 'worse' are corrected for testing many metrics.",
                    "muted",
                ),
            ),
            Notes(words.comparison_notes(comparison)),
            Only("terminal", NextStep(*words.comparison_next_step(comparison))),
        ],
        id="changes",
        terminal_title=f"From {comparison.before} to {comparison.after}: {paired}",
    )


def junit_checks(gate: GateResult) -> list[JUnitTest]:
    problems = {"fail": "failure", "incomplete": "error", "skipped": "skipped"}
    problems["inconclusive"] = "failure" if gate.status == "inconclusive" and not gate.passed else "skipped"
    return [JUnitTest(c.name, problems.get(c.status), c.reason, ", ".join(c.cases)) for c in gate.checks]


def _gate_section(gate: GateResult) -> Section:
    rows = [(c.status, c.name, c.reason, words.some(c.cases)) for c in words.notable_checks(gate)]
    step = None if gate.passed else NextStep(*words.gate_next_step(gate))
    table = Table(("", "check", "finding", "cases"), rows)
    return Section(words.gate_sentence(gate), [table, step], id="gate", priority=2)


def _change_rows(changes: Sequence[tuple[str, str, Change]], after: Run | None) -> list[list[str | Cell]]:
    """Returns a row for each change. The bars share one axis, in shares of each metric's range."""
    scales = [
        metric_of(after, name).scale(c.before) if after else max(abs(c.before), abs(c.after)) or 1
        for _, name, c in changes
    ]
    positions = [
        (c.mean / scale, c.low / scale, c.high / scale)
        for (*_, c), scale in zip(changes, scales, strict=True)
    ]
    reach = 1.05 * max((abs(value) for values in positions for value in values), default=0)
    rows: list[list[str | Cell]] = []
    for (tag, name, change), values, scale in zip(changes, positions, scales, strict=True):
        at, low, high = (Axis(-reach, reach)(value) for value in values)
        tone = {"better": "good", "worse": "bad"}.get(change.verdict, "")
        verdict = change.verdict.replace("worse", "WORSE") + (
            f", {change.lost:,} unscored" if change.lost else ""
        )
        rows.append(
            [
                f"{snippet(tag, 40)}: {name}" if tag else name,
                number(change.before, scale=scale),
                number(change.after, scale=scale),
                Cell(number(change.mean, signed=True, scale=scale), "strong"),
                Cell("no case changed")
                if change.verdict == "same" and after and math.inf in map(abs, metric_of(after, name).bounds)
                else Cell(
                    interval(change.low, change.high, signed=True, scale=scale),
                    bar=Bar(0, at, f"change {tone}", low, high),
                ),
                Cell(verdict, f"badge {tone}"),
            ]
        )
    return rows


def _stage_blocks(comparison: Comparison) -> tuple[Table, Paragraph]:
    places = [*comparison.stages.items(), *[("crashed", comparison.crashes)] * any(comparison.crashes)]
    axis = Axis(0, max((max(cases) for _, cases in places), default=0))
    rows = [
        (
            stage,
            Cell(f"{old:,}", bar=Bar(0, axis(old), "total")),
            Cell(f"{new:,}", bar=Bar(0, axis(new), "lost")),
        )
        for stage, (old, new) in places
    ]
    moves = Counter(
        f"from {m.before} to {m.after}" for m in (*comparison.broke, *comparison.fixed, *comparison.moved)
    )
    listed = ", ".join(f"{cases:,} {move}" for move, cases in moves.most_common())
    table = Table(("lost at", ">before", ">after"), rows, name="losses")
    return table, Paragraph(listed and f"Cases that changed: {listed}.", "muted")


def _case_link(case_id: str, question: str) -> Cell:
    return Cell(snippet(question or case_id, 100), link=f"#cases?{urlencode({'id': case_id})}")


def _crash_table(comparison: Comparison, after: Run | None) -> Table:
    crashed = set(comparison.crashed)
    rows = [
        (case.id, snippet(case.reason or "", 100), _case_link(case.id, case.question))
        for case in (after.cases if after else ())
        if case.id in crashed
    ]
    return Table(("case", "error", "question"), rows, f"Newly crashed: {len(rows):,}", 5, name="moves")


def _move_table(title: str, moves: Sequence[Move], shown: int) -> Table:
    rows = [
        (
            move.id,
            ", now ".join(place for place in (move.before, move.after) if place != "pass"),
            _case_link(move.id, move.question),
        )
        for move in moves
    ]
    return Table(("case", "lost at", "question"), rows, f"{title}: {len(moves):,}", shown, name="moves")
