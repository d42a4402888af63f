"""Comparisons, gates and the history, in the terminal."""

from collections.abc import Iterable, Sequence

from ragstage.compare import report as words
from ragstage.compare.history import HistoryLine
from ragstage.compare.records import Comparison, GateResult
from ragstage.compare.sections import changes_section
from ragstage.compare.side_by_side import side_by_side_section
from ragstage.records.run import Run
from ragstage.reports.blocks import NextStep, Notes, Paragraph, Section, Table
from ragstage.reports.screen import Screen
from ragstage.reports.summary import judge_status, verdict_words
from ragstage.reports.terminal import print_sections
from ragstage.reports.wording import snippet, two_digits

_MOST_CASES = 3
_HISTORY_TITLES = {"recall": "recall", "mrr": "mrr", "correctness": "right", "hallucination_rate": "halluc"}
"""The columns that the history always has, with titles that keep it within 80 characters."""


def print_comparison(comparison: Comparison, after: Run, *, everything: bool = False) -> None:
    print_sections([changes_section(comparison, after, every_tag=everything)], everything=everything)


def print_side_by_side(runs: Sequence[Run], comparisons: Sequence[Comparison], *, everything: bool) -> None:
    print_sections([side_by_side_section(runs, comparisons)], everything=everything)


def gate_lines(result: GateResult, run: Run) -> list[tuple[str, str]]:
    """Each check's status and words, with the stage of the cases behind it."""
    cases = {case.id: case for case in run.cases}
    lines, named = [], set[str]()
    for check in words.notable_checks(result):
        lines.append((check.status.replace("fail", "FAIL"), f"{check.name}: {check.reason}"))
        for case_id in check.cases[:_MOST_CASES] if check.status in ("fail", "incomplete") else ():
            case = cases.get(case_id)
            verdict = f" {verdict_words(case)}: {snippet(case.question, 40)}" if case else ""
            if case_id not in named:
                lines.append(("", f"- {case_id}{verdict}"))
            named.add(case_id)
    return lines


def print_gate(result: GateResult, run: Run) -> None:
    judge, comparison = judge_status(run), result.comparison
    blocks = (
        Paragraph(f"By the {judge}.", "muted") if judge else None,
        Table(("", ""), gate_lines(result, run)),
        Notes([*run.warnings, *(words.comparison_notes(comparison) if comparison else ())]),
        NextStep(*words.gate_next_step(result)),
    )
    print_sections([Section(f"Run {run.id}. {words.gate_sentence(result)}", blocks)])


def print_history(lines: Sequence[HistoryLine]) -> None:
    screen = Screen()
    if not lines:
        screen.line("The store has no runs yet.")
        screen.next_step("See how it works on an example:", "ragstage demo")
        return
    names = [*_HISTORY_TITLES, *(_history_column(name) for line in lines for name in line.metrics)]
    titles = {name: _HISTORY_TITLES.get(name, name) for name in names}
    rows = [["date", "run", "commit", *titles.values()], *(_history_cells(line, titles) for line in lines)]
    widths = [max(map(len, column)) + 1 for column in zip(*rows, strict=True)]
    header, *texts = ("".join(map(str.ljust, row, widths)) for row in rows)
    screen.unwrapped(f"{header}   note", style="dim")
    legend: dict[str, str] = {}
    for line, text in zip(lines, texts, strict=True):
        marks = {
            ("T", "test set changed"): line.test_set_changed,
            ("J", "judge changed"): line.judge_changed,
            ("M", "a metric's definition changed"): bool(line.redefined),
            ("S", "subset"): line.subset,
            ("!", "incomplete"): line.incomplete,
        }
        shown = dict(mark for mark, applies in marks.items() if applies)
        legend |= shown
        screen.unwrapped(f"{text}{''.join(shown):2} {snippet(line.remark, 200)}".rstrip())
    legend = {"right": "correctness", "halluc": "hallucination rate"} | legend
    screen.line(", ".join(f"{mark} = {meaning}" for mark, meaning in legend.items()), style="dim")
    if len(lines) > 1:
        screen.next_step("See what the last change did:", "ragstage compare previous latest")
    else:
        screen.next_step("See where it loses answers:", "ragstage show latest")


def _history_column(metric: str) -> str:
    """Runs with different k share the column of recall."""
    return "recall" if metric.startswith("recall@") or metric == "context.recall" else metric


def _history_cells(line: HistoryLine, metrics: Iterable[str]) -> list[str]:
    means = {}
    for name, summary in line.metrics.items():
        if summary.mean is not None:
            column = _history_column(name)
            means[column] = two_digits(summary.mean, summary.mean) + "".join(name.partition("@")[1:]) * (
                column == "recall"
            )
    commit = (line.commit or "-")[:7] + "+" * (line.commit or "").endswith("-dirty")
    return [line.started[:10], line.id.partition("-")[2], commit, *(means.get(name, "-") for name in metrics)]
